//! The working tree.

use crate::ignored::Ignored;
use crate::layout::on_disk;
use crate::{EntryKind, Tree, TreeEntry};
use graph_cache::{FileKind, Observation, Root};
use parking_lot::Mutex;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

/// The planner reads target files, manifests and source code whole, and nothing larger.
const LARGEST_FILE: u64 = 256 << 20;

/// The files of the working tree.
pub struct Disk {
    root: Root,
    ignored: Mutex<Option<Arc<Ignored>>>,
}

impl Disk {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            ignored: Mutex::default(),
        }
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "it is larger than the limit of {} MB",
        LARGEST_FILE >> 20
    ))
}

/// A file that the user names, which may be a pipe, under the same limit as the planner's own.
pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = fs::File::open(path)?
        .take(LARGEST_FILE + 1)
        .read_to_end(&mut bytes)?;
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
        let path = &self.root.join(path);
        match fs::metadata(path) {
            Ok(file) if !file.is_file() => Ok(None),
            Ok(file) if file.len() > LARGEST_FILE => Err(too_large()),
            Ok(_) => fs::read(path).map(Some),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<TreeEntry>> {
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
        self.root.stamp(on_disk(path)).kind()
    }

    fn root(&self) -> Option<&Root> {
        Some(&self.root)
    }

    fn drop_ignored(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> Vec<Observation<'static>> {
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
