//! The host's queue on disk.
//!
//! A waiter has a ticket that says what it wants, and a named pipe. A byte in the pipe wakes the
//! waiter, and a pipe that nobody reads shows that it has died. An index lists the waiters, and
//! says which of them ask for the same. So finding whose turn it is reads a few tickets, however
//! long the queue.

use super::folder::{FileLock, LockFolder};
use super::shared_dir::SharedDir;
use super::slot::resource_of;
use crate::history::now;
use crate::user::Requester;
use rustix::fs::{FileType, OFlags};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use xxhash_rust::xxh3::xxh3_64;

/// Pairs of little-endian `u64`: the last number given and the count, then a [`QueueEntry`] each.
const INDEX: &str = "index";
const LONGEST_INDEX: u64 = 16 << 20;

/// One waiter's request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) asker: Requester,
    /// In Unix seconds.
    pub(crate) since: f64,
    /// Counts the host's arrivals.
    pub(crate) number: u64,
    /// It runs inside a hold, which those in the queue may be waiting for: it must go before them.
    pub(crate) inside_hold: bool,
    /// For each need, the keys that would do, best first.
    pub(crate) wants: Vec<Vec<String>>,
    /// Of each key.
    pub(crate) slots: BTreeMap<String, u32>,
}

/// A waiter in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueEntry {
    pub(crate) number: u64,
    /// The same for tickets that ask for the same. Its lowest bit is `inside_hold`.
    pub(crate) group: u64,
}

/// A ticket whose waiter is alive.
pub(crate) struct LiveTicket {
    pub(crate) ticket: Ticket,
    /// Reports an error to `poll` once the waiter has left.
    pub(crate) pipe: File,
}

/// The index, while the state lock is held.
pub(crate) struct BoardQueue<'a> {
    folder: &'a SharedDir,
    index: File,
    last_number: u64,
    /// In the order of their turns. Some may have left.
    pub(crate) entries: Vec<QueueEntry>,
    is_changed: bool,
}

impl Ticket {
    /// Whether this resource would serve one of its needs.
    pub(crate) fn wants(&self, resource: &str) -> bool {
        self.slots.keys().any(|key| resource_of(key) == resource)
    }

    pub(crate) fn entry(&self) -> QueueEntry {
        let wants: Vec<_> = self.wants.iter().map(BTreeSet::from_iter).collect();
        let hash = xxh3_64(format!("{wants:?}{:?}", self.slots).as_bytes());
        QueueEntry {
            number: self.number,
            group: hash << 1 | u64::from(self.inside_hold),
        }
    }
}

impl QueueEntry {
    fn turn(&self) -> (bool, u64) {
        (self.group & 1 == 0, self.number)
    }
}

impl LiveTicket {
    pub(crate) fn wake(&self) {
        // A full pipe has a byte in it already, and a broken one has nobody to wake.
        let _ = (&self.pipe).write(&[0]);
    }
}

impl<'a> BoardQueue<'a> {
    /// A damaged index counts as an empty one, which the waiters fill again.
    pub(crate) fn read(folder: &'a LockFolder, _state: &'a FileLock) -> io::Result<Self> {
        let index = folder.waiting.open_or_create(INDEX, OFlags::RDWR)?;
        let mut bytes = Vec::with_capacity(index.metadata()?.len().min(LONGEST_INDEX) as usize);
        (&index).take(LONGEST_INDEX).read_to_end(&mut bytes)?;
        let pairs = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&it| u128::from_le_bytes(it));
        let mut pairs = pairs.map(|pair| (pair as u64, (pair >> 64) as u64));
        let header = pairs.next().filter(|&(last, _)| last < u64::MAX / 2);
        // Numbers that start from the clock come after all that a deleted index gave.
        let (last_number, count) = header.unwrap_or(((now() * 1e6) as u64, 0));
        let entries = pairs.take(count as usize);
        Ok(Self {
            folder: &folder.waiting,
            index,
            last_number,
            entries: (entries.map(|(number, group)| QueueEntry { number, group })).collect(),
            is_changed: false,
        })
    }

    pub(crate) fn save(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.is_changed) {
            return Ok(());
        }
        let mut bytes = Vec::with_capacity(16 * (self.entries.len() + 1));
        let entries = self.entries.iter().map(|it| (it.number, it.group));
        for (low, high) in [(self.last_number, self.entries.len() as u64)]
            .into_iter()
            .chain(entries)
        {
            bytes.extend_from_slice(&(u128::from(high) << 64 | u128::from(low)).to_le_bytes());
        }
        self.index.write_all_at(&bytes, 0)?;
        self.index.set_len(bytes.len() as u64)
    }

    pub(crate) fn next_number(&mut self) -> u64 {
        (self.last_number, self.is_changed) = (self.last_number + 1, true);
        self.last_number
    }

    /// Puts the ticket in its place, or brings it up to date there.
    pub(crate) fn put(&mut self, ticket: &Ticket, pipe: &mut Option<File>) -> io::Result<()> {
        let (entry, pipe_name) = (ticket.entry(), pipe_file(ticket.number));
        if !(pipe.as_ref()).is_some_and(|pipe| self.folder.has(&pipe_name, pipe)) {
            *pipe = Some(self.folder.create_pipe(&pipe_name)?);
        }
        let written: Option<Ticket> = self.folder.read(&ticket_file(ticket.number));
        if written.is_none_or(|it| it.entry() != entry || it.wants != ticket.wants) {
            self.folder.write(&ticket_file(ticket.number), ticket)?;
        }
        if !self.entries.contains(&entry) {
            self.entries.retain(|it| it.number != entry.number);
            let place = self.entries.partition_point(|it| it.turn() < entry.turn());
            self.entries.insert(place, entry);
            self.is_changed = true;
        }
        Ok(())
    }

    /// The ticket of an entry. One whose waiter has gone is removed.
    pub(crate) fn open(&mut self, entry: QueueEntry) -> Option<LiveTicket> {
        let pipe = (self.folder).open_as(&pipe_file(entry.number), FileType::Fifo, OFlags::WRONLY);
        let ticket = self.folder.read(&ticket_file(entry.number));
        let live = ticket.zip(pipe.ok());
        if live.is_none() {
            self.remove(entry.number);
        }
        live.map(|(ticket, pipe)| LiveTicket { ticket, pipe })
    }

    pub(crate) fn remove(&mut self, number: u64) {
        remove_files(self.folder, number);
        self.entries.retain(|entry| entry.number != number);
        self.is_changed = true;
    }
}

impl LockFolder {
    /// The requests that are waiting, in the order of their turns.
    pub(crate) fn queue(&self) -> io::Result<Vec<Ticket>> {
        self.map_waiters(|live| live.ticket)
    }

    pub(crate) fn wake_everyone(&self) -> io::Result<()> {
        self.map_waiters(|live| live.wake()).map(drop)
    }

    fn map_waiters<T>(&self, each: impl FnMut(LiveTicket) -> T) -> io::Result<Vec<T>> {
        let state = self.lock_state()?;
        let mut queue = BoardQueue::read(self, &state)?;
        let entries = queue.entries.clone().into_iter();
        let results = entries.filter_map(|it| queue.open(it)).map(each).collect();
        queue.save().map(|()| results)
    }
}

/// Needs no state lock. Whoever next opens the entry takes it out of the index.
pub(super) fn remove_files(folder: &SharedDir, number: u64) {
    folder.remove(&ticket_file(number));
    folder.remove(&pipe_file(number));
}

fn ticket_file(number: u64) -> String {
    format!("{number}.ticket")
}

fn pipe_file(number: u64) -> String {
    format!("{number}.pipe")
}
