//! Opens a serial device of this machine, for one program alone.

use super::device_users::{self, check_unused};
use super::stream::ByteStream;
use crate::failure::ConsoleFailure;
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector, Winsize};
use std::fmt::Display;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

const EXCLUSIVE: &str = "another program has taken it for itself";

/// A pseudo-terminal stays exclusive after its user is killed. This width in pixels says that the
/// user was `graph`, whose `flock` tells whether it still runs.
const TAKEN_BY_GRAPH: u16 = 0x6772;

pub(super) enum OpenError {
    /// It may yet appear.
    Absent(String),
    Denied(String),
    Unusable(String),
}

/// Keeps other programs off the device until it is dropped: those that use `flock`, as picocom
/// does, and through `TIOCEXCL` all others but root's.
pub(super) struct DeviceLock {
    device: OwnedFd,
    pub(super) is_pty: bool,
}

pub(crate) fn cannot_open(address: impl Display, reason: &str) -> ConsoleFailure {
    ConsoleFailure::new(format!("cannot open the serial line {address}: {reason}")).infrastructure()
}

/// Eight bits, no parity, one stop bit and no flow control. `flush` drops the output that waits in it.
pub(super) fn open(
    path: &str,
    baud: u32,
    flush: bool,
) -> Result<(ByteStream, DeviceLock), OpenError> {
    // Before opening it, which can reset a board that someone else is using.
    check_unused(path).map_err(OpenError::Unusable)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let device = rustix::fs::open(path, flags, Mode::empty()).map_err(|error| match error {
        Errno::ACCESS => OpenError::Denied(format!(
            "{error}; the user must be allowed to use it, and the target needs a resource that has it in `paths`"
        )),
        Errno::BUSY => OpenError::Unusable(EXCLUSIVE.to_owned()),
        _ => classify(error.into()),
    })?;
    let lock = DeviceLock::take(device)?;
    let set_up = || {
        let mut settings = termios::tcgetattr(&lock.device)?;
        settings.make_raw();
        settings.input_modes -= InputModes::IXOFF;
        settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
        settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        settings.set_speed(baud)?;
        termios::tcsetattr(&lock.device, OptionalActions::Now, &settings)?;
        if flush {
            termios::tcflush(&lock.device, QueueSelector::IFlush)?;
        }
        ByteStream::both_ways(lock.device.try_clone()?)
    };
    let stream = set_up().map_err(|error| match classify(error) {
        OpenError::Unusable(reason) => {
            OpenError::Unusable(format!("setting {baud} baud failed: {reason}"))
        }
        other => other,
    })?;
    Ok((stream, lock))
}

/// A device that is being plugged in or out fails in several ways.
fn classify(error: io::Error) -> OpenError {
    match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::NODEV | Errno::NXIO | Errno::IO) => {
            OpenError::Absent(error.to_string())
        }
        Some(Errno::NOTTY) => OpenError::Unusable("it is not a terminal device".to_owned()),
        _ => OpenError::Unusable(error.to_string()),
    }
}

impl DeviceLock {
    fn take(device: OwnedFd) -> Result<Self, OpenError> {
        let failed = |error: Errno| classify(error.into());
        let stat = rustix::fs::fstat(&device).map_err(failed)?;
        match rustix::fs::flock(&device, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => {
                return Err(OpenError::Unusable(device_users::locked_by(&stat)));
            }
            locked => locked.map_err(failed)?,
        }
        let window = termios::tcgetwinsize(&device).map_err(failed)?;
        // Root can open a device that is exclusive, and so has to ask.
        if is_exclusive(&device).map_err(classify)? && window.ws_xpixel != TAKEN_BY_GRAPH {
            return Err(OpenError::Unusable(EXCLUSIVE.to_owned()));
        }
        let is_pty = device_users::pty_index(&stat).is_some();
        // Without this right, it would be locked out of a pseudo-terminal for good by one `kill -9`.
        let own = rustix::thread::capabilities(None).map_err(failed)?;
        if !is_pty
            || own
                .effective
                .contains(rustix::thread::CapabilitySet::SYS_ADMIN)
        {
            set_pixel_width(&device, TAKEN_BY_GRAPH).map_err(failed)?;
            termios::ioctl_tiocexcl(&device).map_err(failed)?;
        }
        Ok(Self { device, is_pty })
    }
}

impl Drop for DeviceLock {
    fn drop(&mut self) {
        // These fail only for a device that is gone.
        let _ = termios::ioctl_tiocnxcl(&self.device);
        let _ = set_pixel_width(&self.device, 0);
    }
}

fn set_pixel_width(device: &OwnedFd, ws_xpixel: u16) -> rustix::io::Result<()> {
    let window = termios::tcgetwinsize(device)?;
    termios::tcsetwinsize(
        device,
        Winsize {
            ws_xpixel,
            ..window
        },
    )
}

fn is_exclusive(device: &OwnedFd) -> io::Result<bool> {
    let mut flag: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `int`.
    match unsafe { libc::ioctl(device.as_raw_fd(), libc::TIOCGEXCL, &raw mut flag) } {
        0 => Ok(flag != 0),
        _ => Err(io::Error::last_os_error()),
    }
}
