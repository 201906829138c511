//! What a request asks of each of its hosts, as their answers come in.
//!
//! It first goes for the best boards that look free. If one of them is not, it stands in the queue
//! of every host that could come next, and takes whichever answers first.

use super::link::LinkEvent;
use super::plan::{Wants, assign, next_asks};
use super::session::HostSession;
use super::wire::{AskReply, FromHost};
use crate::choose::Chooser;
use crate::error::BoardError;
use crate::history::{BoardHistory, now};
use crate::matching::Units;
use crate::request::{BoardNotice, BoardRequest, Wait};
use crate::status::BoardStatus;

pub(super) struct Strategy<'a> {
    request: &'a BoardRequest,
    pub(super) sessions: Vec<HostSession>,
    inside_hold: bool,
    /// The needs that each session serves, while it goes for boards that looked free.
    free_set: Option<Vec<Vec<usize>>>,
    /// There are fresh statuses in which to look for such boards.
    must_look: bool,
    /// Ties must break the same way each time.
    seed: u64,
}

impl<'a> Strategy<'a> {
    pub(super) fn new(
        request: &'a BoardRequest,
        sessions: Vec<HostSession>,
        inside_hold: bool,
    ) -> Self {
        Self {
            request,
            sessions,
            inside_hold,
            free_set: None,
            must_look: true,
            seed: fastrand::u64(..),
        }
    }

    pub(super) fn handle(&mut self, index: usize, event: LinkEvent, notify: &dyn Fn(BoardNotice)) {
        let session = &mut self.sessions[index];
        match event {
            LinkEvent::Message(FromHost::Status { identity, boards }) => {
                (session.identity, session.statuses) = (Some(identity), boards);
                // The board that it still waits for may be held by the very hold that wants this one.
                if session.blocks_a_hold() && self.wait().is_some() {
                    self.start_again();
                }
                let boards = &self.request.boards;
                self.must_look |= boards.len() > 1 && boards.iter().any(|it| it.len() > 1);
            }
            LinkEvent::Message(FromHost::Answer(
                _,
                AskReply::Notice(it @ BoardNotice::Warning(_)),
            )) => {
                notify(it);
            }
            LinkEvent::Message(FromHost::Answer(number, reply)) => {
                let Some(asked) = session.asked.as_mut().filter(|it| it.number == number) else {
                    return;
                };
                match reply {
                    AskReply::Notice(BoardNotice::Waiting(wait)) => {
                        (asked.wait, self.free_set) = (Some(wait), None);
                    }
                    AskReply::Notice(BoardNotice::Warning(_)) => {}
                    AskReply::Locked(boards) => asked.locked = Some(boards),
                    AskReply::Ready(ready) => asked.ready = Some(ready),
                    AskReply::Refused(cause) => {
                        // If no board went out of use, the same request would fail the same way.
                        let usable = std::mem::take(&mut asked.usable);
                        let is_hopeless = usable == session.units(|board| board.slots);
                        self.drop_ask(index, is_hopeless.then_some(cause));
                    }
                }
            }
            LinkEvent::Message(FromHost::Lost(cause)) | LinkEvent::Closed(cause)
                if session.link.is_ok() =>
            {
                self.drop_ask(index, Some(cause));
            }
            LinkEvent::Message(_) | LinkEvent::Closed(_) => {}
        }
    }

    /// With a cause, the host is passed over from now on.
    fn drop_ask(&mut self, index: usize, cause: Option<String>) {
        if self.sessions[index].locked().is_some() {
            self.start_again();
            self.must_look = true;
        }
        let session = &mut self.sessions[index];
        (session.asked, self.free_set) = (None, None);
        if let Some(cause) = cause {
            session.link = Err(cause);
        }
    }

    fn start_again(&mut self) {
        self.sessions.iter_mut().for_each(HostSession::withdraw);
        self.free_set = None;
    }

    /// Asks for whatever comes next, and says whether all is ready.
    pub(super) fn advance(&mut self) -> Result<bool, BoardError> {
        let mut order = Vec::from_iter(0..self.sessions.len());
        order.retain(|&index| self.sessions[index].is_up());
        order.sort_by_key(|&index| &self.sessions[index].identity);
        let wants = self.ranked();
        if assign(&wants, &self.units(&order, |board| board.slots)).is_none() {
            self.start_again();
            let removed: String = self.sessions.iter().map(HostSession::removed).collect();
            return match self.sessions.iter().any(HostSession::is_connecting) {
                true => Ok(false),
                false => Err(BoardError::Infrastructure(
                    self.request.nothing_left(&removed),
                )),
            };
        }
        if self.unserved(&wants).iter().all(Option::is_none) {
            self.sessions.iter_mut().for_each(HostSession::reset);
            let mut asks = self.sessions.iter().flat_map(|session| &session.asked);
            return Ok(asks.all(|asked| asked.ready.is_some()));
        }
        if self.free_set.is_none() && std::mem::take(&mut self.must_look) {
            self.look(&wants, &order);
        }
        if !self.ask_next(&wants, &order) {
            // What it holds has left no way to go on.
            self.start_again();
            self.ask_next(&wants, &order);
        }
        Ok(false)
    }

    /// Asks the hosts after the last one that it holds boards of, and says whether any can help.
    fn ask_next(&mut self, wants: &Wants, order: &[usize]) -> bool {
        let is_held = |&index: &usize| self.sessions[index].locked().is_some();
        let (earlier, later) =
            order.split_at(order.iter().rposition(is_held).map_or(0, |it| it + 1));
        let mut asks = vec![Vec::new(); later.len()];
        if let Some(free_set) = &self.free_set {
            let first = later.iter().position(|&it| !free_set[it].is_empty());
            (first.into_iter()).for_each(|first| asks[first] = free_set[later[first]].clone());
        } else {
            asks = next_asks(&self.unserved(wants), &self.units(later, |it| it.slots));
        }
        let can_help = asks.iter().any(|needs| !needs.is_empty());
        for &index in earlier {
            if self.sessions[index].locked().is_none() {
                self.sessions[index].withdraw();
            }
        }
        for (&index, needs) in later.iter().zip(asks) {
            let mut held = self.sessions.iter().filter(|it| it.locked().is_some());
            let is_same_host = held.any(|it| it.identity == self.sessions[index].identity);
            self.sessions[index].ask(self.request, needs, self.inside_hold || is_same_host);
        }
        can_help
    }

    /// Starts again if there is a whole set of free boards.
    fn look(&mut self, wants: &Wants, order: &[usize]) {
        let mut free = self.units(order, BoardStatus::free_slots);
        for (&index, free) in order.iter().zip(&mut free) {
            for board in self.sessions[index].locked().unwrap_or_default() {
                *free.entry(board.clone()).or_default() += 1;
            }
        }
        if let Some(shares) = assign(wants, &free) {
            self.start_again();
            let free_set = self.free_set.insert(vec![Vec::new(); self.sessions.len()]);
            for (&index, needs) in order.iter().zip(shares) {
                free_set[index] = needs;
            }
        }
    }

    /// For each need its boards, best first across all hosts.
    fn ranked(&self) -> Vec<Option<Vec<String>>> {
        let BoardRequest { lab, user, .. } = self.request;
        let statuses = || self.sessions.iter().flat_map(|session| &session.statuses);
        let records = statuses().map(|it| (it.name.clone(), it.record.clone()));
        let chooser = Chooser {
            lab,
            user,
            history: &BoardHistory(records.collect()),
            now: now(),
        };
        let is_inherited = |name: &String| statuses().any(|it| it.is_inherited && it.name == *name);
        let needs = self.request.needs.iter().zip(&self.request.boards);
        let ranked = needs.map(|(need, boards)| {
            let boards: Vec<_> = boards.iter().filter_map(|it| lab.resource(it)).collect();
            let ranked = chooser.rank(need, &boards, &mut fastrand::Rng::with_seed(self.seed));
            let mut boards: Vec<_> = ranked.iter().map(|it| it.0.name.clone()).collect();
            boards.sort_by_key(|name| (!is_inherited(name), self.request.reserved.contains(name)));
            Some(boards)
        });
        ranked.collect()
    }

    /// `wants`, less the needs whose boards are locked.
    fn unserved(&self, wants: &Wants) -> Vec<Option<Vec<String>>> {
        let mut wants = wants.to_vec();
        let asks = self.sessions.iter().flat_map(|session| &session.asked);
        for &need in asks
            .filter(|it| it.locked.is_some())
            .flat_map(|it| &it.needs)
        {
            wants[need] = None;
        }
        wants
    }

    fn units(&self, sessions: &[usize], slots: impl Fn(&BoardStatus) -> u32) -> Vec<Units> {
        (sessions.iter().map(|&it| self.sessions[it].units(&slots))).collect()
    }

    /// Why it waits, once every host that it has asked says that it must.
    pub(super) fn wait(&self) -> Option<Wait> {
        let asks = self.sessions.iter().flat_map(|session| &session.asked);
        let open = asks.filter(|asked| asked.locked.is_none());
        let waits: Vec<&Wait> = open.map(|it| it.wait.as_ref()).collect::<Option<_>>()?;
        Some(Wait {
            names: self.request.names(),
            ahead: waits.iter().map(|wait| wait.ahead).min()?,
            holders: waits.iter().flat_map(|it| it.holders.clone()).collect(),
        })
    }
}
