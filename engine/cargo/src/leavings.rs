//! What a build script writes in the target folder but outside its `OUT_DIR`.
//!
//! Each path is listed beside that `OUT_DIR` before it is made, so the list is whole however the
//! script ends.

use graph_process::remove_tree;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

fn list_beside(out: &Path) -> PathBuf {
    out.with_file_name("leavings")
}

pub(crate) fn are_listed(out: &Path) -> bool {
    list_beside(out).exists()
}

pub(crate) fn add(out: &Path, path: &Path, is_new_folder: bool) -> io::Result<()> {
    let end: &[u8] = if is_new_folder { b"/\0" } else { b"\0" };
    let list = File::options()
        .append(true)
        .create(true)
        .open(list_beside(out));
    list?.write_all(&[path.as_os_str().as_bytes(), end].concat())
}

/// Undoes the last run of the script that has this `OUT_DIR`, within `target`.
pub(crate) fn remove(out: &Path, target: &Path) -> io::Result<()> {
    let Ok(list) = fs::read(list_beside(out)) else {
        return Ok(());
    };
    // This also runs outside the sandbox, where a link or a damaged list could lead anywhere.
    let target = target.canonicalize()?;
    let is_within = |path: &Path| {
        let folder = path.parent().and_then(|it| it.canonicalize().ok());
        folder.is_some_and(|it| it.starts_with(&target))
            && matches!(path.components().next_back(), Some(Component::Normal(_)))
    };
    let entries = list.split_inclusive(|&byte| byte == 0).rev();
    for entry in entries.filter_map(|entry| entry.strip_suffix(b"\0")) {
        let path = Path::new(OsStr::from_bytes(entry));
        match (is_within(path), entry.ends_with(b"/")) {
            (false, _) => {}
            // Another script may have put its own files there since.
            (true, true) => _ = fs::remove_dir(path),
            (true, false) => remove_tree(path)?,
        }
    }
    fs::remove_file(list_beside(out))
}
