//! The state that `graph` keeps in a checkout.

use crate::locks::Locks;
use crate::{BuildError, Cancel, Sink};
use graph_action::{ActionError, Context, Location};
use graph_cache::store::Store;
use graph_cache::{BuildDatabase, Digest, Root};
use graph_plan::layout::{OUT, STATE};
use graph_process::{remove_output, remove_tree};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

/// Where `graph-out` is a symlink, others may keep files in its folder too. This one has an empty
/// file for each name in there that a build has made.
const MADE: &str = "made";
/// In that folder: the checkout is from a version that did not keep such a list.
const UNLISTED: &str = ".unlisted";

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
    if out.is_symlink() && fs::read_dir(&out)?.next().is_some() && !root.join(STATE).exists() {
        let cure = "is a symlink to a folder with other files in it: link it to an empty one";
        return Err(io::Error::other(format!("`{OUT}` {cure}")));
    }
    fs::create_dir_all(state(root, MADE))?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state(root, "private"))?;
    fs::write(out.join(".gitignore"), "*\n")
}

/// Makes a name directly in `graph-out` one that builds may empty, unless someone else has it.
pub(crate) fn claim(root: &Root, name: &str) -> io::Result<()> {
    let made = state(root, MADE);
    if !root.join(OUT).is_symlink() || made.join(name).exists() {
        return Ok(());
    } else if fs::create_dir(&made).is_ok() {
        File::create(made.join(UNLISTED))?;
    }
    if root.join(OUT).join(name).symlink_metadata().is_ok() && !made.join(UNLISTED).exists() {
        return Err(io::Error::other(
            "no build has made it: move it out of the folder that `graph-out` links to",
        ));
    }
    File::create(made.join(name)).map(drop)
}

/// Removes this checkout's outputs and state. The cache stays.
pub fn clean(root: &Root, sink: Sink<'_>) -> Result<(), BuildError> {
    let cancel = Cancel::new();
    let locks = Locks::open(root, sink, &cancel)?;
    locks.exclude_all()?;
    let (out, made) = (root.join(OUT), state(root, MADE));
    let remove = || {
        let names = if out.is_symlink() {
            fs::read_dir(&made)
        } else {
            fs::read_dir(&out)
        };
        for entry in names.into_iter().flatten() {
            let path = out.join(entry?.file_name());
            // The locks go last.
            if path != root.join(STATE) {
                remove_output(&path)?;
            }
        }
        remove_tree(&out.join(".gitignore"))?;
        for entry in fs::read_dir(root.join(STATE))? {
            let path = entry?.path();
            if path != state(root, crate::locks::FILE) {
                remove_output(&path)?;
            }
        }
        remove_tree(&root.join(STATE))
    };
    remove().cannot(format_args!("remove `{OUT}`"))?;
    _ = fs::remove_dir(out);
    Ok(())
}
