//! Gets a request's boards from several hosts.
//!
//! It first goes for the best boards that look free. If one of them is not, it stands in the queue
//! of every host that could come next, and takes whichever answers first.

use super::hold::{Grant, GrantedHost};
use super::link::{Link, LinkEvent, by_host};
use super::plan::{assign, next_asks};
use super::session::Session;
use super::wire::{Answer, FromHost, Hello, LocalPaths, ToHost};
use crate::choose::{Chooser, names};
use crate::error::Error;
use crate::history::{History, Verdict, now};
use crate::matching::Units;
use crate::request::{Notice, Request, Wait};
use crate::status::BoardStatus;
use graph_process::{Cancel, readable};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How long a slow host can delay the choice, once another has answered.
const SLOW_HOST_TIME: Duration = Duration::from_secs(1);
/// How often a request for several boards looks for a free set, other than the one it waits for.
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Acquisition<'a> {
    request: &'a Request,
    sessions: Vec<Session>,
    /// With the index of the session. `None` cancels.
    events: Receiver<Option<(usize, LinkEvent)>>,
    began: Instant,
    first_answer: Option<Instant>,
    /// The needs that each session serves, while it goes for boards that looked free.
    free_set: Option<Vec<Vec<usize>>>,
    /// There are fresh statuses in which to look for such boards.
    must_look: bool,
    /// When to ask for statuses again. One need is served as soon by the queues alone.
    next_look: Option<Instant>,
    /// Ties must break the same way each time.
    seed: u64,
    /// The holders that the user last heard of.
    told: Option<Vec<String>>,
}

impl<'a> Acquisition<'a> {
    /// Connects to every host at once.
    pub(crate) fn start(
        request: &'a Request,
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
                Some(host) => Link::over_ssh(host, hello, on_event),
                None => Link::local(own_args, hello, on_event),
            };
            Session::new(names(&boards), link)
        });
        let (sessions, cancel) = (sessions.collect(), cancel.clone());
        thread::Builder::new().spawn(move || {
            while readable([cancel.as_fd()], None).is_ok_and(|[is_cancelled]| !is_cancelled) {}
            sender.send(None).ok()
        })?;
        Ok(Self {
            request,
            sessions,
            events,
            began: Instant::now(),
            first_answer: None,
            free_set: None,
            must_look: true,
            next_look: (request.needs.len() > 1).then(|| Instant::now() + LOOK_INTERVAL),
            seed: fastrand::u64(..),
            told: None,
        })
    }

    /// Returns once there is a board for each need, and all are reset.
    pub(crate) fn complete(mut self, notify: &dyn Fn(Notice)) -> Result<Grant, Error> {
        let outcome = self.run(notify);
        if outcome.is_err() {
            self.leave(notify);
        }
        outcome?;
        let mut boards = vec![String::new(); self.request.needs.len()];
        let mut hosts = Vec::new();
        for (index, session) in self.sessions.into_iter().enumerate() {
            if let (Ok(link), Some(asked)) = (session.link, session.asked) {
                for (need, board) in asked
                    .needs
                    .into_iter()
                    .zip(asked.locked.unwrap_or_default())
                {
                    boards[need] = board;
                }
                hosts.extend(asked.ready.map(|ready| GrantedHost { index, link, ready }));
            }
        }
        let boards = boards
            .iter()
            .map(|it| self.request.lab.resource(it).cloned());
        let boards = boards.collect::<Option<_>>();
        Ok(Grant {
            boards: boards.ok_or(io::Error::other(
                "a host gave a board that was not asked for",
            ))?,
            hosts,
            events: self.events,
        })
    }

    fn run(&mut self, notify: &dyn Fn(Notice)) -> Result<(), Error> {
        while !self.advance()? {
            let deadline = self
                .request
                .patience()
                .and_then(|it| self.began.checked_add(it));
            if let Some(wait) = self.wait() {
                if let Some(patience) = self.request.patience().filter(|_| has_passed(deadline)) {
                    return Err(Error::Surroundings(wait.gave_up_after(patience)));
                }
                let holders: Vec<_> = wait.holders.iter().map(|it| it.who.clone()).collect();
                if self.told.replace(holders.clone()) != Some(holders) {
                    notify(Notice::Waiting(wait));
                }
            }
            let alarms = [deadline, self.next_look, self.slow_host_deadline()];
            let alarm = alarms
                .into_iter()
                .filter(|it| !has_passed(*it))
                .flatten()
                .min();
            let pause = alarm.map_or(LOOK_INTERVAL, |it| it - Instant::now().min(it));
            match self.events.recv_timeout(pause) {
                Ok(Some((index, event))) => self.handle(index, event, notify),
                Ok(None) => return Err(Error::Cancelled),
                Err(_) => {}
            }
            if has_passed(self.next_look) {
                self.sessions.iter().for_each(|it| it.send(ToHost::Status));
                self.next_look = Some(Instant::now() + LOOK_INTERVAL);
            }
        }
        Ok(())
    }

    fn handle(&mut self, index: usize, event: LinkEvent, notify: &dyn Fn(Notice)) {
        let session = &mut self.sessions[index];
        match event {
            LinkEvent::Message(FromHost::Status { identity, boards }) => {
                (session.identity, session.statuses) = (Some(identity), boards);
                self.first_answer.get_or_insert_with(Instant::now);
                self.must_look |= self.next_look.is_some();
            }
            LinkEvent::Message(FromHost::Answer(_, Answer::Notice(it @ Notice::Warning(_)))) => {
                notify(it);
            }
            LinkEvent::Message(FromHost::Answer(number, answer)) => {
                let Some(asked) = session.asked.as_mut().filter(|it| it.number == number) else {
                    return;
                };
                match answer {
                    Answer::Notice(Notice::Waiting(wait)) => {
                        (asked.wait, self.free_set) = (Some(wait), None);
                    }
                    Answer::Notice(Notice::Warning(_)) => {}
                    Answer::Locked(boards) => asked.locked = Some(boards),
                    Answer::Ready(ready) => asked.ready = Some(ready),
                    Answer::Refused(cause) => {
                        // If no board went out of use, the same request would fail the same way.
                        let usable = std::mem::take(&mut asked.usable);
                        let is_hopeless = usable == session.units(|board| board.slots);
                        self.drop_request(index, is_hopeless.then_some(cause));
                    }
                }
            }
            LinkEvent::Message(FromHost::Lost(cause)) | LinkEvent::Closed(cause) => {
                if session.link.is_ok() {
                    self.drop_request(index, Some(cause));
                }
            }
            LinkEvent::Message(_) => {}
        }
    }

    /// With a cause, the host is passed over from now on.
    fn drop_request(&mut self, index: usize, cause: Option<String>) {
        if self.sessions[index].has_locked() {
            self.sessions.iter_mut().for_each(Session::withdraw);
            self.must_look = true;
        }
        let session = &mut self.sessions[index];
        (session.asked, self.free_set) = (None, None);
        if let Some(cause) = cause {
            session.link = Err(cause);
        }
    }

    /// Asks for whatever comes next, and says whether all is ready.
    fn advance(&mut self) -> Result<bool, Error> {
        let is_connecting = self.sessions.iter().any(Session::is_connecting);
        if is_connecting && !has_passed(self.slow_host_deadline()) {
            return Ok(false);
        }
        let mut order =
            Vec::from_iter((0..self.sessions.len()).filter(|&it| self.sessions[it].is_up()));
        order.sort_by_key(|&index| &self.sessions[index].identity);
        let mut wants = self.ranked();
        if assign(&wants, &self.units(&order, |board| board.slots)).is_none() {
            self.sessions.iter_mut().for_each(Session::withdraw);
            let removed: String = self.sessions.iter().map(Session::removed).collect();
            let error = Error::Surroundings(self.request.nothing_left(&removed));
            return if is_connecting { Ok(false) } else { Err(error) };
        }
        let locked = |it: &Session| {
            it.asked
                .as_ref()
                .filter(|_| it.has_locked())
                .map(|it| it.needs.clone())
        };
        let served: Vec<_> = self.sessions.iter().filter_map(locked).flatten().collect();
        if served.len() == wants.len() {
            return Ok(self.reset());
        }
        if self.free_set.is_none()
            && std::mem::take(&mut self.must_look)
            && self.look(&wants, &order)
        {
            return self.advance();
        }
        served.iter().for_each(|&need| wants[need] = None);
        let held = order.iter().rposition(|&it| self.sessions[it].has_locked());
        let (earlier, later) = order.split_at(held.map_or(0, |last| last + 1));
        let mut asks = next_asks(&wants, &self.units(later, |board| board.slots));
        if let Some(free_set) = &self.free_set {
            asks = later.iter().map(|&index| free_set[index].clone()).collect();
            let first = asks.iter().position(|needs| !needs.is_empty());
            asks.iter_mut()
                .skip(first.unwrap_or(0) + 1)
                .for_each(Vec::clear);
        }
        if asks.iter().all(Vec::is_empty) {
            // What it holds has left no way to go on.
            self.sessions.iter_mut().for_each(Session::withdraw);
            self.free_set = None;
            return self.advance();
        }
        for &index in earlier {
            if !self.sessions[index].has_locked() {
                self.sessions[index].withdraw();
            }
        }
        for (&index, needs) in later.iter().zip(asks) {
            let is_same_host = |it: &Session| it.identity == self.sessions[index].identity;
            let goes_first = self
                .sessions
                .iter()
                .any(|it| it.has_locked() && is_same_host(it));
            self.sessions[index].ask(self.request, needs, goes_first);
        }
        Ok(false)
    }

    /// Starts again if there is a whole set of free boards.
    fn look(&mut self, wants: &[Option<Vec<String>>], order: &[usize]) -> bool {
        let mut free = self.units(order, BoardStatus::free_slots);
        for (&index, free) in order.iter().zip(&mut free) {
            let own = self.sessions[index].asked.iter().flat_map(|it| &it.locked);
            own.flatten()
                .for_each(|board| *free.entry(board.clone()).or_default() += 1);
        }
        let Some(shares) = assign(wants, &free) else {
            return false;
        };
        let mut free_set = vec![Vec::new(); self.sessions.len()];
        for (&index, needs) in order.iter().zip(shares) {
            free_set[index] = needs;
        }
        self.sessions.iter_mut().for_each(Session::withdraw);
        self.free_set = Some(free_set);
        true
    }

    /// Says whether every host has reset its boards.
    fn reset(&mut self) -> bool {
        for session in &mut self.sessions {
            match &mut session.asked {
                Some(asked) if asked.locked.is_none() => session.withdraw(),
                Some(asked) if !asked.is_resetting => {
                    asked.is_resetting = true;
                    session.send(ToHost::Reset);
                }
                _ => {}
            }
        }
        (self.sessions.iter().flat_map(|it| &it.asked)).all(|asked| asked.ready.is_some())
    }

    /// Waits until the hosts where it held boards have freed them.
    fn leave(&mut self, notify: &dyn Fn(Notice)) {
        for session in &self.sessions {
            session.send(ToHost::Finish(Verdict::Unknown));
        }
        while self.sessions.iter().any(|it| it.is_up() && it.has_asked()) {
            match self.events.recv() {
                Ok(Some((index, event))) => self.handle(index, event, notify),
                Ok(None) => {}
                Err(_) => return,
            }
        }
    }

    /// For each need the boards that are in use, best first across all hosts.
    fn ranked(&self) -> Vec<Option<Vec<String>>> {
        let Request { lab, user, .. } = self.request;
        let statuses = || self.sessions.iter().flat_map(|session| &session.statuses);
        let history =
            History((statuses().map(|it| (it.name.clone(), it.record.clone()))).collect());
        let chooser = Chooser {
            lab,
            user,
            history: &history,
            now: now(),
        };
        let is_inherited = |name: &String| statuses().any(|it| it.is_inherited && it.name == *name);
        let needs = self.request.needs.iter().zip(&self.request.boards);
        let ranked = needs.map(|(need, boards)| {
            let boards: Vec<_> = boards.iter().filter_map(|it| lab.resource(it)).collect();
            let ranked = chooser.rank(need, &boards, &mut fastrand::Rng::with_seed(self.seed));
            let mut boards: Vec<_> = ranked.iter().map(|it| it.0.name.clone()).collect();
            boards.sort_by_key(|name| (!is_inherited(name), self.request.spare.contains(name)));
            Some(boards)
        });
        ranked.collect()
    }

    fn units(&self, sessions: &[usize], slots: impl Fn(&BoardStatus) -> u32) -> Vec<Units> {
        (sessions.iter().map(|&it| self.sessions[it].units(&slots))).collect()
    }

    /// Why it waits, once every host that it has asked says that it must.
    fn wait(&self) -> Option<Wait> {
        let asked = self.sessions.iter().flat_map(|session| &session.asked);
        let waits = asked
            .filter(|it| it.locked.is_none())
            .map(|it| it.wait.as_ref());
        let waits: Vec<&Wait> = waits.collect::<Option<_>>()?;
        Some(Wait {
            names: self.request.names(),
            ahead: waits.iter().map(|wait| wait.ahead).min()?,
            holders: waits.iter().flat_map(|it| it.holders.clone()).collect(),
        })
    }

    fn slow_host_deadline(&self) -> Option<Instant> {
        self.first_answer.map(|first| first + SLOW_HOST_TIME)
    }
}

fn has_passed(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() >= moment)
}
