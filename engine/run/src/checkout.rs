//! The state that `graph` keeps in a checkout, and the lock that one build at a time holds on it.

use crate::error::{Context, Halt};
use crate::{Event, RunError, Sink};
use graph_cache::{Digest, Ledger};
use graph_plan::layout::{OUT, STATE};
use graph_process::remove_tree;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

/// Names the root to unconfined actions, where a `graph` would otherwise wait for its own parent.
pub(crate) const BUILDING: &str = "GRAPH_BUILDING";

fn state(name: &str) -> PathBuf {
    Path::new(STATE).join(name)
}

/// Reading needs no lock.
pub fn open_ledger() -> Ledger {
    Ledger::open(&state("ledger"))
}

pub(crate) fn save_ledger(ledger: &Ledger) -> Result<(), Halt> {
    match ledger.save(&state("ledger")) {
        // A task has removed the outputs.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        saved => saved.cannot(format_args!("write to `{STATE}`")),
    }
}

/// Keeps what a command that only reads has planned, if this checkout has been built in and is
/// idle. That only saves time, so a failure is nobody's concern.
pub fn offer_ledger(ledger: &Ledger) {
    if let Ok(lock) = File::open(state("lock"))
        && lock.try_lock().is_ok()
    {
        _ = save_ledger(ledger);
    }
}

pub(crate) fn log_path(key: &Digest) -> PathBuf {
    state("logs").join(key.to_string())
}

/// Held while outputs are read or written.
pub(crate) struct Lock(pub File);

impl Lock {
    pub(crate) fn take(root: &Path, sink: Sink<'_>) -> Result<Self, Halt> {
        let path = state("lock");
        loop {
            let file = File::open(&path)
                .or_else(|_| create_state(&path))
                .cannot(format_args!("create `{STATE}`"))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock)
                    if env::var_os(BUILDING).is_some_and(|outer| root == outer) =>
                {
                    let message = "an action cannot run `graph` in its own checkout: use `deps`, or make it a `task`";
                    return Err(Halt::Surroundings(message.to_owned()));
                }
                Err(_) => {
                    sink(&Event::Blocked("another graph in this checkout"));
                    file.lock().cannot("lock the checkout")?;
                }
            }
            // `graph clean` may have removed the file in the meantime.
            if file.metadata().cannot("lock the checkout")?.nlink() > 0 {
                return Ok(Self(file));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The sweeper has a copy of the descriptor, and may not have ended yet.
        _ = self.0.unlock();
    }
}

fn create_state(lock: &Path) -> io::Result<File> {
    // A link into a scratch area outlives its folder.
    if let Ok(folder) = fs::read_link(OUT) {
        fs::create_dir_all(folder)?;
    }
    // All that is in it would be taken for old outputs, and removed.
    let is_foreign = Path::new(OUT).is_symlink()
        && fs::read_dir(OUT)?.next().is_some()
        && !Path::new(STATE).exists();
    if is_foreign {
        let cure = "is a symlink to a folder with other files in it: link it to an empty one";
        return Err(io::Error::other(format!("`{OUT}` {cure}")));
    }
    fs::create_dir_all(STATE)?;
    fs::write(Path::new(OUT).join(".gitignore"), "*\n")?;
    File::options().create(true).append(true).open(lock)
}

/// Removes this checkout's outputs and state. The cache stays.
pub fn clean(sink: Sink<'_>) -> Result<(), RunError> {
    let _lock = Lock::take(&env::current_dir().cannot("find the current folder")?, sink)?;
    let remove = || {
        // The lock goes last, and through a `graph-out` that is a symlink only the contents go.
        for folder in [OUT, STATE] {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if !state("lock").starts_with(&path) {
                    crate::removal::remove(&path)?;
                }
            }
        }
        remove_tree(Path::new(STATE))
    };
    remove().cannot(format_args!("remove `{OUT}`"))?;
    _ = fs::remove_dir(OUT);
    Ok(())
}
