//! The state of a path, which is the same whether a file is on disk or only declared.

use super::{Relocation, Use};
use graph_cache::clock;
use graph_cache::store::Content;
use graph_cache::walk::Found;
use graph_cache::{Digest, FileKind, Hasher, Stamp};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs;

/// What can be told of a path without reading it.
pub(super) enum Metadata<'a> {
    Absent,
    Link(Cow<'a, [u8]>),
    Folder { mode: u32 },
    File { mode: u32, is_empty: bool },
    Special,
}

impl Metadata<'_> {
    /// `content` is asked only for what `how` has used: a file's digest, or a folder's.
    pub(super) fn state(self, how: Use, content: impl FnOnce() -> Digest) -> Digest {
        let (kind, detail, digest) = match (self, how) {
            (Self::Absent, _) => return Digest::default(),
            (Self::Link(target), _) => (1, 0, Digest::of(target)),
            (Self::Folder { mode }, Use::List | Use::Tree) => (2, mode, content()),
            (Self::Folder { mode }, _) => (2, mode, Digest::default()),
            (Self::File { mode, .. }, Use::Compile | Use::Read | Use::Tree) => (3, mode, content()),
            (Self::File { mode, is_empty }, Use::Size) if is_empty => (4, mode, Digest::default()),
            // A file that is overwritten keeps its mode.
            (Self::File { mode, .. }, _) => (3, mode, Digest::default()),
            (Self::Special, _) => (5, 0, Digest::default()),
        };
        digest.tagged(kind << 12 | detail as u16)
    }
}

/// The digest of a folder's names, each with its kind. A symlink's is [`FileKind::Other`].
pub(crate) fn listing(names: impl IntoIterator<Item = (impl AsRef<[u8]>, FileKind)>) -> Digest {
    let mut hasher = Hasher::default();
    for (name, kind) in names {
        hasher.field(name).field([kind as u8]);
    }
    hasher.finish()
}

pub(crate) fn names_on_disk(folder: &str) -> BTreeSet<(String, FileKind)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = |entry: fs::DirEntry| {
        let kind = match entry.file_type() {
            Ok(kind) if kind.is_dir() => FileKind::Folder,
            Ok(kind) if kind.is_file() => FileKind::File,
            _ => FileKind::Other,
        };
        (entry.file_name().to_string_lossy().into_owned(), kind)
    };
    entries.map(named).collect()
}

/// Names a file's content for as long as nothing writes to it. Unlike a stamp, it outlasts a rename.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub inode: (u64, u64),
    pub size: u64,
    pub modified: (i64, i64),
}

/// What is at a path on disk, without following a symlink.
#[derive(Clone, Debug)]
pub(crate) struct FileInfo {
    pub found: Found,
    pub stamp: Stamp,
    pub mode: u32,
    pub identity: Identity,
    /// Its ctime.
    pub changed: (i64, i64),
}

impl FileInfo {
    pub(crate) fn of(path: &str) -> Self {
        let Ok(stat) = rustix::fs::lstat(path) else {
            return Self::made_up(Found::Absent);
        };
        let mut info = Self::from_stat(&stat);
        if info.stamp.is_symlink() {
            (info.stamp, info.found) = (Stamp::of(path), Found::on_disk(path));
        }
        info
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between architectures"
    )]
    pub(crate) fn from_stat(stat: &Stat) -> Self {
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        Self {
            found: if is_folder {
                Found::Folder
            } else {
                Found::Other
            },
            stamp: Stamp::from_stat(stat),
            mode: stat.st_mode,
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            identity: Identity {
                inode: (stat.st_dev as u64, stat.st_ino as u64),
                size: stat.st_size as u64,
                modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            },
        }
    }

    pub(crate) fn made_up(found: Found) -> Self {
        Self {
            found,
            stamp: Stamp::ABSENT,
            mode: 0,
            changed: (0, 0),
            identity: Identity::default(),
        }
    }

    pub(crate) fn is_file(&self) -> bool {
        FileType::from_raw_mode(self.mode) == FileType::RegularFile
    }

    /// Whether it has not changed for so long that it is unlikely to change soon.
    pub(crate) fn is_settled(&self) -> bool {
        const HOUR: i64 = 3600;
        let now = clock::last_tick().tv_sec;
        self.changed.0 < now - HOUR
    }

    /// As a listing has it.
    pub(crate) fn kind(&self) -> FileKind {
        match self.found {
            Found::Link(_) => FileKind::Other,
            _ => self.stamp.kind(),
        }
    }

    /// Of a file's mode, `mode_bits` count.
    pub(crate) fn state(
        &self,
        how: Use,
        mode_bits: u32,
        paths: &Relocation,
        content: impl FnOnce() -> Digest,
    ) -> Digest {
        let shape = match &self.found {
            Found::Absent => Metadata::Absent,
            Found::Link(target) => Metadata::Link(paths.normalize(target.as_bytes())),
            Found::Folder if how == Use::Mode => Metadata::Folder {
                mode: self.mode & Content::MODE_BITS,
            },
            Found::Folder => Metadata::Folder {
                mode: Content::EXECUTABLE,
            },
            Found::Other if self.is_file() => Metadata::File {
                mode: self.mode & mode_bits,
                is_empty: self.identity.size == 0,
            },
            Found::Other => Metadata::Special,
        };
        shape.state(how, content)
    }

    /// Stands for the content of a file that may not be read. Its size can still be seen.
    pub(crate) fn unreadable(&self) -> Digest {
        Digest::of_value(&("unreadable", self.identity.size))
    }
}
