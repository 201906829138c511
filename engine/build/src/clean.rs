//! `graph clean`.

use crate::checkout::state;
use crate::locks::{self, Locks};
use crate::{BuildError, Cancel, Sink, claims};
use graph_action::ErrorContext;
use graph_cache::Root;
use graph_plan::layout::{OUT, STATE};
use graph_process::{remove_output, remove_tree};
use std::{fs, io};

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
            if path != state(root, locks::FILE) {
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
