//! The client's end of the relays: what the holder's programs open.

use super::mirror::Mirror;
use super::stream::{ClosedBy, PumpMoment};
use crate::remote::link::LinkHandle;
use crate::remote::wire::{Endpoint, EndpointKind, StreamMessage, ToHost};
use crate::request::OnLoss;
use graph_kdl::resources::Resource;
use graph_process::{Cancel, readable};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::cell::OnceCell;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

/// A pseudo-terminal has no event for being opened.
const OPEN_INTERVAL: Duration = Duration::from_millis(5);
const MIRROR_INTERVAL: Duration = Duration::from_millis(100);
/// A hang-up throws away what the program has not read.
const TIME_TO_READ: Duration = Duration::from_millis(100);
/// For the last bytes to reach a slow line.
const TIME_TO_CLOSE: Duration = Duration::from_secs(15);
/// No board talks so slowly. While a terminal has this speed, the host's device keeps its own.
const UNSET_BAUD: u32 = 50;

/// The relays to one host. Dropping it ends them.
pub(crate) struct Relay {
    shared: Arc<RelayState>,
    threads: Vec<JoinHandle<()>>,
}

struct RelayState {
    handle: Arc<LinkHandle>,
    mirrors: Mutex<Vec<Mirror>>,
    next_stream: AtomicU32,
    ending: Cancel,
    on_loss: OnLoss,
}

impl Relay {
    /// Makes a stand-in in `folder` for each endpoint, and points the boards' attributes at them.
    pub(crate) fn start(
        handle: Arc<LinkHandle>,
        endpoints: &[Endpoint],
        folder: &Path,
        boards: &mut [Resource],
        on_loss: &OnLoss,
    ) -> io::Result<Self> {
        let shared = Arc::new(RelayState {
            handle,
            mirrors: Mutex::default(),
            next_stream: AtomicU32::new(0),
            ending: Cancel::new(),
            on_loss: on_loss.clone(),
        });
        let threads = Vec::new();
        let mut relay = Self { shared, threads };
        fs::create_dir_all(folder)?;
        for (index, endpoint) in endpoints.iter().enumerate() {
            let path = folder.join(format!("{}-{index}", endpoint.board.replace('/', "_")));
            let value = relay.stand_in(index, endpoint, &path)?;
            for board in boards.iter_mut().filter(|it| it.name == endpoint.board) {
                (board.attrs).insert(endpoint.attribute.clone(), value.clone());
                if matches!(endpoint.kind, EndpointKind::Serial | EndpointKind::Folder) {
                    board.paths.push(value.clone());
                }
            }
        }
        if !relay.shared.mirrors.lock().is_empty() {
            relay.spawn(|shared| {
                while !shared.ends_within(MIRROR_INTERVAL) {
                    shared.copy_files();
                }
                Ok(())
            })?;
        }
        Ok(relay)
    }

    fn stand_in(&mut self, index: usize, endpoint: &Endpoint, path: &Path) -> io::Result<String> {
        match endpoint.kind {
            EndpointKind::Serial => {
                let (terminal, path) = (make_terminal(path)?, path.to_owned());
                self.spawn(move |shared| shared.serve_terminal(index, terminal, &path))?;
            }
            EndpointKind::Socket => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                let scheme = endpoint.value.split(':').next().unwrap_or_default();
                let address = format!("{scheme}://{}", listener.local_addr()?);
                self.spawn(move |shared| shared.serve_port(index, &listener))?;
                return Ok(address);
            }
            EndpointKind::Folder => {
                fs::create_dir(path)?;
                self.shared.mirrors.lock().push(Mirror::new(index, path));
            }
            // As scp writes it. Unchanged, `/dev/sdb` would name a disk of this machine.
            EndpointKind::Other => {
                return Ok(format!("{}:{}", self.shared.handle.host, endpoint.value));
            }
        }
        Ok(path.to_string_lossy().into_owned())
    }

    fn spawn(
        &mut self,
        serve: impl FnOnce(&RelayState) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let shared = self.shared.clone();
        let serve = move || shared.report(serve(&shared));
        self.threads.push(thread::Builder::new().spawn(serve)?);
        Ok(())
    }

    /// Ends the relays once all that was written has reached the host.
    pub(crate) fn flush(&mut self) {
        self.shared.ending.cancel();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        self.shared.copy_files();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.ending.cancel();
    }
}

impl RelayState {
    /// The host's device is open while a program here has the terminal open.
    fn serve_terminal(&self, index: usize, mut terminal: OwnedFd, path: &Path) -> io::Result<()> {
        loop {
            let is_last = self.ends_within(OPEN_INTERVAL);
            if is_in_use(&terminal)?
                && self.connect(index, terminal.as_fd())? == ClosedBy::OtherSide
            {
                // The device has gone. So does the terminal, and a new one waits for its return.
                self.ends_within(TIME_TO_READ);
                terminal = make_terminal(path)?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn serve_port(&self, index: usize, listener: &TcpListener) -> io::Result<()> {
        thread::scope(|scope| {
            loop {
                match readable([listener.as_fd(), self.ending.as_fd()], None)? {
                    [true, _] => {
                        let (socket, _) = listener.accept()?;
                        socket.set_nonblocking(true)?;
                        socket.set_nodelay(true)?;
                        scope.spawn(move || self.report(self.connect(index, socket.as_fd())));
                    }
                    [false, true] => return Ok(()),
                    [false, false] => {}
                }
            }
        })
    }

    fn connect(&self, endpoint: usize, device: BorrowedFd) -> io::Result<ClosedBy> {
        let id = self.next_stream.fetch_add(1, Ordering::Relaxed);
        let (stream, mut sent_baud) = (self.handle.streams.open(id)?, UNSET_BAUD);
        self.handle.send(ToHost::Open {
            stream: id,
            endpoint,
        });
        // A program that is still writing cannot hold up the end for ever.
        let ended = OnceCell::new();
        let is_over = || {
            self.ending.is_cancelled() && ended.get_or_init(Instant::now).elapsed() > TIME_TO_CLOSE
        };
        let closed_by = stream.pump(device, is_over, |moment| {
            let baud = tcgetattr(device).map_or(sent_baud, |settings| settings.output_speed());
            if std::mem::replace(&mut sent_baud, baud) != baud {
                stream.send(StreamMessage::Baud(baud));
            }
            // What is typed next may tell the board to fetch a file that was just written.
            if moment == PumpMoment::BeforeSending {
                self.copy_files();
            }
            !self.ending.is_cancelled()
        });
        stream.close_and_wait(TIME_TO_CLOSE);
        Ok(closed_by)
    }

    fn copy_files(&self) {
        let mut mirrors = self.mirrors.lock();
        self.report((mirrors.iter_mut()).try_for_each(|it| it.send_changes(&self.handle)));
    }

    fn ends_within(&self, time: Duration) -> bool {
        let _ = readable([self.ending.as_fd()], Some(Instant::now() + time));
        self.ending.is_cancelled()
    }

    fn report<T>(&self, outcome: io::Result<T>) {
        if let Err(error) = outcome {
            (self.on_loss)(format!("cannot relay to {}: {error}", self.handle.host));
        }
    }
}

/// Makes a raw pseudo-terminal, and a link to it at `path`. Returns its master.
fn make_terminal(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    // Once this side has been opened and closed, the master shows a hang-up whenever it is unused.
    let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
    let mut settings = tcgetattr(&terminal)?;
    settings.make_raw();
    settings.set_speed(UNSET_BAUD)?;
    tcsetattr(&terminal, OptionalActions::Now, &settings)?;
    let draft = path.with_added_extension("new");
    symlink(&*pty::ptsname(&master, [])?.to_string_lossy(), &draft)?;
    fs::rename(draft, path)?;
    Ok(master)
}

/// Whether a program has the terminal open, or wrote to it before closing it.
fn is_in_use(master: &OwnedFd) -> io::Result<bool> {
    let mut events = [PollFd::new(master, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut events, Some(&Timespec::default())))?;
    let state = events[0].revents();
    Ok(state.contains(PollFlags::IN) || !state.contains(PollFlags::HUP))
}
