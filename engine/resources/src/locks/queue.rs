//! The host's queue. A waiter has a ticket that says what it wants, and a named pipe, its bell.
//!
//! A byte in the pipe wakes the waiter, and a pipe that nobody reads shows that it has died.

use super::folder::{self, LockFolder};
use super::holder::Asker;
use super::seat::resource_of;
use rustix::fs::{FileType, OFlags};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

/// One waiter's request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub asker: Asker,
    /// In Unix seconds.
    pub since: f64,
    pub(crate) number: u64,
    /// It runs inside a hold, which those in the queue may be waiting for: it must go before them.
    pub(crate) inside_hold: bool,
    /// For each need, the keys that would do, best first.
    pub(crate) wants: Vec<Vec<String>>,
    /// Of each key.
    pub(crate) slots: BTreeMap<String, u32>,
}

/// A ticket whose waiter is alive.
pub(crate) struct Waiter {
    pub(crate) ticket: Ticket,
    /// Reports an error to `poll` once the waiter has left.
    pub(crate) bell: File,
}

impl Ticket {
    /// Whether this resource would serve one of its needs.
    pub fn wants(&self, resource: &str) -> bool {
        self.slots.keys().any(|key| resource_of(key) == resource)
    }

    pub(crate) fn asks_as(&self, other: &Self) -> bool {
        (self.inside_hold, &self.wants) == (other.inside_hold, &other.wants)
    }
}

impl Waiter {
    pub(crate) fn wake(&self) {
        // A full pipe has been rung already, and a broken one has nobody to wake.
        let _ = (&self.bell).write(&[0]);
    }
}

impl LockFolder {
    /// The requests that are waiting, in the order of their turns.
    pub fn queue(&self) -> io::Result<Vec<Ticket>> {
        let _pause = self.pause()?;
        Ok(self.waiters()?.into_iter().map(|it| it.ticket).collect())
    }

    pub(crate) fn wake_everyone(&self) -> io::Result<()> {
        let _pause = self.pause()?;
        self.waiters()?.iter().for_each(Waiter::wake);
        Ok(())
    }

    /// Clears away the dead on its way. Needs a pause, as do the functions below.
    pub(crate) fn waiters(&self) -> io::Result<Vec<Waiter>> {
        let mut waiters = Vec::new();
        let stems = self.state.stems(".bell")?;
        for number in stems.iter().filter_map(|stem| stem.parse().ok()) {
            let pipe = (self.state).open_as(&bell(number), FileType::Fifo, OFlags::WRONLY);
            match (pipe, self.state.read(&ticket(number))) {
                (Ok(bell), Some(ticket)) => waiters.push(Waiter { ticket, bell }),
                _ => self.leave_queue(number),
            }
        }
        waiters.sort_by_key(|it| (!it.ticket.inside_hold, it.ticket.number));
        Ok(waiters)
    }

    /// The number of the next arrival.
    pub(crate) fn next_number(&self, waiters: &[Waiter]) -> io::Result<u64> {
        let file = self.state.open_or_create("arrivals", OFlags::RDWR)?;
        // A count that is damaged, or too large to be true, starts again behind the last waiter.
        let count = folder::parse(&file).filter(|&count: &u64| count < u64::MAX / 2);
        let numbers = waiters.iter().map(|it| it.ticket.number).chain(count);
        let number = numbers.max().unwrap_or(0).wrapping_add(1);
        file.write_all_at(format!("{number:20}").as_bytes(), 0)?;
        file.set_len(20)?;
        Ok(number)
    }

    /// Returns the end of the bell that the waiter listens to.
    pub(crate) fn join_queue(&self, number: u64) -> io::Result<File> {
        self.state.create_pipe(&bell(number))
    }

    pub(crate) fn post(&self, new: &Ticket) -> io::Result<()> {
        self.state.write(&ticket(new.number), new).map(drop)
    }

    pub(crate) fn leave_queue(&self, number: u64) {
        self.state.remove(&ticket(number));
        self.state.remove(&bell(number));
    }
}

fn ticket(number: u64) -> String {
    format!("{number}.ticket")
}

fn bell(number: u64) -> String {
    format!("{number}.bell")
}
