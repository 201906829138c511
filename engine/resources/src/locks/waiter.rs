//! One request's way through the queue.
//!
//! There is no server. Whoever wakes makes an attempt: it locks what is free, works out the turns
//! of those at the front, keeps its own share if that is complete, and wakes the others whose turn
//! it is. Only the first in line for a lock watches it, and each of the rest watches the one before.

use super::folder::{FileLock, LockFolder};
use super::held::HeldSlots;
use super::marker::Marker;
use super::queue::{BoardQueue, LiveTicket, QueueEntry, Ticket, remove_files};
use super::slot::{LockedSlot, Probe, key_of};
use super::turns::{QueuedRequest, take_turns};
use super::watch::{Watchers, drain};
use crate::history::now;
use crate::user::Requester;
use graph_process::Cancel;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::Duration;

/// Events hand boards over. The first of each group also looks this often, in case a waiter died
/// between being woken and taking its turn, or the queue's files were deleted.
const FRONT_INTERVAL: Duration = Duration::from_secs(2);
/// For a slot that has no lock to wait on.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A request that is in the queue, or is about to join it.
pub(crate) struct BoardWaiter<'a> {
    folder: &'a LockFolder,
    /// The caller keeps what it wants up to date. Its number is given in the first attempt.
    pub(crate) ticket: Ticket,
    /// How many that want the same boards were before it, at the last attempt.
    pub(crate) ahead: usize,
    pipe: Option<File>,
    watchers: Watchers,
    /// The pipes of those directly before it.
    predecessors: Vec<File>,
    longest_sleep: Duration,
}

/// The first ticket of each group.
type Groups = BTreeMap<u64, Ticket>;
type Probes = BTreeMap<String, Probe>;

impl<'a> BoardWaiter<'a> {
    pub(crate) fn new(folder: &'a LockFolder, asker: &Requester) -> io::Result<Self> {
        Ok(Self {
            folder,
            ticket: Ticket {
                asker: asker.clone(),
                since: now(),
                ..Ticket::default()
            },
            ahead: 0,
            pipe: None,
            watchers: Watchers::new()?,
            predecessors: Vec::new(),
            longest_sleep: POLL_INTERVAL,
        })
    }

    /// Takes a slot for every need and leaves the queue, or takes none and stays in it.
    /// A request that comes back keeps its place.
    pub(crate) fn attempt(&mut self, state: &FileLock) -> io::Result<Option<HeldSlots>> {
        self.longest_sleep = POLL_INTERVAL;
        self.pipe.iter().for_each(drain);
        let mut queue = BoardQueue::read(self.folder, state)?;
        if self.ticket.number == 0 {
            self.ticket.number = queue.next_number();
        }
        queue.put(&self.ticket, &mut self.pipe)?;
        let (groups, marker) = (groups(&mut queue), Marker::open(self.folder)?);
        let mut probes = self.probe(&queue, &groups, &marker)?;
        let mut front = front(&mut queue, &groups, &probes);
        let Some(slots) = self.take_turn(&mut front, &mut probes) else {
            self.watch(&mut queue, &groups, probes)?;
            return queue.save().map(|()| None);
        };
        for slot in &slots {
            if !marker.set(key_of(&slot.name), slot.number)? {
                return queue.save().map(|()| None);
            }
        }
        queue.remove(self.ticket.number);
        queue.save()?;
        // Threads that still wait for other locks must not keep them.
        (self.pipe, self.predecessors, self.watchers) = (None, Vec::new(), Watchers::new()?);
        // The first in line for each must now watch it.
        for key in slots.iter().map(|slot| key_of(&slot.name)) {
            let first = front.iter().find(|it| it.ticket.slots.contains_key(key));
            first.into_iter().for_each(LiveTicket::wake);
        }
        HeldSlots::new(self.folder, marker, slots, &self.ticket.asker).map(Some)
    }

    /// Returns when another attempt may end differently, and at the latest after `limit`.
    pub(crate) fn sleep(&self, limit: Duration, cancel: &Cancel) -> io::Result<()> {
        let mut events = vec![
            PollFd::new(cancel, PollFlags::IN),
            PollFd::new(&self.watchers, PollFlags::IN),
        ];
        events.extend(self.pipe.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        events.extend((self.predecessors.iter()).map(|it| PollFd::new(it, PollFlags::ERR)));
        let limit = Timespec::try_from(limit.min(self.longest_sleep)).ok();
        match poll(&mut events, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Locks whatever is free of all that anyone waits for.
    fn probe(
        &mut self,
        queue: &BoardQueue,
        groups: &Groups,
        marker: &Marker,
    ) -> io::Result<Probes> {
        let mut in_hand = self.watchers.collect()?;
        in_hand.retain(|lock| self.folder.is_in_place(lock));
        let most_needs = groups.values().map(|it| it.wants.len()).max();
        let wanted = queue.entries.len() * most_needs.unwrap_or(0);
        // Where checkouts disagree on a number of slots, each goes by its own.
        let tickets = groups.values().chain([&self.ticket]);
        let slots: BTreeMap<_, _> = tickets.flat_map(|ticket| &ticket.slots).collect();
        let probes = slots.into_iter().map(|(key, &slots)| {
            match (self.folder).probe(marker, (key, slots), wanted, &mut in_hand) {
                // The one who asked for it will report it.
                Err(_) if !self.ticket.slots.contains_key(key) => Ok(Probe::default()),
                probe => probe,
            }
            .map(|probe| (key.clone(), probe))
        });
        probes.collect()
    }

    /// Wakes the others whose turn it is. If it is this one's turn, takes it out of `front`.
    fn take_turn(
        &self,
        front: &mut Vec<LiveTicket>,
        probes: &mut Probes,
    ) -> Option<Vec<LockedSlot>> {
        let free = (probes.iter()).map(|(key, probe)| (key.clone(), probe.free.len() as u32));
        let turns = front.iter().map(|LiveTicket { ticket, .. }| QueuedRequest {
            number: ticket.number,
            wants: &ticket.wants,
        });
        let mut grants = take_turns(&turns.collect::<Vec<_>>(), free.collect());
        let me = (front.iter()).position(|it| it.ticket.number == self.ticket.number);
        let keys = me.and_then(|me| grants[me].take());
        let winners = front.iter().zip(&grants).filter(|it| it.1.is_some());
        winners.for_each(|(winner, _)| winner.wake());
        let keys = keys?;
        front.remove(me?);
        (keys.iter().map(|key| probes.get_mut(key)?.free.pop())).collect()
    }

    /// Sets up the events that [`Self::sleep`] waits for.
    fn watch(
        &mut self,
        queue: &mut BoardQueue,
        groups: &Groups,
        mut probes: Probes,
    ) -> io::Result<()> {
        let me = self.ticket.entry();
        let wants = |entry: &QueueEntry, key: &String| {
            (groups.get(&entry.group)).is_some_and(|first| first.slots.contains_key(key))
        };
        let mut earlier = queue.entries.clone();
        earlier.truncate(earlier.iter().position(|it| *it == me).unwrap_or(0));
        let (mut predecessors, mut must_poll) = (BTreeMap::new(), false);
        for key in self.ticket.slots.keys() {
            let mut rivals = earlier.iter().rev().filter(|entry| wants(entry, key));
            if let Some(last) = rivals.find_map(|&entry| queue.open(entry)) {
                predecessors.insert(last.ticket.number, last.pipe);
            } else if let Some(probe) = probes.remove(key) {
                must_poll |= probe.must_poll;
                (probe.busy.into_iter()).try_for_each(|it| self.watchers.watch(self.folder, it))?;
            }
        }
        self.predecessors = predecessors.into_values().collect();
        let competes = |first: &Ticket| {
            first
                .slots
                .keys()
                .any(|it| self.ticket.slots.contains_key(it))
        };
        let rivals: Vec<_> = (groups.iter().filter(|it| competes(it.1)).map(|it| *it.0)).collect();
        let earlier = queue.entries.iter().take_while(|entry| **entry != me);
        self.ahead = earlier.filter(|it| rivals.contains(&it.group)).count();
        self.longest_sleep = match groups.get(&me.group) {
            _ if must_poll => POLL_INTERVAL,
            Some(first) if first.number != me.number => Duration::MAX,
            _ => FRONT_INTERVAL,
        };
        Ok(())
    }
}

fn groups(queue: &mut BoardQueue) -> Groups {
    let mut groups = Groups::new();
    for entry in queue.entries.clone() {
        if !groups.contains_key(&entry.group) {
            groups.extend(queue.open(entry).map(|live| (entry.group, live.ticket)));
        }
    }
    groups
}

/// The waiters that matter to the turns: of each group, one more than there are free slots for.
fn front(queue: &mut BoardQueue, groups: &Groups, probes: &Probes) -> Vec<LiveTicket> {
    let free = |key: &String| probes.get(key).map_or(0, |probe| probe.free.len());
    let mut room: BTreeMap<u64, usize> = (groups.iter())
        .map(|(&group, first)| (group, 1 + first.slots.keys().map(free).sum::<usize>()))
        .collect();
    let mut front = Vec::new();
    for entry in queue.entries.clone() {
        if let Some(left) = room.get_mut(&entry.group)
            && let Some(live) = queue.open(entry)
        {
            front.push(live);
            *left -= 1;
            room.retain(|_, left| *left > 0);
        }
        if room.is_empty() {
            break;
        }
    }
    front
}

impl Drop for BoardWaiter<'_> {
    fn drop(&mut self) {
        if self.pipe.is_some() {
            remove_files(&self.folder.waiting, self.ticket.number);
        }
    }
}
