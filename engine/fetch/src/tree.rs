//! Writes an archive's entries beneath one folder, and nowhere else.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use crate::FetchError;
use crate::sizes::CHUNK_BYTES;

pub(crate) const PATH_MAX: usize = 4096;
/// Removing a tree takes a descriptor for each level.
const MOST_LEVELS: usize = 256;

static ZEROES: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];

/// A folder that started empty, and that nothing else writes to.
///
/// An entry goes only into a real folder, and a folder is never replaced. So no write can pass
/// through a symlink, wherever that points. No mode follows the umask, which is in no key.
pub(crate) struct UnpackedTree<'a> {
    top: &'a Path,
    /// Known to be a real folder. An archive lists the entries of one folder together.
    last_folder: PathBuf,
    bytes: u64,
    most_bytes: u64,
    entries: u64,
    most_entries: u64,
    cancelled: &'a dyn Fn() -> bool,
    chunk: Vec<u8>,
}

impl<'a> UnpackedTree<'a> {
    pub(crate) fn new(
        top: &'a Path,
        most_bytes: u64,
        most_entries: u64,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            top,
            last_folder: PathBuf::new(),
            bytes: 0,
            most_bytes,
            entries: 0,
            most_entries,
            cancelled,
            chunk: vec![0; CHUNK_BYTES],
        }
    }

    /// Refuses at once what an archive says that it will add, if that is past the limits.
    pub(crate) fn expect(&self, entries: u64, bytes: u64) -> Result<(), FetchError> {
        let limit = if (self.cancelled)() {
            return Err(FetchError::Cancelled);
        } else if self.bytes.saturating_add(bytes) > self.most_bytes {
            format!("{} GiB", self.most_bytes >> 30)
        } else if self.entries.saturating_add(entries) > self.most_entries {
            format!("{} entries", self.most_entries)
        } else {
            return Ok(());
        };
        Err(FetchError::Archive(format!(
            "it holds more than the limit of {limit}"
        )))
    }

    pub(crate) fn count(&mut self, entries: u64, bytes: u64) -> Result<(), FetchError> {
        self.expect(entries, bytes)?;
        (self.entries, self.bytes) = (self.entries + entries, self.bytes + bytes);
        Ok(())
    }

    /// It counts even if it is there already, or an archive could repeat it without end.
    pub(crate) fn folder(&mut self, name: &Path) -> Result<(), FetchError> {
        let before = self.entries;
        self.make_folders(&inside(name)?)?;
        self.count((self.entries == before).into(), 0)
    }

    /// Of `mode`, only whether it is executable is kept. Runs of zeroes become holes.
    pub(crate) fn file(
        &mut self,
        name: &Path,
        mode: u32,
        contents: &mut dyn Read,
    ) -> Result<(), FetchError> {
        let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
        let file = File::create_new(self.make_room(name)?).map_err(blame(name))?;
        file.set_permissions(Permissions::from_mode(mode))?;
        let mut size = 0;
        loop {
            let length = contents
                .read(&mut self.chunk)
                .map_err(FetchError::damaged)?;
            if length == 0 {
                return Ok(file.set_len(size)?);
            }
            self.count(0, length as u64)?;
            if self.chunk[..length] != ZEROES[..length] {
                file.write_all_at(&self.chunk[..length], size)?;
            }
            size += length as u64;
        }
    }

    pub(crate) fn symlink(&mut self, name: &Path, target: &Path) -> Result<(), FetchError> {
        symlink(target, self.make_room(name)?).map_err(blame(name))
    }

    /// Its size counts again, since the cache hashes and restores each name by itself.
    pub(crate) fn hard_link(&mut self, name: &Path, target: &Path) -> Result<(), FetchError> {
        let target = inside(target)?;
        // tar writes a file that it was given twice as a link to itself.
        if target == inside(name)? {
            return self.count(1, 0);
        }
        self.make_folders(target.parent().unwrap_or(&target))?;
        let target = self.top.join(target);
        let file = target.symlink_metadata().ok().filter(|it| !it.is_dir());
        let file =
            file.ok_or_else(|| refuse(name, "links to a file that is not in the archive"))?;
        self.count(0, file.len())?;
        fs::hard_link(target, self.make_room(name)?).map_err(blame(name))
    }

    fn make_folders(&mut self, name: &Path) -> Result<(), FetchError> {
        let pairs = name.iter().zip(&self.last_folder);
        let known = pairs.take_while(|(part, last)| part == last).count();
        let mut folder: PathBuf = name.iter().take(known).collect();
        for part in name.iter().skip(known) {
            folder.push(part);
            let path = self.top.join(&folder);
            if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                self.count(1, 0)?;
                fs::create_dir(&path).map_err(blame(&folder))?;
                fs::set_permissions(path, Permissions::from_mode(0o755))?;
            }
        }
        self.last_folder = folder;
        Ok(())
    }

    /// Makes the folders above `name`, and removes an earlier entry of that name.
    fn make_room(&mut self, name: &Path) -> Result<PathBuf, FetchError> {
        let name = inside(name)?;
        self.count(1, 0)?;
        if let Some(parent) = name.parent() {
            self.make_folders(parent)?;
        }
        let path = self.top.join(&name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(blame(&name)(error)),
            _ => Ok(path),
        }
    }
}

/// `name` without `./`, if it stays inside the tree.
fn inside(name: &Path) -> Result<PathBuf, FetchError> {
    if name.as_os_str().len() > PATH_MAX || name.components().count() > MOST_LEVELS {
        let start: String = name.to_string_lossy().chars().take(60).collect();
        let limits = format!("is past the limit of {MOST_LEVELS} levels or {PATH_MAX} bytes");
        return Err(refuse(Path::new(&(start + "…")), &limits));
    }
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
