//! Names and paths in Cargo's folders.

use std::fs;
use std::path::{Path, PathBuf};

/// Tells a step where the target folder is. Without it, as in a task, a step is plain Cargo.
pub(crate) const FOLDER_VARIABLE: &str = "GRAPH_CARGO_FOLDER";

/// Lets Cargo alone use its unstable settings. `RUSTC_BOOTSTRAP` would also change what compiles.
pub const CHANNEL_VARIABLE: &str = "__CARGO_TEST_CHANNEL_OVERRIDE_DO_NOT_USE_THIS";

/// Whether this is a folder such as `target/debug`.
pub(crate) fn is_profile(folder: &Path) -> bool {
    folder.join(".cargo-lock").exists()
}

/// The names in a folder. Nothing if it cannot be listed.
pub(crate) fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The same, as paths.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
