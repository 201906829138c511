//! Learns from the kernel when a lock is freed, whoever held it.

use super::folder::{FileLock, LockFolder};
use super::slot::LockName;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};

/// A thread for each lock, blocked in `flock`. Readable when one of them has its lock.
///
/// A thread hands the lock over still taken: letting go first would lose it to any `flock`
/// command that is waiting too. One that outlives this lets go at once.
pub(crate) struct Watchers {
    watched: BTreeSet<LockName>,
    sender: Sender<(LockName, io::Result<FileLock>)>,
    receiver: Receiver<(LockName, io::Result<FileLock>)>,
    notifier: UnixStream,
    notified: UnixStream,
}

impl Watchers {
    pub(crate) fn new() -> io::Result<Self> {
        let (sender, receiver) = channel();
        let (notifier, notified) = UnixStream::pair()?;
        notified.set_nonblocking(true)?;
        Ok(Self {
            watched: BTreeSet::new(),
            sender,
            receiver,
            notifier,
            notified,
        })
    }

    pub(crate) fn watch(&mut self, folder: &LockFolder, lock: LockName) -> io::Result<()> {
        if !self.watched.insert(lock.clone()) {
            return Ok(());
        }
        let file = folder.lock_file(&lock)?;
        let (sender, mut notifier) = (self.sender.clone(), self.notifier.try_clone()?);
        let wait = move || {
            let taken = match lock.shared {
                true => file.lock_shared(),
                false => file.lock(),
            };
            if sender.send((lock, taken.map(|()| FileLock(file)))).is_ok() {
                let _ = notifier.write(&[0]);
            }
        };
        std::thread::Builder::new().spawn(wait).map(drop)
    }

    /// The locks that have been taken since the last call.
    pub(crate) fn collect(&mut self) -> io::Result<Vec<(LockName, FileLock)>> {
        drain(&self.notified);
        let taken = self.receiver.try_iter().map(|(lock, taken)| {
            self.watched.remove(&lock);
            Ok((lock, taken?))
        });
        taken.collect()
    }
}

/// Empties a pipe that does not block.
pub(crate) fn drain(mut pipe: impl io::Read) {
    while pipe.read(&mut [0; 256]).is_ok_and(|length| length > 0) {}
}

impl AsFd for Watchers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notified.as_fd()
    }
}
