//! Connects to the hosts of a request, and waits until it has its boards.

use super::hold::RemoteGrant;
use super::link::{HostLink, LinkEvent, by_host};
use super::session::HostSession;
use super::strategy::Strategy;
use super::wire::{Hello, LocalPaths, ToHost};
use crate::choose::names;
use crate::error::BoardError;
use crate::history::UseOutcome;
use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::request::{BoardNotice, BoardRequest};
use graph_process::{Cancel, readable};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How long a slow host can delay the choice, once another has answered.
const SLOW_HOST_TIME: Duration = Duration::from_secs(1);
/// How often a request for several boards looks at its hosts again. The queues alone serve one.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Acquisition<'a> {
    request: &'a BoardRequest,
    strategy: Strategy<'a>,
    /// With the index of the session. `None` cancels.
    events: Receiver<Option<(usize, LinkEvent)>>,
}

impl<'a> Acquisition<'a> {
    /// Connects to every host at once.
    pub(crate) fn start(
        request: &'a BoardRequest,
        own_args: &[OsString],
        cancel: &Cancel,
    ) -> io::Result<Self> {
        let (sender, events) = channel();
        let hosts = by_host(&request.lab.resources).into_iter().enumerate();
        let sessions = hosts.map(|(index, (host, boards))| {
            let timeout = host.map_or(Duration::MAX, |host| host.timeout);
            let mut hello = Hello::new(&boards, request.asker.clone(), timeout);
            hello.as_is = request.as_is;
            hello.local = host.is_none().then(|| LocalPaths {
                lock_folder: request.lock_folder.clone(),
                root: request.root.clone(),
            });
            let sender = sender.clone();
            let on_event = move |event| drop(sender.send(Some((index, event))));
            let link = match host {
                Some(host) => HostLink::over_ssh(host, hello, on_event),
                None => HostLink::local(own_args, hello, on_event),
            };
            HostSession::new(names(&boards), link)
        });
        let (sessions, cancel) = (sessions.collect(), cancel.clone());
        thread::Builder::new().spawn(move || {
            while readable([cancel.as_fd()], None).is_ok_and(|[is_cancelled]| !is_cancelled) {}
            sender.send(None).ok()
        })?;
        let folder = LockFolder::open(&request.lock_folder)?;
        let inside_hold = InheritedLocks::from_environment().any(&folder);
        Ok(Self {
            request,
            strategy: Strategy::new(request, sessions, inside_hold),
            events,
        })
    }

    /// Returns once there is a board for each need, and all are reset.
    pub(crate) fn complete(
        mut self,
        notify: &dyn Fn(BoardNotice),
    ) -> Result<RemoteGrant, BoardError> {
        if let Err(error) = self.wait(notify) {
            self.leave(notify);
            return Err(error);
        }
        Ok(RemoteGrant::new(
            self.request,
            self.strategy.sessions,
            self.events,
        )?)
    }

    fn wait(&mut self, notify: &dyn Fn(BoardNotice)) -> Result<(), BoardError> {
        let (began, patience) = (Instant::now(), self.request.patience());
        let deadline = patience.and_then(|patience| began.checked_add(patience));
        let mut next_status = (self.request.needs.len() > 1).then(|| began + STATUS_INTERVAL);
        let (mut choose_by, mut told) = (None, None);
        loop {
            let sessions = &self.strategy.sessions;
            if sessions.iter().any(HostSession::is_up) {
                choose_by.get_or_insert(Instant::now() + SLOW_HOST_TIME);
            }
            let may_choose =
                has_passed(choose_by) || !sessions.iter().any(HostSession::is_connecting);
            if may_choose && self.strategy.advance()? {
                return Ok(());
            }
            if let Some(wait) = self.strategy.wait() {
                if let Some(patience) = patience.filter(|_| has_passed(deadline)) {
                    return Err(BoardError::Infrastructure(wait.gave_up_after(patience)));
                }
                let holders: Vec<_> = wait.holders.iter().map(|it| it.who.clone()).collect();
                if told.replace(holders.clone()) != Some(holders) {
                    notify(BoardNotice::Waiting(wait));
                }
            }
            if has_passed(next_status) {
                self.send_to_all(|| ToHost::Status);
                next_status = Some(Instant::now() + STATUS_INTERVAL);
            }
            let alarms = [deadline, next_status, choose_by].into_iter().flatten();
            let pauses = alarms.filter_map(|alarm| alarm.checked_duration_since(Instant::now()));
            match self
                .events
                .recv_timeout(pauses.min().unwrap_or(STATUS_INTERVAL))
            {
                Ok(Some((index, event))) => self.strategy.handle(index, event, notify),
                Ok(None) => return Err(BoardError::Cancelled),
                Err(_) => {}
            }
        }
    }

    /// Waits until the hosts that it has asked have freed whatever it held.
    fn leave(&mut self, notify: &dyn Fn(BoardNotice)) {
        self.send_to_all(|| ToHost::Finish(UseOutcome::Unknown));
        while (self.strategy.sessions.iter()).any(|it| it.is_up() && it.has_asked()) {
            match self.events.recv() {
                Ok(Some((index, event))) => self.strategy.handle(index, event, notify),
                Ok(None) => {}
                Err(_) => return,
            }
        }
    }

    fn send_to_all(&self, message: impl Fn() -> ToHost) {
        for session in &self.strategy.sessions {
            session.send(message());
        }
    }
}

fn has_passed(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() >= moment)
}
