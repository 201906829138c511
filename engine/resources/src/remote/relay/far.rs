//! The host's end of the relays: the real devices, ports and folders.

use super::mirror::Copies;
use super::stream::{Stream, Streams};
use crate::remote::wire::{Endpoint, EndpointKind, FileChange, StreamMessage};
use crate::request::OnLoss;
use graph_kdl::resources::Resource;
use graph_process::Cancel;
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// For a USB port to appear after `reset`, or for a server that `reset` started to listen.
const TIME_TO_APPEAR: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it closes every device, and removes the files that the client added.
pub(crate) struct Devices {
    endpoints: Vec<Endpoint>,
    copies: Copies,
    threads: Vec<JoinHandle<()>>,
    ending: Cancel,
    on_loss: OnLoss,
}

/// The attributes of these boards that name something on this machine.
pub(crate) fn endpoints(boards: &[Resource]) -> Vec<Endpoint> {
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for board in boards {
        if endpoints.iter().any(|it| it.board == board.name) {
            continue;
        }
        endpoints.extend(board.attrs.iter().filter_map(|(attribute, value)| {
            Some(Endpoint {
                board: board.name.clone(),
                attribute: attribute.clone(),
                value: value.clone(),
                kind: kind(board, value)?,
            })
        }));
    }
    endpoints
}

fn kind(board: &Resource, value: &str) -> Option<EndpointKind> {
    if value.starts_with("tcp://") || value.starts_with("rfc2217://") {
        return Some(EndpointKind::Socket);
    }
    let path = Path::new(value);
    let is_listed = (board.paths.iter()).any(|it| !it.is_empty() && path.starts_with(it));
    (is_listed || path.starts_with("/dev")).then(|| match path.metadata() {
        Ok(it) if it.is_dir() => EndpointKind::Folder,
        Ok(it) if !it.file_type().is_char_device() => EndpointKind::Other,
        // One that is missing may be a USB port that has yet to appear.
        _ => EndpointKind::Serial,
    })
}

impl Devices {
    pub(crate) fn new(endpoints: Vec<Endpoint>, on_loss: OnLoss) -> Self {
        Self {
            endpoints,
            copies: Copies::default(),
            threads: Vec::new(),
            ending: Cancel::new(),
            on_loss,
        }
    }

    pub(crate) fn open(&mut self, streams: &Streams, id: u32, endpoint: usize) -> io::Result<()> {
        let (stream, endpoint) = (streams.open(id)?, self.endpoint(endpoint)?.clone());
        let (ending, on_loss) = (self.ending.clone(), self.on_loss.clone());
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().spawn(move || {
            if let Err(error) = serve(&stream, &endpoint, &ending) {
                on_loss(format!("its host cannot open {}: {error}", endpoint.value));
            }
            stream.send(StreamMessage::Close);
        })?);
        Ok(())
    }

    pub(crate) fn change(
        &mut self,
        endpoint: usize,
        path: &Path,
        change: FileChange,
    ) -> io::Result<()> {
        let folder = self.endpoint(endpoint)?.value.clone();
        (self.copies.apply(Path::new(&folder), path, change)).map_err(|error| {
            let path = path.display();
            io::Error::other(format!("its host cannot put `{path}` in {folder}: {error}"))
        })
    }

    fn endpoint(&self, index: usize) -> io::Result<&Endpoint> {
        Ok(self.endpoints.get(index).ok_or(ErrorKind::InvalidInput)?)
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        self.ending.cancel();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

fn serve(stream: &Stream, endpoint: &Endpoint, ending: &Cancel) -> io::Result<()> {
    let deadline = Instant::now() + TIME_TO_APPEAR;
    let device = loop {
        let opened = match endpoint.value.split_once("://") {
            Some((_, address)) if endpoint.kind == EndpointKind::Socket => connect(address),
            _ => open_serial(&endpoint.value),
        };
        // udev sets a new device's permissions a moment after it appears.
        let may_appear = |error: &io::Error| {
            use ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
            matches!(
                error.kind(),
                ConnectionRefused | NotFound | PermissionDenied
            )
        };
        match opened {
            Err(_) if ending.is_cancelled() => return Ok(()),
            Err(it) if may_appear(&it) && Instant::now() < deadline => {
                thread::sleep(RETRY_INTERVAL)
            }
            opened => break opened?,
        }
    };
    stream.pump(device.as_fd(), || ending.is_cancelled(), |_| true);
    // A pseudo-terminal stays exclusive after its last close.
    let _ = termios::ioctl_tiocnxcl(&device);
    Ok(())
}

fn connect(address: &str) -> io::Result<OwnedFd> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in address.trim_end_matches('/').to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIME_TO_APPEAR));
    }
    let socket = outcome?;
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    Ok(socket.into())
}

/// Takes the line for itself: eight bits, no parity, one stop bit and no flow control.
fn open_serial(path: &str) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let explain = |errno| match errno {
        Errno::BUSY | Errno::WOULDBLOCK => io::Error::other("another program has it"),
        Errno::NOTTY => io::Error::other("it is not a serial line, and no other device is relayed"),
        errno => errno.into(),
    };
    let device = rustix::fs::open(path, flags, Mode::empty()).map_err(explain)?;
    rustix::fs::flock(&device, FlockOperation::NonBlockingLockExclusive).map_err(explain)?;
    let mut settings = termios::tcgetattr(&device).map_err(explain)?;
    settings.make_raw();
    settings.input_modes -= InputModes::IXOFF;
    settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    termios::tcsetattr(&device, OptionalActions::Now, &settings)?;
    termios::ioctl_tiocexcl(&device)?;
    // What the board said to an earlier holder.
    termios::tcflush(&device, QueueSelector::IFlush)?;
    Ok(device)
}
