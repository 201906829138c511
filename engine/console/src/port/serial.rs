//! A serial line, on this machine or behind a terminal server. It may come and go while its board resets.

use super::device::{self, DeviceLock, OpenError};
use super::stream::ByteStream;
use super::telnet::Telnet;
use crate::failure::ConsoleFailure;
use graph_kdl::console::SerialAddress;
use rustix::event::PollFd;
use rustix::net::sockopt;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// How long a port may be away after a reset.
const ABSENCE_LIMIT: Duration = Duration::from_secs(30);
/// A new device belongs to root until udev has set its permissions.
const DENIAL_LIMIT: Duration = Duration::from_secs(2);
const DEVICE_RETRY: Duration = Duration::from_millis(10);
const SERVER_RETRY: Duration = Duration::from_millis(250);
/// For a server to accept the connection, and again to set up the line.
const SERVER_LIMIT: Duration = Duration::from_secs(5);
/// A server that hangs up this soon has refused the port.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// A server that has been unreachable for this long counts as disconnected.
const SILENT_SERVER_LIMIT: Duration = Duration::from_secs(15);
/// Old output that no flush reaches arrives within this time: from a USB adapter's own buffer,
/// and from a server. ser2net sends some even after it has confirmed a purge.
const ADAPTER_BACKLOG: Duration = Duration::from_millis(30);
const SERVER_BACKLOG: Duration = Duration::from_millis(250);
const GREETING_KEPT: usize = 200;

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
    Open(Connection),
    Unavailable { reason: String },
    Disconnected,
}

struct Connection {
    stream: ByteStream,
    telnet: Option<Telnet>,
    opened: Instant,
    /// When the line was set up.
    set_up: Option<Instant>,
    /// Output is dropped for this long after that, and up to the next read.
    backlog: Option<Duration>,
    /// The first bytes, in which a server says why it hangs up.
    greeting: Vec<u8>,
    lock: Option<DeviceLock>,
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
            PortState::Open(it) if !it.is_ready() => Some(match it.set_up.zip(it.backlog) {
                Some((set_up, backlog)) => set_up + backlog,
                None => it.opened + SERVER_LIMIT,
            }),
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
            match connection.telnet {
                Some(_) => connection.stream.write(&Telnet::escaped(bytes)),
                None => connection.stream.write(bytes),
            }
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

    /// `is_first` is false for a device that has appeared since, and so holds nothing old.
    fn try_to_open(&mut self, is_first: bool) {
        let denied_since = self.denied_since.take();
        match self.connect(is_first) {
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

    fn connect(&self, is_first: bool) -> Result<Connection, OpenError> {
        let began = Instant::now();
        let absent = |error: io::Error| OpenError::Absent(error.to_string());
        let (mut stream, lock, backlog) = match &self.address {
            SerialAddress::Device(path) => {
                let (stream, lock) = device::open(path, self.baud, is_first)?;
                let backlog = (is_first && !lock.is_pty).then_some(ADAPTER_BACKLOG);
                (stream, Some(lock), backlog)
            }
            SerialAddress::Tcp(server) | SerialAddress::Rfc2217(server) => {
                let stream = connect_to(server).map_err(absent)?;
                (stream, None, Some(SERVER_BACKLOG + began.elapsed()))
            }
        };
        let is_telnet = matches!(self.address, SerialAddress::Rfc2217(_));
        let opened = Instant::now();
        Ok(Connection {
            telnet: is_telnet.then(|| Telnet::new(self.baud, &mut stream.unsent)),
            stream,
            opened,
            set_up: (!is_telnet).then_some(opened),
            backlog: backlog.filter(|_| self.may_have_backlog),
            greeting: Vec::new(),
            lock,
        })
    }
}

impl Connection {
    fn is_ready(&self) -> bool {
        self.set_up.is_some() && self.backlog.is_none()
    }

    /// Leaves the board's new output at the start of `buffer`, and gives its length.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, String> {
        let now = Instant::now();
        let mut count = self.stream.read(buffer);
        let mut stale = 0;
        if let Some(telnet) = &mut self.telnet {
            (stale, count) = telnet.decode(&mut buffer[..count], &mut self.stream.unsent)?;
            self.stream.write(&[]);
            if telnet.is_ready() {
                self.set_up.get_or_insert(now);
            } else if now >= self.opened + SERVER_LIMIT {
                return Err(telnet.silence());
            }
        }
        if let Some((set_up, backlog)) = self.set_up.zip(self.backlog) {
            stale = count;
            self.backlog
                .take_if(|_| now >= set_up + backlog && count < buffer.len());
        }
        let room = GREETING_KEPT - self.greeting.len();
        self.greeting.extend(&buffer[..count.min(room)]);
        buffer.copy_within(stale..count, 0);
        Ok(count - stale)
    }

    /// What a server said, if it hung up at once.
    fn refusal(&self) -> Option<String> {
        let is_early = !self.is_ready() || self.opened.elapsed() < REFUSAL_TIME;
        let said = String::from_utf8_lossy(self.greeting.trim_ascii());
        (self.lock.is_none() && is_early).then(|| match said.is_empty() {
            true => "the server hung up".to_owned(),
            false => format!("the server hung up after saying {said:?}"),
        })
    }
}

fn connect_to(server: &str) -> io::Result<ByteStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in server.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, SERVER_LIMIT));
    }
    let socket: TcpStream = result?;
    // Typing waits for the echo of each key.
    socket.set_nodelay(true)?;
    // Without these, a cut network would look like a quiet board.
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, SILENT_SERVER_LIMIT / 5)?;
    sockopt::set_tcp_keepintvl(&socket, SILENT_SERVER_LIMIT / 5)?;
    sockopt::set_tcp_user_timeout(&socket, SILENT_SERVER_LIMIT.as_millis() as u32)?;
    ByteStream::both_ways(socket.into())
}
