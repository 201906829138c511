//! The state that `graph` keeps in a checkout.

use crate::locks::Locks;
use crate::{BuildError, Cancel, Sink, claims};
use graph_action::{ActionError, ErrorContext, Location};
use graph_cache::store::Store;
use graph_cache::{BuildDatabase, Digest, Root};
use graph_plan::layout::{OUT, STATE};
use graph_process::{remove_output, remove_tree};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::{fs, io};

pub(crate) fn state(root: &Root, name: &str) -> PathBuf {
    root.join(STATE).join(name)
}

pub(crate) fn location(root: &Root) -> Location {
    let (out, text) = (root.join(OUT), |path: &std::path::Path| {
        path.to_string_lossy().into_owned()
    });
    let linked = out.is_symlink().then(|| out.canonicalize().ok()).flatten();
    Location {
        root: text(root.path()),
        linked_out: linked.as_deref().map(text),
    }
}

/// Reading needs no lock.
pub fn open_database(root: &Root) -> BuildDatabase {
    BuildDatabase::open(&state(root, "database"))
}

pub(crate) fn save_database(root: &Root, database: &BuildDatabase) -> Result<(), ActionError> {
    match database.save(&state(root, "database")) {
        // Nothing has been built here, or a task has removed the outputs.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        saved => saved.cannot(format_args!("write to `{STATE}`")),
    }
}

/// Keeps what a command that only reads has planned, if this checkout has been built in. That only
/// saves time, so a failure is nobody's concern.
pub fn offer_database(root: &Root, database: &BuildDatabase) {
    _ = save_database(root, database);
}

/// For the results that may hold a secret.
pub(crate) fn private_store(root: &Root) -> Store {
    Store::open(state(root, "private"))
}

pub(crate) fn log_path(root: &Root, key: &Digest) -> PathBuf {
    state(root, "logs").join(key.to_string())
}

pub(crate) fn create_state(root: &Root) -> io::Result<()> {
    let out = root.join(OUT);
    // A link into a scratch area outlives its folder.
    if let Ok(folder) = fs::read_link(&out) {
        fs::create_dir_all(root.join(folder))?;
    }
    claims::begin(root)?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state(root, "private"))
}

/// Removes this checkout's outputs and state. The cache stays. `declared` gives the folders of the
/// workspace's targets.
pub fn clean(
    root: &Root,
    sink: Sink<'_>,
    declared: impl FnOnce() -> Vec<String>,
) -> Result<(), BuildError> {
    let cancel = Cancel::new();
    let locks = Locks::open(root, sink, &cancel)?;
    locks.exclude_all()?;
    let out = root.join(OUT);
    let remove = || {
        claims::remove_all(root, declared)?;
        // The locks go last.
        for entry in fs::read_dir(root.join(STATE))? {
            let path = entry?.path();
            if path != state(root, crate::locks::FILE) {
                remove_output(&path)?;
            }
        }
        remove_tree(&root.join(STATE))?;
        // With other files in it, this is what shows that the link is no mistake.
        if out.is_symlink() && fs::read_dir(&out)?.next().is_some() {
            fs::create_dir_all(root.join(STATE))?;
        }
        io::Result::Ok(())
    };
    remove().cannot(format_args!("remove `{OUT}`"))?;
    _ = fs::remove_dir(out);
    Ok(())
}
