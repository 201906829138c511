//! The digests of files on disk, each read at most once in a build.

use graph_cache::{Digest, Ledger, Observation, Stamp, hash_source};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::io;

/// A file as it was when its digest entered a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seen {
    pub stamp: Stamp,
    pub digest: Digest,
}

impl Seen {
    /// Whether the file has stayed like this since.
    pub(crate) fn still_holds(&self, path: &str) -> bool {
        let now = Stamp::of(path);
        self.stamp.agrees(now)
            && (!self.stamp.is_young()
                || hash_source(path, now).is_ok_and(|digest| digest == self.digest))
    }
}

pub(crate) struct Files<'a> {
    ledger: &'a Ledger,
    /// A stamp holds the inode, so it names a file.
    digests: Mutex<FxHashMap<Stamp, Digest>>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(ledger: &'a Ledger) -> Self {
        Self {
            ledger,
            digests: Mutex::default(),
        }
    }

    pub(crate) fn look(&self, path: &str) -> io::Result<Seen> {
        let stamp = Stamp::of(path);
        if let Some(&digest) = self.digests.lock().get(&stamp) {
            return Ok(Seen { stamp, digest });
        }
        let digest = hash_source(path, stamp)?;
        if !stamp.is_young() {
            self.digests.lock().insert(stamp, digest);
        }
        Ok(Seen { stamp, digest })
    }

    /// As [`Self::look`], for a large file that no receipt speaks for, such as a compiler.
    pub(crate) fn look_once(&self, path: &str) -> io::Result<Seen> {
        let name = ("file", path);
        if let Some((stamp, digest)) = self.ledger.recall(name, Digest::default()) {
            return Ok(Seen { stamp, digest });
        }
        let Seen { stamp, digest } = self.look(path)?;
        let seen = vec![Observation {
            path: path.into(),
            stamp,
            content: None,
        }];
        self.ledger
            .remember::<()>(name, Digest::default(), seen, &(stamp, digest));
        Ok(Seen { stamp, digest })
    }
}
