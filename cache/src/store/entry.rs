//! What is remembered of one action.

use super::seal;
use crate::Digest;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

/// All that is kept of an output besides its path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    File {
        digest: Digest,
        size: u64,
        mode: u32,
        /// The outputs of one action that have the same number here are hard links to one file.
        inode: Option<NonZeroU32>,
    },
    Symlink {
        target: String,
    },
    /// One that is empty, or has an unusual mode. Other folders are implied by what they hold.
    Folder {
        mode: u32,
    },
}

impl Content {
    /// The mode of a new program or folder.
    pub const EXECUTABLE: u32 = 0o755;
    /// The mode of any other new file.
    pub const PLAIN: u32 = 0o644;
    /// The part of a file's mode that `chmod` sets.
    pub const MODE_BITS: u32 = 0o7777;
    /// The bits that let the group and others write, which a checkout has by its umask.
    pub const OTHERS_WRITE: u32 = 0o022;

    /// A file that has one name.
    pub fn file(digest: Digest, size: u64, mode: u32) -> Self {
        Self::File {
            digest,
            size,
            mode: mode & Self::MODE_BITS,
            inode: None,
        }
    }

    /// [`Self::EXECUTABLE`] or [`Self::PLAIN`]. The other bits of a source differ from checkout to checkout.
    pub fn usual_mode(mode: u32) -> u32 {
        match mode & 0o100 {
            0 => Self::PLAIN,
            _ => Self::EXECUTABLE,
        }
    }

    pub fn is_program(&self) -> bool {
        matches!(self, Self::File { mode, .. } if mode & 0o100 != 0)
    }

    /// The digest of a file's bytes, and of which hard link it is.
    pub fn file_digest(&self) -> Option<Digest> {
        match self {
            Self::File { digest, inode, .. } => {
                Some(inode.map_or(*digest, |it| Digest::of_value(&(digest, it))))
            }
            _ => None,
        }
    }

    /// One digest of the kind, the mode and the content.
    pub fn digest(&self) -> Digest {
        let (kind, mode, digest) = match self {
            Self::File { mode, .. } => (1, *mode, self.file_digest().unwrap_or_default()),
            Self::Symlink { target } => (2, 0, Digest::of(target)),
            Self::Folder { mode } => (3, *mode, Digest::default()),
        };
        digest.tagged(kind << 12 | mode as u16)
    }
}

/// A file, a symlink or a folder that an action made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// Relative to the action's output folder.
    pub path: String,
    pub content: Content,
}

/// The bytes of a file or a log, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// Contents that are too small to deserve files of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Inline {
    contents: BTreeMap<Digest, ByteBuf>,
    size: u64,
}

impl Inline {
    const EACH: u64 = 16 << 10;
    const TOTAL: u64 = 256 << 10;

    pub(super) fn has_room(&self, size: u64) -> bool {
        size <= Self::EACH && self.size + size <= Self::TOTAL
    }

    pub(super) fn add(&mut self, bytes: Vec<u8>) -> Blob {
        let (digest, size) = (Digest::of(&bytes), bytes.len() as u64);
        if self.contents.insert(digest, bytes.into()).is_none() {
            self.size += size;
        }
        Blob { digest, size }
    }

    pub(super) fn get(&self, digest: &Digest) -> Option<&[u8]> {
        self.contents.get(digest).map(|bytes| bytes.as_slice())
    }

    pub(super) fn contains_key(&self, digest: &Digest) -> bool {
        self.contents.contains_key(digest)
    }
}

/// An action's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Digest,
    /// Sorted by path.
    pub outputs: Vec<Output>,
    pub duration: Duration,
    pub log: Option<Blob>,
    /// For a result that came from a server: the SHA-256 under which it keeps each content.
    pub remote: BTreeMap<Digest, [u8; 32]>,
    pub(super) inline: Inline,
}

impl Entry {
    /// An entry that names its outputs and holds none of their contents.
    pub fn new(key: Digest, outputs: Vec<Output>, duration: Duration) -> Self {
        Self {
            key,
            outputs,
            duration,
            log: None,
            remote: BTreeMap::new(),
            inline: Inline::default(),
        }
    }

    pub fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Names the same log as `other`, and holds it too if it is small.
    pub fn share_log_of(&mut self, other: &Self) {
        self.log = other.log;
        if let Some(bytes) = other.log.and_then(|log| other.inline.get(&log.digest)) {
            self.inline.add(bytes.to_vec());
        }
    }

    /// The outputs that are regular files.
    pub fn files(&self) -> impl Iterator<Item = (&str, Blob)> {
        self.outputs.iter().filter_map(|out| match out.content {
            Content::File { digest, size, .. } => Some((out.path.as_str(), Blob { digest, size })),
            _ => None,
        })
    }

    /// The contents of the files, and the log.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.files().map(|(_, blob)| blob).chain(self.log)
    }

    /// Whether a server has a name for every content.
    pub fn is_remote(&self) -> bool {
        self.blobs()
            .all(|blob| self.remote.contains_key(&blob.digest))
    }

    /// The stored form, with its checksum.
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("plain data serialises");
        seal::seal(&self.key, body)
    }

    /// `None` if the bytes are damaged, belong to another key, or name a path outside the folder.
    pub fn decode(key: &Digest, bytes: &[u8]) -> Option<Self> {
        let entry: Self = postcard::from_bytes(seal::unseal(key, bytes)?).ok()?;
        (entry.key == *key && entry.stays_inside()).then_some(entry)
    }

    /// Whether every path is plain, listed once and in order, and leads through no file or symlink.
    pub fn stays_inside(&self) -> bool {
        let is_leaf = |path: &str| {
            self.outputs
                .binary_search_by(|output| output.path.as_str().cmp(path))
                .is_ok_and(|at| !matches!(self.outputs[at].content, Content::Folder { .. }))
        };
        self.outputs.is_sorted_by(|a, b| a.path < b.path)
            && self.outputs.iter().all(|Output { path, .. }| {
                !path.contains('\0')
                    && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
                    && !path.match_indices('/').any(|(at, _)| is_leaf(&path[..at]))
            })
    }
}
