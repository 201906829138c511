//! The lock folder, and the lock that guards `graph`'s own files in it.

use super::shared_dir::SharedDir;
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The version of every file that only `graph` reads is in the name of their folder.
const STATE: &str = "graph-v1";
const USUAL_PATH: &str = "/tmp/github-runner-locks";
/// Outlasts the reboot that empties [`USUAL_PATH`]. Its files have the version of [`STATE`].
const PERSISTENT_PATH: &str = "/var/tmp/graph-boards-v1";

/// The folder that the runner hooks use, and `graph`'s own inside it.
pub struct LockFolder {
    /// `NAME.lock` and `NAME.holder`.
    pub(crate) shared: SharedDir,
    /// Not sticky, so that anyone can clear up after a crash.
    pub(crate) state: SharedDir,
    /// The waiters' files lie apart, so that listing the holders costs the same in a long queue.
    pub(crate) waiting: SharedDir,
    /// Has copies of the history, if this folder is one that a reboot empties.
    pub(crate) persistent: Option<SharedDir>,
}

/// A `flock`. It is released explicitly, since a child that has yet to execute shares the file.
#[derive(Debug)]
pub(crate) struct FileLock(pub(crate) File);

impl Drop for FileLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl LockFolder {
    /// `$RUNNER_LOCK_DIR`, or the runner hooks' default.
    pub fn default_path() -> PathBuf {
        let named = std::env::var_os("RUNNER_LOCK_DIR").filter(|path| !path.is_empty());
        named.map_or_else(|| USUAL_PATH.into(), PathBuf::from)
    }

    /// Makes what is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let is_usual = path == Path::new(USUAL_PATH);
        Self::open_with(path, is_usual.then_some(Path::new(PERSISTENT_PATH)))
    }

    pub(super) fn open_with(path: &Path, persistent: Option<&Path>) -> io::Result<Self> {
        let own = |path: PathBuf| SharedDir::open(path, 0o777, OFlags::NOFOLLOW);
        Ok(Self {
            shared: SharedDir::open(path.to_owned(), 0o1777, OFlags::empty())?,
            state: own(path.join(STATE))?,
            waiting: own(path.join(STATE).join("queue"))?,
            // A container may have no such place, and boards can be shared without it.
            persistent: persistent.and_then(|path| own(path.into()).ok()),
        })
    }

    /// Keeps other processes out of the queue and the records. Nobody waits while holding it.
    ///
    /// It also makes the folders again if a cleaner has removed them.
    pub(crate) fn lock_state(&self) -> io::Result<FileLock> {
        loop {
            self.shared.reopen_if_replaced()?;
            self.state.reopen_if_replaced()?;
            let file = self.state.open_dir(".")?;
            file.lock()?;
            let lock = FileLock(file);
            if self.shared.has(STATE, &lock.0) {
                return self.waiting.reopen_if_replaced().map(|()| lock);
            }
            // Replaced during the wait. This refuses a symlink, which would never match.
            self.state.reopen()?;
        }
    }
}
