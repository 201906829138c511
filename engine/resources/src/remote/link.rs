//! The client's connection to one host.
//!
//! The host frees its boards after `timeout` without a message. The client gives up once half of
//! that has passed since it *sent* the last ping that was answered, so it always stops first.

use super::relay::stream::RelayStreams;
use super::wire::{FromHost, GREETING, Hello, SERVE, ToHost, clock};
use crate::frames::{receive, send};
use crate::user::printable;
use graph_kdl::resources::{Resource, SshHost};
use parking_lot::{Condvar, Mutex};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid,
};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

/// The least time that a login gets.
const LOGIN_TIME: Duration = Duration::from_secs(10);
const PINGS_PER_TIMEOUT: u32 = 20;
/// For ssh to say why it ended.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);
const KEPT_LINES: usize = 6;

/// What a command that is not interactive needs, whatever the user's configuration says. It may use
/// a shared connection but not become one, since it is killed when the hold ends.
const SSH_OPTIONS: [&str; 7] = [
    "-T",
    "-oBatchMode=yes",
    "-oClearAllForwardings=yes",
    "-oControlMaster=no",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "--",
];

pub(crate) enum LinkEvent {
    Message(FromHost),
    /// The last event, with the cause.
    Closed(String),
}

/// Dropping it closes the connection.
pub(crate) struct HostLink {
    pub(crate) handle: Arc<LinkHandle>,
    /// ssh. A local supervisor is never killed: it must free its boards.
    process: Option<OwnedFd>,
    input: PipeWriter,
}

/// The side of a link that threads share.
pub(crate) struct LinkHandle {
    /// Names the host in messages.
    pub(crate) host: String,
    pub(crate) streams: RelayStreams,
    /// `None` ends the writer.
    outbox: Sender<Option<ToHost>>,
    state: Mutex<LinkState>,
    changed: Condvar,
    on_event: Mutex<Box<dyn Fn(LinkEvent) + Send>>,
}

#[derive(Default)]
struct LinkState {
    /// When the last ping that was answered was sent. `None` before the greeting.
    heard: Option<Duration>,
    /// The same for [`ToHost::Confirm`].
    confirmed: Duration,
    is_closed: bool,
}

/// The boards of each host. `None` is this machine.
pub(crate) fn by_host(boards: &[Resource]) -> Vec<(Option<&SshHost>, Vec<&Resource>)> {
    let mut hosts: Vec<(_, Vec<_>)> = Vec::new();
    for board in boards {
        match hosts.iter_mut().find(|it| it.0 == board.host.as_ref()) {
            Some((_, boards)) => boards.push(board),
            None => hosts.push((board.host.as_ref(), vec![board])),
        }
    }
    hosts
}

impl HostLink {
    /// Call it from the main thread: ssh is killed when the thread that started it ends.
    pub(crate) fn over_ssh(
        host: &SshHost,
        hello: Hello,
        on_event: impl Fn(LinkEvent) + Send + 'static,
    ) -> Result<Self, String> {
        // The login shell starts in the home folder, and would not expand a quoted `~`.
        let program = (host.program.strip_prefix("~/"))
            .map_or(host.program.clone(), |path| format!("./{path}"));
        let program = shlex::try_quote(&program).map_err(|error| error.to_string())?;
        let mut ssh = Command::new("ssh");
        ssh.args(SSH_OPTIONS).arg(&host.destination);
        ssh.arg(format!("{program} internal boards {SERVE}"));
        Self::start(ssh, &host.destination, hello, Box::new(on_event))
            .map_err(|error| format!("cannot start ssh for {}: {error}", host.destination))
    }

    /// To a supervisor on this machine, for a request that has boards elsewhere too.
    pub(crate) fn local(
        own_args: &[OsString],
        hello: Hello,
        on_event: impl Fn(LinkEvent) + Send + 'static,
    ) -> Result<Self, String> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("graph").args(own_args).arg(SERVE);
        Self::start(command, "this machine", hello, Box::new(on_event))
            .map_err(|error| format!("cannot start a supervisor: {error}"))
    }

    fn start(
        mut command: Command,
        host: &str,
        hello: Hello,
        on_event: Box<dyn Fn(LinkEvent) + Send>,
    ) -> io::Result<Self> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let (errors, stderr) = io::pipe()?;
        let (is_ssh, timeout) = (hello.local.is_none(), hello.timeout);
        // Out of the reach of Ctrl-C, and of the terminal.
        let detach = move || {
            rustix::process::setsid()?;
            let signal = is_ssh.then_some(Signal::KILL);
            Ok(rustix::process::set_parent_process_death_signal(signal)?)
        };
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        // SAFETY: it makes only system calls, and does not allocate.
        let child = unsafe { command.pre_exec(detach) }.spawn()?;
        drop(command);
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;

        let (outbox, outgoing) = channel();
        let (writer, for_streams) = (input.try_clone()?, outbox.clone());
        let send_stream = move |id, it| drop(for_streams.send(Some(ToHost::Stream(id, it))));
        let handle = Arc::new(LinkHandle {
            host: host.to_owned(),
            streams: RelayStreams::new(send_stream),
            outbox,
            state: Mutex::default(),
            changed: Condvar::new(),
            on_event: Mutex::new(on_event),
        });
        thread::Builder::new().spawn(move || {
            send(&writer, &hello)?;
            (outgoing.iter().map_while(|it| it)).try_for_each(|it| send(&writer, &it))
        })?;
        let (reader, pinger) = (handle.clone(), handle.clone());
        thread::Builder::new().spawn(move || reader.listen(output, errors))?;
        if is_ssh {
            thread::Builder::new().spawn(move || pinger.keep_alive(timeout))?;
        }
        Ok(Self {
            handle,
            process: is_ssh.then_some(process),
            input,
        })
    }

    /// While a copy of this is open, the host does not see the end of its input.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}

impl Drop for HostLink {
    fn drop(&mut self) {
        self.handle.close(|_| "the link was closed".into());
        if let Some(process) = &self.process {
            let _ = pidfd_send_signal(process, Signal::KILL);
            let _ = waitid(WaitId::PidFd(process.as_fd()), WaitIdOptions::EXITED);
        }
    }
}

impl LinkHandle {
    /// Never blocks.
    pub(crate) fn send(&self, message: ToHost) {
        let _ = self.outbox.send(Some(message));
    }

    /// Returns once the host has dealt with all that was sent, or the link has closed. The events
    /// that came first have been handled by then.
    pub(crate) fn round_trip(&self) -> bool {
        let (sent, mut state) = (clock(), self.state.lock());
        self.send(ToHost::Confirm(sent));
        (self.changed).wait_while(&mut state, |it| !it.is_closed && it.confirmed < sent);
        !state.is_closed
    }

    pub(crate) fn set_listener(&self, on_event: impl Fn(LinkEvent) + Send + 'static) {
        *self.on_event.lock() = Box::new(on_event);
    }

    fn listen(&self, output: impl Read, errors: impl Read + Send + 'static) {
        let (sender, last_words) = channel();
        thread::spawn(move || sender.send(last_lines(errors)));
        let mut output = BufReader::new(output);
        let mut lines = (&mut output).split(b'\n').map_while(Result::ok);
        match lines.find(|line| line.starts_with(b"graph-boards ")) {
            Some(line) if line == GREETING.as_bytes() => {
                self.update(|state| state.heard = Some(clock()));
                while let Some(message) = receive(&mut output) {
                    self.handle(message);
                }
            }
            Some(_) => {
                self.close(|_| "its `graph` is another release; install the same one".into())
            }
            None => {}
        }
        let said = last_words.recv_timeout(LAST_WORDS_TIME).unwrap_or_default();
        self.close(|was_reached| match (said.is_empty(), was_reached) {
            (true, _) => "the connection was closed".into(),
            (_, false) if said.contains("not found") || said.contains("graph: No such file") => {
                format!("{said}; install `graph` there, or give its path with `graph=` in `host`")
            }
            _ => said,
        });
    }

    fn handle(&self, message: FromHost) {
        match message {
            FromHost::Pong(sent) => self.update(|it| it.heard = it.heard.max(Some(sent))),
            FromHost::Confirmed(sent) => self.update(|it| it.confirmed = it.confirmed.max(sent)),
            FromHost::Stream(stream, message) => self.streams.deliver(stream, message),
            message => self.on_event.lock()(LinkEvent::Message(message)),
        }
    }

    fn keep_alive(&self, timeout: Duration) {
        let (started, mut state) = (clock(), self.state.lock());
        while !state.is_closed {
            let (since, limit) = match state.heard {
                Some(heard) => (heard, timeout / 2),
                None => (started, LOGIN_TIME.max(timeout / 2)),
            };
            if clock() > since + limit {
                drop(state);
                let limit = humantime::format_duration(limit);
                return self.close(|_| format!("no answer for {limit}"));
            }
            self.send(ToHost::Ping(clock()));
            drop(state);
            thread::sleep(timeout / PINGS_PER_TIMEOUT);
            state = self.state.lock();
        }
    }

    /// `cause` hears whether the host was ever reached.
    fn close(&self, cause: impl FnOnce(bool) -> String) {
        let on_event = self.on_event.lock();
        let state = self.state.lock();
        let (is_closed, was_reached) = (state.is_closed, state.heard.is_some());
        drop(state);
        if !is_closed {
            let what = if was_reached { "lost" } else { "cannot reach" };
            let cause = format!("{what} {}: {}", self.host, cause(was_reached));
            on_event(LinkEvent::Closed(cause));
            self.update(|state| state.is_closed = true);
            let _ = self.outbox.send(None);
            self.streams.close_all();
        }
    }

    fn update(&self, change: impl FnOnce(&mut LinkState)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }
}

/// The end of what ssh or the far `graph` printed, on one line.
fn last_lines(errors: impl Read) -> String {
    let mut kept = Vec::new();
    for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
        let line = printable(String::from_utf8_lossy(&line).trim().trim_end_matches('.'));
        kept.extend((!line.is_empty()).then_some(line));
        kept.drain(..kept.len().saturating_sub(KEPT_LINES));
    }
    kept.join("; ")
}
