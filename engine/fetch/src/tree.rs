//! Writes an archive's entries beneath one folder, and nowhere else.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::{CHUNK_BYTES, FetchError};

static ZEROES: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];

/// A folder that started empty, and that nothing else writes to.
///
/// An entry goes only into a folder that was made here, and a folder is never replaced. So no
/// write can pass through a symlink, wherever that points.
pub(crate) struct Tree<'a> {
    top: &'a Path,
    folders: HashSet<PathBuf>,
    bytes: u64,
    most_bytes: u64,
    entries: u64,
    most_entries: u64,
    cancelled: &'a dyn Fn() -> bool,
    chunk: Vec<u8>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(
        top: &'a Path,
        most_bytes: u64,
        most_entries: u64,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let folders = HashSet::from([PathBuf::new()]);
        let chunk = vec![0; CHUNK_BYTES];
        Self {
            top,
            folders,
            bytes: 0,
            most_bytes,
            entries: 0,
            most_entries,
            cancelled,
            chunk,
        }
    }

    pub(crate) fn folder(&mut self, name: &Path) -> Result<(), FetchError> {
        let mut folder = PathBuf::new();
        for part in &inside(name)? {
            folder.push(part);
            if !self.folders.contains(&folder) {
                self.count_entry()?;
                fs::create_dir(self.top.join(&folder)).map_err(blame(&folder))?;
                self.folders.insert(folder.clone());
            }
        }
        Ok(())
    }

    /// Of `mode`, only whether it is executable is kept. Runs of zeroes become holes.
    pub(crate) fn file(
        &mut self,
        name: &Path,
        mode: u32,
        contents: &mut dyn Read,
    ) -> Result<(), FetchError> {
        let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
        let path = self.make_room(name)?;
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path);
        let file = file.map_err(blame(name))?;
        let mut size = 0;
        loop {
            let length = contents
                .read(&mut self.chunk)
                .map_err(FetchError::damaged)?;
            if length == 0 {
                return Ok(file.set_len(size)?);
            }
            self.bytes += length as u64;
            self.check_limits()?;
            if self.chunk[..length] != ZEROES[..length] {
                file.write_all_at(&self.chunk[..length], size)?;
            }
            size += length as u64;
        }
    }

    pub(crate) fn symlink(&mut self, name: &Path, target: &Path) -> Result<(), FetchError> {
        symlink(target, self.make_room(name)?).map_err(blame(name))
    }

    pub(crate) fn hard_link(&mut self, name: &Path, target: &Path) -> Result<(), FetchError> {
        let target = inside(target)?;
        if !target
            .parent()
            .is_some_and(|folder| self.folders.contains(folder))
        {
            return Err(refuse(name, "links to a file that is not in the archive"));
        }
        // tar writes a file that it was given twice as a link to itself.
        if target == inside(name)? {
            return self.count_entry();
        }
        fs::hard_link(self.top.join(target), self.make_room(name)?).map_err(blame(name))
    }

    pub(crate) fn count_entry(&mut self) -> Result<(), FetchError> {
        self.entries += 1;
        self.check_limits()
    }

    /// Makes the folders above `name`, and removes an earlier entry of that name.
    fn make_room(&mut self, name: &Path) -> Result<PathBuf, FetchError> {
        let name = inside(name)?;
        self.count_entry()?;
        if let Some(parent) = name.parent() {
            self.folder(parent)?;
        }
        let path = self.top.join(&name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(blame(&name)(error)),
            _ => Ok(path),
        }
    }

    fn check_limits(&self) -> Result<(), FetchError> {
        let limit = if (self.cancelled)() {
            return Err(FetchError::Cancelled);
        } else if self.bytes > self.most_bytes {
            format!("{} GiB", self.most_bytes >> 30)
        } else if self.entries > self.most_entries {
            format!("{} entries", self.most_entries)
        } else {
            return Ok(());
        };
        Err(FetchError::Archive(format!(
            "it holds more than the limit of {limit}"
        )))
    }
}

/// `name` without `./`, if it stays inside the tree.
fn inside(name: &Path) -> Result<PathBuf, FetchError> {
    let parts = name.components().filter(|&part| part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(part) => Ok(part),
            _ => Err(refuse(name, "is outside the output folder")),
        })
        .collect()
}

pub(crate) fn refuse(name: &Path, reason: &str) -> FetchError {
    FetchError::Archive(format!("the entry {name:?} {reason}"))
}

/// Tells the archive's faults from the disk's.
fn blame(name: &Path) -> impl Fn(io::Error) -> FetchError {
    move |error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::IsADirectory => {
            refuse(name, "is used as a folder, and also as a file or symlink")
        }
        ErrorKind::InvalidFilename | ErrorKind::InvalidInput | ErrorKind::NotFound => {
            refuse(name, &format!("cannot be made: {error}"))
        }
        _ => FetchError::Disk(error),
    }
}
