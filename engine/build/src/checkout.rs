//! The state that `graph` keeps in a checkout.

use graph_action::{ActionError, ErrorContext, Location};
use graph_cache::store::Store;
use graph_cache::{BuildDatabase, Digest, Root};
use graph_plan::layout::{DATABASE, OUT, STATE};
use std::io;
use std::path::PathBuf;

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
    BuildDatabase::open(&root.join(DATABASE))
}

pub(crate) fn save_database(root: &Root, database: &BuildDatabase) -> Result<(), ActionError> {
    match database.save(&root.join(DATABASE)) {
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
