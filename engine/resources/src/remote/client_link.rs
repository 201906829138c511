//! A host's connection to its client, on standard input and output.

use super::relay::far::HostDevices;
use super::relay::stream::RelayStreams;
use super::wire::{Ask, FromHost, ToHost, clock};
use crate::frames::{receive, send};
use crate::history::UseOutcome;
use crate::request::OnLoss;
use graph_process::Cancel;
use parking_lot::Mutex;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{io, thread};

/// For the last messages to leave. On a cut network they never do.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

/// What the supervisor's main thread has to deal with.
pub(crate) enum Instruction {
    /// With what is cancelled when the request is withdrawn, or the client has gone.
    Ask(Ask, Cancel),
    Message(ToHost),
    Failed(io::Error),
}

pub(crate) struct ClientLink {
    shared: Arc<ClientLinkState>,
    instructions: Receiver<Instruction>,
    written: Receiver<()>,
}

struct ClientLinkState {
    /// `None` ends the writer. Only that thread can block on a cut network.
    outbox: Sender<Option<FromHost>>,
    instructions: Sender<Instruction>,
    streams: RelayStreams,
    last_heard: Mutex<Duration>,
    /// Of the latest request.
    cancel: Mutex<Cancel>,
    /// Set while the client may be using the boards.
    devices: Mutex<Option<HostDevices>>,
}

impl ClientLink {
    /// `answer` is given each `Status` and `SetDisabled`. A client on this machine has no timeout.
    pub(crate) fn start(
        timeout: Option<Duration>,
        answer: impl Fn(ToHost) -> io::Result<Option<FromHost>> + Send + 'static,
    ) -> io::Result<Self> {
        let ((outbox, outgoing), (sender, instructions)) = (channel(), channel());
        let for_streams = outbox.clone();
        let shared = Arc::new(ClientLinkState {
            outbox,
            instructions: sender,
            streams: RelayStreams::new(move |id, it| {
                drop(for_streams.send(Some(FromHost::Stream(id, it))))
            }),
            last_heard: Mutex::new(clock()),
            cancel: Mutex::default(),
            devices: Mutex::default(),
        });
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (writing, written) = channel();
        thread::Builder::new().spawn(move || {
            let _ = (outgoing.iter().map_while(|it| it)).try_for_each(|it| send(&output, &it));
            writing.send(())
        })?;
        let (reader, timer) = (shared.clone(), shared.clone());
        thread::Builder::new().spawn(move || reader.listen(timeout.is_some(), answer))?;
        if let Some(timeout) = timeout {
            thread::Builder::new().spawn(move || timer.end_after_silence(timeout))?;
        }
        Ok(Self {
            shared,
            instructions,
            written,
        })
    }

    pub(crate) fn next(&self) -> Instruction {
        (self.instructions.recv()).expect("`shared` has a sender")
    }

    pub(crate) fn send(&self, message: FromHost) {
        self.shared.send(message);
    }

    /// Tells the client, which stops and then frees the boards.
    pub(crate) fn on_loss(&self) -> OnLoss {
        let outbox = self.shared.outbox.clone();
        Arc::new(move |reason| drop(outbox.send(Some(FromHost::Lost(reason)))))
    }

    pub(crate) fn begin_use(&self, devices: HostDevices) {
        *self.shared.devices.lock() = Some(devices);
    }

    pub(crate) fn end_use(&self) {
        let devices = self.shared.devices.lock().take();
        drop(devices);
    }

    pub(crate) fn close(self) {
        let _ = self.shared.outbox.send(None);
        let _ = self.written.recv_timeout(TIME_TO_CLOSE);
    }
}

impl ClientLinkState {
    fn send(&self, message: FromHost) {
        let _ = self.outbox.send(Some(message));
    }

    fn listen(&self, has_timeout: bool, answer: impl Fn(ToHost) -> io::Result<Option<FromHost>>) {
        while let Some(message) = receive(io::stdin()) {
            *self.last_heard.lock() = clock();
            match message {
                ToHost::Ping(sent) => self.send(FromHost::Pong(sent)),
                ToHost::Status | ToHost::SetDisabled(_) => match answer(message) {
                    Ok(reply) => reply.into_iter().for_each(|reply| self.send(reply)),
                    Err(error) => return self.stop(Instruction::Failed(error)),
                },
                ToHost::Ask(ask) => {
                    let cancel = Cancel::new();
                    std::mem::replace(&mut *self.cancel.lock(), cancel.clone()).cancel();
                    let _ = self.instructions.send(Instruction::Ask(ask, cancel));
                }
                ToHost::Withdraw | ToHost::Finish(_) => self.stop(Instruction::Message(message)),
                ToHost::Reset | ToHost::Confirm(_) => {
                    let _ = self.instructions.send(Instruction::Message(message));
                }
                ToHost::Stream(id, message) => self.streams.deliver(id, message),
                ToHost::Open { stream, endpoint } => {
                    self.with_devices(|it| it.open(&self.streams, stream, endpoint));
                }
                ToHost::File {
                    endpoint,
                    path,
                    change,
                } => self.with_devices(|it| it.change(endpoint, &path, change)),
            }
        }
        // The client may not know yet that the connection has gone. It does by the timeout.
        if !has_timeout || self.devices.lock().is_none() {
            self.stop(Instruction::Message(ToHost::Finish(UseOutcome::Unknown)));
        }
    }

    fn with_devices(&self, action: impl FnOnce(&mut HostDevices) -> io::Result<()>) {
        if let Some(Err(error)) = self.devices.lock().as_mut().map(action) {
            self.send(FromHost::Lost(error.to_string()));
        }
    }

    fn end_after_silence(&self, timeout: Duration) {
        let left = || {
            self.last_heard
                .lock()
                .saturating_add(timeout)
                .checked_sub(clock())
        };
        while let Some(left) = left() {
            thread::sleep(left);
        }
        self.stop(Instruction::Message(ToHost::Finish(UseOutcome::Unknown)));
    }

    /// Interrupts a wait or a `reset` with this instruction.
    fn stop(&self, instruction: Instruction) {
        let _ = self.instructions.send(instruction);
        self.cancel.lock().cancel();
    }
}
