//! One request's way through the queue.
//!
//! There is no server. Whoever wakes holds a round: it locks what is free, works out everyone's
//! turn, keeps its own share if that is complete, and wakes the others whose turn it is. Only the
//! first in line for a lock watches it, and each of the rest watches the one before.

use super::folder::{LockFolder, Locked};
use super::holder::Asker;
use super::queue::{Ticket, Waiter};
use super::seat::{Lock, Probe, Seat};
use super::turns::{Turn, take_turns};
use super::watch::{Watchers, drain};
use graph_process::Cancel;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::Duration;

/// A request that is in the queue, or is about to join it.
pub(crate) struct Claim<'a> {
    folder: &'a LockFolder,
    /// The caller keeps what it wants up to date. Its number is given in the first round.
    pub(crate) ticket: Ticket,
    bell: Option<File>,
    watchers: Watchers,
    /// The bells of those directly before it.
    ahead: Vec<File>,
}

impl<'a> Claim<'a> {
    pub(crate) fn new(folder: &'a LockFolder, asker: &Asker) -> io::Result<Self> {
        Ok(Self {
            folder,
            ticket: Ticket {
                asker: asker.clone(),
                since: crate::now(),
                ..Ticket::default()
            },
            bell: None,
            watchers: Watchers::new()?,
            ahead: Vec::new(),
        })
    }

    /// Takes a seat for every want and leaves the queue, or takes none and stays in it.
    pub(crate) fn round(&mut self, _pause: &Locked) -> io::Result<Option<Vec<Seat>>> {
        let mut in_hand = self.watchers.collect()?;
        in_hand.retain(|(_, locked)| !locked.is_void());
        let mut waiters = self.enter()?;
        let number = self.ticket.number;
        let me = waiters.iter().position(|it| it.ticket.number == number);
        let me = me.ok_or_else(|| io::Error::other("the queue was changed from outside"))?;
        let mut probes = self.probe(&waiters, &mut in_hand)?;
        let free = (probes.iter()).map(|(key, probe)| (key.clone(), probe.free.len() as u32));
        let turns = waiters.iter().map(|Waiter { ticket, .. }| Turn {
            number: ticket.number,
            wants: &ticket.wants,
        });
        let mut grants = take_turns(&turns.collect::<Vec<_>>(), free.collect());
        let granted = grants[me].take();
        let winners = waiters.iter().zip(&grants).filter(|it| it.1.is_some());
        winners.for_each(|(waiter, _)| waiter.wake());

        let Some(keys) = granted else {
            waiters.truncate(me);
            return self.keep_watch(&waiters, probes).map(|()| None);
        };
        waiters.remove(me);
        self.leave();
        // Threads that still wait for other locks must not keep them.
        self.watchers = Watchers::new()?;
        // The first in line for each must now watch it.
        let firsts = keys
            .iter()
            .filter_map(|key| waiters.iter().find(|it| competes(it, key)));
        firsts.for_each(Waiter::wake);
        let seats = keys.iter().map(|key| probes.get_mut(key)?.free.pop());
        Ok(seats.collect())
    }

    /// Returns when another round may end differently, and at the latest after `limit`.
    pub(crate) fn sleep(&self, limit: Duration, cancel: &Cancel) -> io::Result<()> {
        let mut events = vec![
            PollFd::new(cancel, PollFlags::IN),
            PollFd::new(&self.watchers, PollFlags::IN),
        ];
        events.extend(self.bell.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        events.extend(self.ahead.iter().map(|it| PollFd::new(it, PollFlags::ERR)));
        match poll(&mut events, Timespec::try_from(limit).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// The queue, with this request in it as it now stands. One that returns keeps its place.
    fn enter(&mut self) -> io::Result<Vec<Waiter>> {
        self.bell.iter().for_each(drain);
        let waiters = self.folder.waiters()?;
        if self.ticket.number == 0 {
            self.ticket.number = self.folder.next_number(&waiters)?;
        }
        let mut tickets = waiters.iter().map(|waiter| &waiter.ticket);
        match tickets.find(|it| it.number == self.ticket.number) {
            Some(posted) if posted.asks_as(&self.ticket) => return Ok(waiters),
            Some(_) => {}
            None => self.bell = Some(self.folder.join_queue(self.ticket.number)?),
        }
        self.folder.post(&self.ticket)?;
        self.folder.waiters()
    }

    fn probe(
        &self,
        waiters: &[Waiter],
        in_hand: &mut Vec<(Lock, Locked)>,
    ) -> io::Result<BTreeMap<String, Probe>> {
        let wanted = waiters.iter().map(|it| it.ticket.wants.len()).sum();
        // Where checkouts disagree on a number of slots, each goes by its own.
        let tickets = waiters.iter().map(|it| &it.ticket).chain([&self.ticket]);
        let slots: BTreeMap<_, _> = tickets.flat_map(|ticket| &ticket.slots).collect();
        let probes = slots.into_iter().map(|(key, &slots)| {
            match self.folder.probe(key, slots, wanted, in_hand) {
                // The one who asked for it will report it.
                Err(_) if !self.ticket.slots.contains_key(key) => Ok(Probe::default()),
                probe => probe,
            }
            .map(|probe| (key.clone(), probe))
        });
        probes.collect()
    }

    fn keep_watch(&mut self, before: &[Waiter], probes: BTreeMap<String, Probe>) -> io::Result<()> {
        let mut ahead = BTreeMap::new();
        for (key, probe) in probes {
            if !self.ticket.slots.contains_key(&key) {
                continue;
            }
            match before.iter().rfind(|waiter| competes(waiter, &key)) {
                Some(waiter) => drop(ahead.insert(waiter.ticket.number, &waiter.bell)),
                None => (probe.busy.into_iter())
                    .try_for_each(|lock| self.watchers.watch(self.folder, lock))?,
            }
        }
        let bells = ahead.into_values().map(File::try_clone);
        self.ahead = bells.collect::<io::Result<_>>()?;
        Ok(())
    }

    fn leave(&mut self) {
        if self.bell.is_some() {
            self.folder.leave_queue(self.ticket.number);
        }
        self.bell = None;
        self.ahead.clear();
    }
}

fn competes(waiter: &Waiter, key: &str) -> bool {
    waiter.ticket.slots.contains_key(key)
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
