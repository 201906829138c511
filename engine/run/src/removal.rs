//! Removing things without ever following a symlink.

use graph_process::remove_tree;
use std::io::ErrorKind;
use std::path::Path;
use std::{fs, io};

/// Removes a file, a symlink or a whole folder, if it is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::IsADirectory => remove_tree(path),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            // An action left its folder read-only.
            let writable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
            fs::set_permissions(path.parent().ok_or(error)?, writable)?;
            fs::remove_file(path).or_else(|_| remove_tree(path))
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
