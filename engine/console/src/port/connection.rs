//! One open connection to a serial line, which drops the output from before it was opened.

use super::device::{self, DeviceLock, OpenError};
use super::stream::ByteStream;
use super::telnet::Telnet;
use graph_kdl::console::SerialAddress;
use rustix::net::sockopt;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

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

pub(super) struct SerialConnection {
    pub(super) stream: ByteStream,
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

impl SerialConnection {
    /// `is_first` is false for a device that has only just appeared, and so holds nothing old.
    pub(super) fn open(
        address: &SerialAddress,
        baud: u32,
        is_first: bool,
        may_have_backlog: bool,
    ) -> Result<Self, OpenError> {
        let began = Instant::now();
        let absent = |error: io::Error| OpenError::Absent(error.to_string());
        let (mut stream, lock, backlog) = match address {
            SerialAddress::Device(path) => {
                let (stream, lock) = device::open(path, baud, is_first)?;
                let backlog = (is_first && !lock.is_pty).then_some(ADAPTER_BACKLOG);
                (stream, Some(lock), backlog)
            }
            SerialAddress::Tcp(server) | SerialAddress::Rfc2217(server) => {
                let stream = connect_to(server).map_err(absent)?;
                (stream, None, Some(SERVER_BACKLOG + began.elapsed()))
            }
        };
        let is_telnet = matches!(address, SerialAddress::Rfc2217(_));
        let opened = Instant::now();
        Ok(Self {
            telnet: is_telnet.then(|| Telnet::new(baud, &mut stream.unsent)),
            stream,
            opened,
            set_up: (!is_telnet).then_some(opened),
            backlog: backlog.filter(|_| may_have_backlog),
            greeting: Vec::new(),
            lock,
        })
    }

    /// When it must be read to finish its start, even if nothing arrives.
    pub(super) fn next_read(&self) -> Option<Instant> {
        match self.set_up {
            Some(set_up) => Some(set_up + self.backlog?),
            None => Some(self.opened + SERVER_LIMIT),
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        match self.telnet {
            Some(_) => self.stream.write(&Telnet::escaped(bytes)),
            None => self.stream.write(bytes),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.set_up.is_some() && self.backlog.is_none()
    }

    /// Leaves the board's new output at the start of `buffer`, and gives its length.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize, String> {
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
    pub(super) fn refusal(&self) -> Option<String> {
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
