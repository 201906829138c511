//! The host's end of the relays: the real devices, ports and folders.

use super::mirror::MirroredFiles;
use super::stream::{RelayStream, RelayStreams};
use crate::remote::wire::{Endpoint, EndpointKind, FileChange, StreamMessage};
use crate::request::OnLoss;
use graph_kdl::resources::Resource;
use graph_process::{Cancel, readable};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// For a USB port to appear after `reset`, or for a server that `reset` started to listen.
const TIME_TO_APPEAR: Duration = Duration::from_secs(30);
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
/// Old output that no flush reaches arrives within this time.
const ADAPTER_BACKLOG: Duration = Duration::from_millis(30);
const SERVER_BACKLOG: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it closes every device, and removes the files that the client added.
pub(crate) struct HostDevices {
    endpoints: Vec<Endpoint>,
    /// The indices of those that have been opened.
    opened: BTreeSet<usize>,
    copies: MirroredFiles,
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
                was_reset: board.reset.is_some(),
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

impl HostDevices {
    pub(crate) fn new(endpoints: Vec<Endpoint>, on_loss: OnLoss) -> Self {
        Self {
            endpoints,
            opened: BTreeSet::new(),
            copies: MirroredFiles::default(),
            threads: Vec::new(),
            ending: Cancel::new(),
            on_loss,
        }
    }

    pub(crate) fn open(
        &mut self,
        streams: &RelayStreams,
        id: u32,
        endpoint: usize,
    ) -> io::Result<()> {
        let is_first = self.opened.insert(endpoint);
        let (stream, endpoint) = (streams.open(id)?, self.endpoint(endpoint)?.clone());
        let (ending, on_loss) = (self.ending.clone(), self.on_loss.clone());
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().spawn(move || {
            if let Err(error) = serve(&stream, &endpoint, is_first, &ending) {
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

impl Drop for HostDevices {
    fn drop(&mut self) {
        self.ending.cancel();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// `is_first` says that the endpoint has not been opened before in this hold.
fn serve(
    stream: &RelayStream,
    endpoint: &Endpoint,
    is_first: bool,
    ending: &Cancel,
) -> io::Result<()> {
    let deadline = Instant::now() + TIME_TO_APPEAR;
    // udev sets a new device's permissions a moment after it appears.
    let may_appear = |error: &io::Error| {
        use ErrorKind::{ConnectionRefused, NotFound, PermissionDenied};
        matches!(
            error.kind(),
            ConnectionRefused | NotFound | PermissionDenied
        )
    };
    let device = loop {
        let is_last_try = stream.is_closing() || Instant::now() >= deadline;
        let opened = match endpoint.value.split_once("://") {
            Some((_, address)) if endpoint.kind == EndpointKind::Socket => connect(address),
            _ => open_serial(&endpoint.value),
        };
        match opened {
            Err(it) if !may_appear(&it) => return Err(it),
            // The client has seen this console go away, and no longer waits for its return.
            Err(_) if ending.is_cancelled() || stream.is_closing() && !is_first => return Ok(()),
            Err(_) if !is_last_try => thread::sleep(RETRY_INTERVAL),
            opened => break opened?,
        }
    };
    if is_first && endpoint.was_reset {
        drop_old_output(&device, endpoint);
    }
    stream.pump(device.as_fd(), || ending.is_cancelled(), |_| true);
    Ok(())
}

/// An adapter or a server may still have output from before the reset. The client cannot tell it
/// from new output by the time of its arrival, because the network delays it.
fn drop_old_output(device: &OwnedFd, endpoint: &Endpoint) {
    if endpoint.kind == EndpointKind::Serial {
        thread::sleep(ADAPTER_BACKLOG);
        let _ = termios::tcflush(device, QueueSelector::IFlush);
    } else if endpoint.value.starts_with("tcp:") {
        let until = Instant::now() + SERVER_BACKLOG;
        while Instant::now() < until
            && readable([device.as_fd()], Some(until)).is_ok()
            && rustix::io::read(device, &mut [0; 4096]) != Ok(0)
        {}
    }
}

fn connect(address: &str) -> io::Result<OwnedFd> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in address.trim_end_matches('/').to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIME_TO_CONNECT));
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
    // What the board said to an earlier holder.
    termios::tcflush(&device, QueueSelector::IFlush)?;
    Ok(device)
}
