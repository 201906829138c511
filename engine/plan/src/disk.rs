//! The working tree. Outputs are no part of it, so no plan depends on what has been built.

use crate::ignored::Ignored;
use crate::layout::{OUT, on_disk};
use crate::{EntryKind, Tree, TreeEntry};
use graph_cache::walk::{reaches, walk};
use graph_cache::{FileKind, Observation, Root};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, statat};
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

/// The planner reads target files, manifests and source code whole, and nothing larger.
const LARGEST_FILE: u64 = 256 << 20;

/// The files of the working tree.
pub struct Disk {
    root: Root,
    /// The real path of `graph-out`.
    outputs: String,
    ignored: Mutex<Option<Arc<Ignored>>>,
}

impl Disk {
    pub fn new(root: Root) -> Self {
        Self {
            outputs: real_outputs(&root),
            root,
            ignored: Mutex::default(),
        }
    }

    fn leads_to_output(&self, path: &str, follows: bool) -> bool {
        let root = self.root.path().to_string_lossy();
        let known = match path.starts_with('/') {
            true => "",
            false => root.trim_end_matches('/'),
        };
        reaches(
            &self.outputs,
            known.len(),
            &[known, "/", path].concat(),
            follows,
        )
    }
}

/// The real path of `graph-out`, which need not be there.
pub fn real_outputs(root: &Root) -> String {
    walk(&root.join(OUT).to_string_lossy(), true, &mut |_: &str| {}).path
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "it is larger than the limit of {} MB",
        LARGEST_FILE >> 20
    ))
}

/// A file that the user names, which may be a pipe, under the same limit as the planner's own.
pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    read_limited(fs::File::open(path)?, 0)
}

fn read_limited(file: fs::File, likely_length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(likely_length + 1);
    let length = file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    match length as u64 > LARGEST_FILE {
        true => Err(too_large()),
        false => Ok(bytes),
    }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Tree for Disk {
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let read = || {
            // Opening a device or a pipe may have effects.
            let stat = statat(&self.root, on_disk(path), AtFlags::empty())?;
            if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile
                || self.leads_to_output(path, true)
            {
                return Ok(None);
            } else if stat.st_size as u64 > LARGEST_FILE {
                return Err(too_large());
            }
            let flags = OFlags::RDONLY | OFlags::CLOEXEC;
            let file = fs::File::from(openat(&self.root, path, flags, Mode::empty())?);
            read_limited(file, stat.st_size as usize).map(Some)
        };
        match read() {
            Err(error) if is_missing(&error) => Ok(None),
            read => read,
        }
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<TreeEntry>> {
        if self.leads_to_output(folder, true) {
            return Ok(Vec::new());
        }
        let listing = match fs::read_dir(self.root.join(folder)) {
            Err(error) if is_missing(&error) => return Ok(Vec::new()),
            listing => listing?,
        };
        let mut entries = Vec::new();
        for entry in listing {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind.is_file() => EntryKind::File,
                kind if kind.is_dir() => EntryKind::Folder,
                kind if kind.is_symlink() => EntryKind::Symlink,
                _ => continue,
            };
            entries.push(match entry.file_name().into_string() {
                Ok(name) => TreeEntry { name, kind },
                Err(name) => TreeEntry {
                    name: name.to_string_lossy().into_owned(),
                    kind: EntryKind::Unnameable,
                },
            });
        }
        entries.sort_unstable();
        Ok(entries)
    }

    fn kind(&self, path: &str) -> FileKind {
        match self.root.stamp(on_disk(path)).kind() {
            FileKind::Absent => FileKind::Absent,
            kind if !self.leads_to_output(path, true) => kind,
            _ if self.leads_to_output(path, false) => FileKind::Absent,
            // The symlink is a source, whatever it will lead to.
            _ => FileKind::File,
        }
    }

    fn root(&self) -> Option<&Root> {
        Some(&self.root)
    }

    fn drop_ignored(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        let ignored = self
            .ignored
            .lock()
            .get_or_insert_with(|| Arc::new(Ignored::discover(&self.root)))
            .clone();
        ignored.drop_from(folder, entries)
    }

    fn forget(&self) {
        *self.ignored.lock() = None;
    }
}
