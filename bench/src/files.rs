//! Copies, lists and removes checkouts.

use crate::timing;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// As in a real checkout, every file is new. They get one time, so that make does not generate
/// again a file that happened to be copied before its source.
pub(crate) fn check_out(from: &Path, to: &Path, logs: &Path) -> io::Result<()> {
    timing::run(
        Command::new("cp")
            .args(["-a", "--"])
            .arg(from.join("."))
            .arg(to),
        logs,
    )?;
    let now = SystemTime::now();
    list(to)?
        .into_iter()
        .try_for_each(|path| File::open(path)?.set_modified(now))
}

/// The regular files, without those in folders that hold `graph`'s and git's own state.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if kind.is_file() {
            files.push(entry.path());
        } else if kind.is_dir() && entry.file_name() != ".graph" && entry.file_name() != ".git" {
            files.extend(list(&entry.path())?);
        }
    }
    Ok(files)
}

pub(crate) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Refuses a file whose edit in a copy of `folder` would fail, or land outside the copy.
pub(crate) fn require_inside(folder: &Path, file: &Path, option: &str) -> io::Result<()> {
    let is_inside = file
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if is_inside && folder.join(file).is_file() {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{option} needs a file's path inside {}, and {} is none",
        folder.display(),
        file.display()
    )))
}
