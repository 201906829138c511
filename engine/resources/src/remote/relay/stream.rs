//! Byte streams that share one link. Each has a window, so a console that nobody reads delays
//! neither the others nor the pings, and loses no byte.

use crate::remote::wire::StreamMessage;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

const CHUNK: usize = 8 << 10;
/// So many chunks may be on their way.
const WINDOW: usize = 32;
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

type SendFn = Arc<dyn Fn(u32, StreamMessage) + Send + Sync>;
/// With the event that says there is a message.
type Inbox = (Sender<StreamMessage>, Arc<OwnedFd>);

/// The open streams of one side of a link.
pub(crate) struct RelayStreams {
    send: SendFn,
    /// `None` once the link has closed.
    inboxes: Mutex<Option<HashMap<u32, Inbox>>>,
}

pub(crate) struct RelayStream {
    id: u32,
    send: SendFn,
    inbox: Receiver<StreamMessage>,
    event: Arc<OwnedFd>,
}

/// Which end closed a stream.
#[derive(PartialEq, Eq)]
pub(crate) enum ClosedBy {
    ThisSide,
    OtherSide,
}

/// The moments at which [`RelayStream::pump`] calls back.
#[derive(PartialEq, Eq)]
pub(crate) enum PumpMoment {
    BeforeSending,
    /// There is nothing to read. Answering `false` closes the stream.
    Idle,
}

impl RelayStreams {
    pub(crate) fn new(send: impl Fn(u32, StreamMessage) + Send + Sync + 'static) -> Self {
        Self {
            send: Arc::new(send),
            inboxes: Mutex::new(Some(HashMap::new())),
        }
    }

    pub(crate) fn open(&self, id: u32) -> io::Result<RelayStream> {
        let event = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let ((sender, inbox), mut inboxes) = (channel(), self.inboxes.lock());
        let inboxes = inboxes.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        inboxes.insert(id, (sender, event.clone()));
        Ok(RelayStream {
            id,
            send: self.send.clone(),
            inbox,
            event,
        })
    }

    pub(crate) fn deliver(&self, id: u32, message: StreamMessage) {
        let mut inboxes = self.inboxes.lock();
        let Some(inboxes) = inboxes.as_mut() else {
            return;
        };
        let is_last = matches!(message, StreamMessage::Close);
        inboxes
            .get(&id)
            .into_iter()
            .zip([message])
            .for_each(|(to, it)| put(to, it));
        if is_last {
            inboxes.remove(&id);
        }
    }

    pub(crate) fn close_all(&self) {
        for inbox in self.inboxes.lock().take().unwrap_or_default().values() {
            put(inbox, StreamMessage::Close);
        }
    }
}

fn put((sender, event): &Inbox, message: StreamMessage) {
    let _ = sender.send(message);
    let _ = rustix::io::write(event, &1u64.to_ne_bytes());
}

impl RelayStream {
    pub(crate) fn send(&self, message: StreamMessage) {
        (self.send)(self.id, message);
    }

    /// Whether the other side has closed it, perhaps after bytes that are yet to be delivered.
    pub(crate) fn is_closing(&self) -> bool {
        // [`RelayStreams`] lets go of its copy then.
        Arc::strong_count(&self.event) == 1
    }

    /// Copies both ways until either end closes, or it `is_over`. The device must not block.
    pub(crate) fn pump(
        &self,
        device: BorrowedFd,
        is_over: impl Fn() -> bool,
        mut at: impl FnMut(PumpMoment) -> bool,
    ) -> ClosedBy {
        let (mut incoming, mut on_the_way) = (VecDeque::new(), 0usize);
        let mut buffer = vec![0; CHUNK];
        while !is_over() {
            let _ = rustix::io::read(&self.event, &mut [0; 8]);
            for message in self.inbox.try_iter() {
                match message {
                    StreamMessage::Ack => on_the_way = on_the_way.saturating_sub(1),
                    message => incoming.push_back(message),
                }
            }
            if let Some(closed_by) = self.write_out(device, &mut incoming) {
                return closed_by;
            }
            let mut interest = PollFlags::empty();
            interest.set(PollFlags::OUT, !incoming.is_empty());
            if on_the_way < WINDOW {
                match rustix::io::read(device, &mut buffer[..]) {
                    Ok(count @ 1..) => {
                        at(PumpMoment::BeforeSending);
                        self.send(StreamMessage::Data(buffer[..count].to_vec()));
                        on_the_way += 1;
                        continue;
                    }
                    Err(Errno::AGAIN | Errno::INTR) if at(PumpMoment::Idle) => {
                        interest |= PollFlags::IN
                    }
                    _ => return ClosedBy::ThisSide,
                }
            }
            let mut events = vec![PollFd::new(&self.event, PollFlags::IN)];
            events.extend((!interest.is_empty()).then(|| PollFd::new(&device, interest)));
            let _ = poll(&mut events, Some(&TICK));
        }
        ClosedBy::ThisSide
    }

    /// Gives the device as much as it takes.
    fn write_out(
        &self,
        device: BorrowedFd,
        incoming: &mut VecDeque<StreamMessage>,
    ) -> Option<ClosedBy> {
        while let Some(message) = incoming.front_mut() {
            match message {
                StreamMessage::Data(bytes) if bytes.is_empty() => self.send(StreamMessage::Ack),
                StreamMessage::Data(bytes) => match rustix::io::write(device, bytes) {
                    Ok(count) => {
                        bytes.drain(..count);
                        continue;
                    }
                    Err(Errno::AGAIN | Errno::INTR) => return None,
                    Err(_) => return Some(ClosedBy::ThisSide),
                },
                StreamMessage::Baud(baud) if set_baud(device, *baud).is_err() => {
                    return Some(ClosedBy::ThisSide);
                }
                StreamMessage::Close => return Some(ClosedBy::OtherSide),
                StreamMessage::Baud(_) | StreamMessage::Ack => {}
            }
            incoming.pop_front();
        }
        None
    }

    /// Closes this end, and waits until the other has dealt with all that was sent.
    pub(crate) fn close_and_wait(self, limit: Duration) {
        self.send(StreamMessage::Close);
        let deadline = Instant::now() + limit;
        // The inbox loses its sender when the other side's `Close` is delivered.
        while (self
            .inbox
            .recv_timeout(deadline - Instant::now().min(deadline)))
        .is_ok()
        {}
    }
}

fn set_baud(device: BorrowedFd, baud: u32) -> rustix::io::Result<()> {
    let mut settings = tcgetattr(device)?;
    settings.set_speed(baud)?;
    tcsetattr(device, OptionalActions::Drain, &settings)
}
