//! A file keeps its stamp when a folder above it is moved, and a symlink takes the folder's place.
//! So whatever rests on files' stamps also rests on those folders staying folders.

use graph_action::layout::ancestors;
use graph_cache::{Root, Stamp};
use std::collections::BTreeSet;

/// The folders above these paths that are no symlinks now.
pub(crate) fn real_folders_above<'p>(
    root: &Root,
    paths: impl IntoIterator<Item = &'p str>,
) -> BTreeSet<&'p str> {
    let mut folders = BTreeSet::new();
    for path in paths {
        _ = ancestors(path).all(|folder| folders.insert(folder));
    }
    folders.retain(|it| !it.is_empty() && Stamp::ANY_FOLDER.holds(root.stamp(*it)));
    folders
}
