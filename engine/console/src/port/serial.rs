//! A serial line, on this machine or behind a terminal server. It may come and go while its board resets.

use super::connection::SerialConnection;
use super::device::{self, OpenError};
use crate::failure::ConsoleFailure;
use graph_kdl::console::SerialAddress;
use rustix::event::PollFd;
use std::time::{Duration, Instant};

/// How long a port may be away after a reset.
const ABSENCE_LIMIT: Duration = Duration::from_secs(30);
/// A new device belongs to root until udev has set its permissions.
const DENIAL_LIMIT: Duration = Duration::from_secs(2);
const DEVICE_RETRY: Duration = Duration::from_millis(10);
const SERVER_RETRY: Duration = Duration::from_millis(250);
pub(crate) struct SerialPort {
    address: SerialAddress,
    baud: u32,
    state: PortState,
    /// The board is being reset, so a port that is away is waited for.
    follows_reset: bool,
    /// What waits in the port may be from before that reset.
    may_have_backlog: bool,
    /// Expected output has come through it.
    was_heard: bool,
    /// It went away while in use.
    pub(crate) has_dropped: bool,
    /// When the wait for it began, and when the present run of denials did.
    absent_since: Instant,
    denied_since: Option<Instant>,
}

enum PortState {
    Absent { retry: Instant, reason: String },
    Open(SerialConnection),
    Unavailable { reason: String },
    Disconnected,
}

impl SerialPort {
    /// `is_reset` says that the board was just reset, or is about to be.
    pub(crate) fn open(address: SerialAddress, baud: u32, is_reset: bool) -> Self {
        let mut port = Self {
            address,
            baud,
            state: PortState::Disconnected,
            follows_reset: is_reset,
            may_have_backlog: is_reset,
            was_heard: false,
            has_dropped: false,
            absent_since: Instant::now(),
            denied_since: None,
        };
        port.try_to_open(true);
        port
    }

    /// The board has been heard, so from now on a drop is a disconnection.
    pub(crate) fn stop_following(&mut self) {
        (self.follows_reset, self.was_heard) = (false, true);
        self.has_dropped = !matches!(self.state, PortState::Open(_));
        if self.has_dropped {
            self.state = PortState::Disconnected;
        }
    }

    /// The script has seen the port go away or the board restart, and may go on to use it.
    pub(crate) fn follow_again(&mut self) {
        (self.follows_reset, self.may_have_backlog) = (true, false);
        (self.was_heard, self.has_dropped) = (false, false);
        self.absent_since = Instant::now();
        if self.is_closed() {
            self.try_to_open(false);
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(&self.state, PortState::Open(connection) if connection.is_ready())
    }

    /// It is open, and old output is still being dropped.
    pub(crate) fn is_starting(&self) -> bool {
        matches!(self.state, PortState::Open(_)) && !self.is_ready()
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(
            self.state,
            PortState::Unavailable { .. } | PortState::Disconnected
        )
    }

    /// The board has not been heard since the port was last away.
    pub(crate) fn is_unproven(&self) -> bool {
        !self.was_heard && (self.has_dropped || self.open_failure().is_some())
    }

    /// Why it is not open, unless it was disconnected while in use.
    pub(crate) fn open_failure(&self) -> Option<ConsoleFailure> {
        let (PortState::Absent { reason, .. } | PortState::Unavailable { reason }) = &self.state
        else {
            return None;
        };
        Some(device::cannot_open(&self.address, reason))
    }

    pub(super) fn poll_fds(&self) -> Vec<PollFd<'_>> {
        match &self.state {
            PortState::Open(connection) => connection.stream.poll_fds(),
            _ => Vec::new(),
        }
    }

    pub(super) fn next_read(&self) -> Option<Instant> {
        match &self.state {
            PortState::Absent { retry, .. } => Some(*retry),
            PortState::Open(connection) => connection.next_read(),
            _ => None,
        }
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> usize {
        if matches!(self.state, PortState::Absent { retry, .. } if Instant::now() >= retry) {
            self.try_to_open(false);
        }
        let PortState::Open(connection) = &mut self.state else {
            return 0;
        };
        match connection.read(buffer) {
            Ok(count) if connection.stream.hung_up => {
                let refusal = connection.refusal().filter(|_| !self.was_heard);
                self.has_dropped |= connection.is_ready();
                self.hung_up(refusal);
                count
            }
            Ok(count) => count,
            Err(reason) => {
                self.state = PortState::Unavailable { reason };
                0
            }
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        if let PortState::Open(connection) = &mut self.state {
            connection.write(bytes);
        }
    }

    pub(super) fn has_unsent(&self) -> bool {
        matches!(&self.state, PortState::Open(it) if !it.stream.unsent.is_empty())
    }

    fn hung_up(&mut self, refusal: Option<String>) {
        match refusal {
            Some(reason) => self.wait_for_it(reason),
            None if self.follows_reset => {
                self.absent_since = Instant::now();
                self.wait_for_it("it went away".to_owned());
            }
            None => self.state = PortState::Disconnected,
        }
    }

    fn wait_for_it(&mut self, reason: String) {
        let pause = match self.address {
            SerialAddress::Device(_) => DEVICE_RETRY,
            _ => SERVER_RETRY,
        };
        self.state = if !self.follows_reset {
            PortState::Unavailable { reason }
        } else if self.absent_since.elapsed() < ABSENCE_LIMIT {
            let retry = Instant::now() + pause;
            PortState::Absent { retry, reason }
        } else {
            let reason = format!("{reason}, for {} s", ABSENCE_LIMIT.as_secs());
            PortState::Unavailable { reason }
        };
    }

    fn try_to_open(&mut self, is_first: bool) {
        let denied_since = self.denied_since.take();
        match SerialConnection::open(&self.address, self.baud, is_first, self.may_have_backlog) {
            Ok(connection) => self.state = PortState::Open(connection),
            Err(OpenError::Absent(reason)) => self.wait_for_it(reason),
            Err(OpenError::Denied(reason))
                if denied_since.is_none_or(|since| since.elapsed() < DENIAL_LIMIT) =>
            {
                self.denied_since = denied_since.or(Some(Instant::now()));
                self.wait_for_it(reason);
            }
            Err(OpenError::Denied(reason) | OpenError::Unusable(reason)) => {
                self.state = PortState::Unavailable { reason };
            }
        }
    }
}
