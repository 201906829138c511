//! Removing things, without ever following a symlink or crossing a mount point.

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::fs::{chmodat, openat, statx, unlinkat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, os::unix::fs::PermissionsExt};

fn mounted(path: &Path) -> io::Error {
    let path = path.display();
    let message = format!("`{path}` is a mount point, so nothing in it was removed: unmount it");
    io::Error::new(ErrorKind::ResourceBusy, message)
}

/// For a folder that things are about to be removed from.
pub fn refuse_mount_point(folder: &Path) -> io::Result<()> {
    match statx(CWD, folder, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()) {
        Ok(found) if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => {
            Err(mounted(folder))
        }
        _ => Ok(()),
    }
}

/// Removes a file, a symlink or a whole folder, if it is there, with any read-only folders in it.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    // Without a trailing slash, which would follow a symlink.
    let path = path.components().as_path();
    remove(CWD, path.as_os_str(), path)
}

/// [`remove_tree`], for an output, whose own folder an action may have left read-only.
pub fn remove_output(path: &Path) -> io::Result<()> {
    match remove_tree(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::set_permissions(
                path.parent().ok_or(error)?,
                PermissionsExt::from_mode(0o755),
            )?;
            remove_tree(path)
        }
        removed => removed,
    }
}

/// Removes the file or symlink, if there is one, that keeps `folder` from being a real folder
/// beneath `base`. Whatever is then removed or made in it stays beneath `base`.
pub fn clear_way(base: &Path, folder: &str) -> io::Result<()> {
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
        refuse_mount_point(&path)?;
    }
    Ok(())
}

/// The kernel refuses to remove a mount point before it asks whether that is empty. So a folder is
/// entered only once removing it has failed for what it holds.
fn remove(parent: BorrowedFd<'_>, name: &OsStr, path: &Path) -> io::Result<()> {
    let remove_folder = || unlinkat(parent, name, AtFlags::REMOVEDIR);
    let mut removed = unlinkat(parent, name, AtFlags::empty());
    if removed == Err(Errno::ISDIR) {
        removed = remove_folder();
    }
    if matches!(removed, Err(Errno::NOTEMPTY | Errno::EXIST)) {
        let emptied = empty(parent, name, path);
        if emptied
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
        {
            chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            empty(parent, name, path)?;
        } else {
            emptied?;
        }
        removed = remove_folder();
    }
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(Errno::BUSY) => Err(mounted(path)),
        Err(errno) => Err(errno.into()),
    }
}

fn empty(parent: BorrowedFd<'_>, name: &OsStr, path: &Path) -> io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut entries = match openat(parent, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        folder => Dir::new(folder?)?,
    };
    while let Some(entry) = entries.read() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            remove(entries.fd()?.as_fd(), name, &path.join(name))?;
        }
    }
    Ok(())
}
