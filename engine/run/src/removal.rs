//! Removing things without ever following a symlink.

use graph_process::remove_tree;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

/// [`remove_tree`], for an output, whose folder an action may have left read-only.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match remove_tree(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(path.parent().ok_or(error)?, Permissions::from_mode(0o755))?;
            remove_tree(path)
        }
        removed => removed,
    }
}

/// Removes the file or symlink, if there is one, that keeps `folder` from being a real folder
/// beneath `base`. Whatever is then removed or made in it stays beneath `base`.
pub(crate) fn clear_way(base: &Path, folder: &str) -> io::Result<()> {
    let mut path = base.to_owned();
    for name in folder.split_terminator('/') {
        path.push(name);
        if !fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir()) {
            // Another thread may be clearing the same way.
            return fs::remove_file(&path).or_else(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::IsADirectory => Ok(()),
                _ => Err(error),
            });
        }
    }
    Ok(())
}
