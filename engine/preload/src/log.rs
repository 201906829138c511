//! The memory that an action's processes share with their tracer.

use crate::FileSet;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize};

/// A longer path stops its process.
pub(crate) const LONGEST_PATH: usize = 500;
/// A process that finds no room stops, which empties the log.
const MOST_ENTRIES: usize = 120;

/// What a program wanted of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathQuestion {
    Look = 1,
    Stat,
    Read,
}

/// What a process may do with a path unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    Nothing = 1,
    /// Find that it is not there.
    Miss,
    Read,
}

/// A thread's use of a path, which is absolute. A symlink at its end is followed.
#[derive(Debug, PartialEq, Eq)]
pub struct LoggedUse<'p> {
    pub thread: i32,
    pub question: PathQuestion,
    /// It was not there. Any other use is logged before it is made.
    pub is_miss: bool,
    /// The program gave only the end of `path`.
    pub was_relative: bool,
    pub path: &'p [u8],
}

/// Zeroes are an empty one.
#[repr(C)]
pub struct AccessLog {
    /// How many entries have been claimed. It may be more than there are.
    claimed: AtomicUsize,
    /// Each is a [`Freedom`], two bytes of length, and its text.
    rules: [AtomicU8; 4088],
    entries: [LogEntry; MOST_ENTRIES],
    /// These may be read where the rules allow only a miss.
    pub files: FileSet,
}

#[repr(C)]
struct LogEntry {
    thread: AtomicI32,
    /// Zero until the rest has been written.
    question: AtomicU8,
    is_miss: AtomicBool,
    was_relative: AtomicBool,
    path: [AtomicU8; LONGEST_PATH + 1],
}

fn store(to: &[AtomicU8], bytes: impl Iterator<Item = u8>) {
    (to.iter().zip(bytes)).for_each(|(place, byte)| place.store(byte, Relaxed));
}

impl AccessLog {
    /// Empties it for a new command. A rule is the start of an absolute path, or else the end of one.
    /// The first that fits a path wins, and without one a process has no freedom.
    pub fn reset<'r>(&self, rules: impl Iterator<Item = (&'r str, Freedom)>) {
        let claimed = self.claimed.swap(0, Relaxed);
        (self.entries.iter().take(claimed)).for_each(|it| it.question.store(0, Relaxed));
        let mut room = &self.rules[..];
        for (text, freedom) in rules {
            // The later ones would be wrong without this one.
            if text.len() + 3 >= room.len() {
                break;
            }
            let head = [freedom as u8]
                .into_iter()
                .chain((text.len() as u16).to_le_bytes());
            store(room, head.chain(text.bytes()));
            room = &room[text.len() + 3..];
        }
        room[0].store(0, Relaxed);
    }

    pub fn freedom(&self, path: &[u8]) -> Freedom {
        let (mut rules, load) = (&self.rules[..], |it: &AtomicU8| it.load(Relaxed));
        while let [freedom, low, high, rest @ ..] = rules
            && let Some((text, rest)) =
                rest.split_at_checked(u16::from_le_bytes([load(low), load(high)]).into())
            && load(freedom) != 0
        {
            let part = match text.first().map(load) {
                Some(b'/') => path.get(..text.len()),
                _ => path.get(path.len().saturating_sub(text.len())..),
            };
            // Paths differ most at their ends.
            if part.is_some_and(|it| text.iter().rev().map(load).eq(it.iter().rev().copied())) {
                return match load(freedom) {
                    2 => Freedom::Miss,
                    3 => Freedom::Read,
                    _ => Freedom::Nothing,
                };
            }
            rules = rest;
        }
        Freedom::Nothing
    }

    /// Returns false if there is no room.
    pub fn add(&self, used: &LoggedUse<'_>) -> bool {
        let claim = || self.entries.get(self.claimed.fetch_add(1, Acquire));
        let Some(entry) = (used.path.len() <= LONGEST_PATH).then(claim).flatten() else {
            return false;
        };
        entry.thread.store(used.thread, Relaxed);
        entry.is_miss.store(used.is_miss, Relaxed);
        entry.was_relative.store(used.was_relative, Relaxed);
        store(&entry.path, used.path.iter().copied().chain([0]));
        entry.question.store(used.question as u8, Release);
        true
    }

    /// Hands over each use that is new. One that is still being written comes next time, and its
    /// program has yet to learn anything from it.
    pub fn take(&self, mut visit: impl FnMut(&LoggedUse<'_>)) {
        const TAKEN: u8 = u8::MAX;
        let (claimed, mut are_all_taken) = (self.claimed.load(Acquire), true);
        let entries = &self.entries[..claimed.min(MOST_ENTRIES)];
        for entry in entries {
            let question = match entry.question.load(Acquire) {
                1 => PathQuestion::Look,
                2 => PathQuestion::Stat,
                3 => PathQuestion::Read,
                other => {
                    are_all_taken &= other == TAKEN;
                    continue;
                }
            };
            let (mut path, mut length) = ([0; LONGEST_PATH], 0);
            let bytes = entry.path.iter().map(|it| it.load(Relaxed));
            for (place, byte) in path.iter_mut().zip(bytes.take_while(|&it| it != 0)) {
                (*place, length) = (byte, length + 1);
            }
            let (thread, path) = (entry.thread.load(Relaxed), &path[..length]);
            visit(&LoggedUse {
                is_miss: entry.is_miss.load(Relaxed),
                was_relative: entry.was_relative.load(Relaxed),
                thread,
                question,
                path,
            });
            entry.question.store(TAKEN, Relaxed);
        }
        if are_all_taken && claimed > 0 {
            let mark = |with| {
                entries
                    .iter()
                    .for_each(|it| it.question.store(with, Relaxed))
            };
            mark(0);
            if (self.claimed.compare_exchange(claimed, 0, Release, Relaxed)).is_err() {
                mark(TAKEN);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::Freedom::{Miss, Nothing, Read};
    use super::*;
    use std::{boxed::Box, format, thread, vec::Vec};

    fn empty() -> Box<AccessLog> {
        // SAFETY: zeroes are an empty log.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[test]
    fn the_first_rule_that_fits_decides() {
        let log = empty();
        let rules = [
            (".lock", Nothing),
            ("/tmp/a/", Read),
            ("/tmp", Nothing),
            ("/", Miss),
        ];
        log.reset(rules.into_iter());
        let paths = ["/tmp/a/b", "/tmp/a/b.lock", "/tmp/ab", "/tm"];
        assert_eq!(
            paths.map(|it| log.freedom(it.as_bytes())),
            [Read, Nothing, Nothing, Miss]
        );
        log.reset([("/a", Miss); 1000].into_iter().chain([("/", Read)]));
        assert_eq!(log.freedom(b"/b"), Nothing);
    }

    #[test]
    fn each_use_that_was_added_is_taken_once() {
        let (log, mut taken) = (&*empty(), Vec::new());
        let mut take = || log.take(|it| taken.push((it.thread, it.path.to_vec())));
        let write = move |thread: i32| {
            let paths = (0..5000).map(|number| format!("/{number}").into_bytes());
            let question = PathQuestion::Read;
            let added = paths.filter(|path| {
                log.add(&LoggedUse {
                    is_miss: false,
                    was_relative: false,
                    thread,
                    question,
                    path,
                })
            });
            Vec::from_iter(added.map(|path| (thread, path)))
        };
        let mut added = thread::scope(|scope| {
            let writers = [1, 2, 3].map(|number| scope.spawn(move || write(number)));
            while writers.iter().any(|it| !it.is_finished()) {
                take();
            }
            writers.map(|it| it.join().unwrap()).concat()
        });
        take();
        added.sort();
        taken.sort();
        assert!(added.len() >= MOST_ENTRIES && added == taken);
    }
}
