//! What a client knows of one host while it asks for boards.

use super::link::HostLink;
use super::wire::{Ask, BoardsReady, ToHost, Want};
use crate::matching::Units;
use crate::request::{BoardRequest, Wait};
use crate::status::BoardStatus;

pub(super) struct HostSession {
    /// The names of the boards that the request could use there.
    pub boards: Vec<String>,
    /// The cause, if the host cannot be used.
    pub link: Result<HostLink, String>,
    /// Hosts are taken in the order of this. `None` until the first status.
    pub identity: Option<String>,
    pub statuses: Vec<BoardStatus>,
    pub asked: Option<PendingAsk>,
    asks: u32,
}

/// The request that stands at a host.
pub(super) struct PendingAsk {
    pub number: u32,
    pub needs: Vec<usize>,
    /// The boards of the host that were in use when it was made.
    pub usable: Units,
    pub wait: Option<Wait>,
    /// A board for each of `needs`.
    pub locked: Option<Vec<String>>,
    is_resetting: bool,
    pub ready: Option<BoardsReady>,
}

impl HostSession {
    pub(super) fn new(boards: Vec<String>, link: Result<HostLink, String>) -> Self {
        let session = Self {
            boards,
            link,
            identity: None,
            statuses: Vec::new(),
            asked: None,
            asks: 0,
        };
        session.send(ToHost::Status);
        session
    }

    pub(super) fn send(&self, message: ToHost) {
        if let Ok(link) = &self.link {
            link.handle.send(message);
        }
    }

    pub(super) fn is_connecting(&self) -> bool {
        self.link.is_ok() && self.identity.is_none()
    }

    pub(super) fn is_up(&self) -> bool {
        self.link.is_ok() && self.identity.is_some()
    }

    pub(super) fn has_asked(&self) -> bool {
        self.asks > 0
    }

    /// The boards that the host has locked for the request.
    pub(super) fn locked(&self) -> Option<&[String]> {
        self.asked.as_ref()?.locked.as_deref()
    }

    /// Whether a request from inside a hold waits for one of those boards.
    pub(super) fn blocks_a_hold(&self) -> bool {
        let locked = self.locked().unwrap_or_default();
        let boards = self.statuses.iter().filter(|it| locked.contains(&it.name));
        boards.flat_map(|it| &it.queue).any(|it| it.inside_hold)
    }

    /// So many slots of each board that is in use.
    pub(super) fn units(&self, slots: impl Fn(&BoardStatus) -> u32) -> Units {
        let usable = self.statuses.iter().filter(|it| it.out_of_use.is_none());
        usable.map(|it| (it.name.clone(), slots(it))).collect()
    }

    /// Makes these the needs that the host is asked for. The same request keeps its place.
    pub(super) fn ask(&mut self, request: &BoardRequest, needs: Vec<usize>, goes_first: bool) {
        if needs.is_empty() {
            return self.withdraw();
        } else if self.asked.as_ref().is_some_and(|it| it.needs == needs) {
            return;
        }
        let want = |&index: &usize| {
            let (need, boards) = (&request.needs[index], request.boards[index].iter());
            Want {
                name: need.name.value.clone(),
                weights: need.weights.or(request.lab.weights(&need.name.value)),
                boards: (boards.filter(|it| self.boards.contains(it)).cloned()).collect(),
            }
        };
        let number = self.asks + 1;
        self.send(ToHost::Ask(Ask {
            number,
            wants: needs.iter().map(want).collect(),
            reserved: request.reserved.clone(),
            goes_first,
        }));
        self.asks = number;
        self.asked = Some(PendingAsk {
            number,
            needs,
            usable: self.units(|board| board.slots),
            wait: None,
            locked: None,
            is_resetting: false,
            ready: None,
        });
    }

    /// Has the locked boards reset, or else leaves the queue.
    pub(super) fn reset(&mut self) {
        match &mut self.asked {
            Some(asked) if asked.locked.is_none() => self.withdraw(),
            Some(asked) if !asked.is_resetting => {
                asked.is_resetting = true;
                self.send(ToHost::Reset);
            }
            _ => {}
        }
    }

    pub(super) fn withdraw(&mut self) {
        if self.asked.take().is_some() {
            self.send(ToHost::Withdraw);
        }
    }

    /// A line for each board that the request cannot have.
    pub(super) fn removed(&self) -> String {
        let why = |board: &String| match &self.link {
            Err(cause) => Some(cause),
            Ok(_) => (self
                .statuses
                .iter()
                .find(|it| it.name == *board)?
                .out_of_use)
                .as_ref(),
        };
        let line = |board| Some(format!("\n  {board}: {}", why(board)?));
        self.boards.iter().filter_map(line).collect()
    }
}
