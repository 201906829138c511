//! Measuring, checking and shrinking the store.

use super::disk::{PARTIAL, Shelf, StoreFolder};
use super::{Store, seal};
use crate::{Digest, hash_file, parallel};
use bytesize::ByteSize;
use serde::Serialize;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

const DEFAULT_LIMIT: ByteSize = ByteSize::gb(10);
/// A partial file that has not grown for this long belongs to a build that was killed.
const ABANDONED: Duration = Duration::from_secs(600);

/// What the store holds.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Stats {
    pub results: u64,
    pub blobs: u64,
    /// Of disk, so a sparse file counts for what it holds.
    pub bytes: u64,
}

/// What [`Store::gc`] removed, and the `bytes` that it left.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Collected {
    pub removed_files: u64,
    pub removed_bytes: u64,
    pub bytes: u64,
}

/// How many files [`Store::verify`] read, and those that it removed.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub checked: u64,
    pub damaged: Vec<PathBuf>,
}

/// One of the store's own files.
struct Item {
    shelf: Shelf,
    path: PathBuf,
    /// `None` for a partial file.
    name: Option<Digest>,
    bytes: u64,
    used: SystemTime,
}

impl Store {
    /// Reads a size such as `500MB` or `2 GiB`.
    pub fn parse_size(text: &str) -> Result<u64, String> {
        let size = text.trim().parse::<ByteSize>();
        size.map(|size| size.as_u64())
            .map_err(|_| format!("`{text}` is not a size: write it as in 500MB or 20GB"))
    }

    /// `$GRAPH_CACHE_SIZE`, or 10 GB.
    pub fn size_limit() -> io::Result<u64> {
        match env::var_os("GRAPH_CACHE_SIZE").filter(|size| !size.is_empty()) {
            None => Ok(DEFAULT_LIMIT.as_u64()),
            Some(size) => Self::parse_size(&size.to_string_lossy()).map_err(|why| {
                io::Error::new(ErrorKind::InvalidInput, format!("$GRAPH_CACHE_SIZE: {why}"))
            }),
        }
    }

    /// Ends a build: accounts for what it wrote, and collects if the store has outgrown its limit.
    pub fn finish(&self) -> io::Result<()> {
        if !self.disk.take_wrote() {
            return Ok(());
        }
        self.keep_under(Self::size_limit()?)
    }

    pub(super) fn keep_under(&self, limit: u64) -> io::Result<()> {
        self.disk.unless_read_only(|| {
            let incremental = self.trim_incremental(limit)?;
            let size = match self.disk.account()? {
                Some(size) => size + incremental,
                None => self.gc(u64::MAX)?.bytes,
            };
            if size > limit {
                // The slack spares the next builds a scan.
                self.gc(limit / 5 * 4)?;
            }
            Ok(())
        })
    }

    pub fn stats(&self) -> io::Result<Stats> {
        let mut stats = Stats {
            bytes: self.trim_incremental(u64::MAX)?,
            ..Stats::default()
        };
        for item in self.items()? {
            stats.bytes += item.bytes;
            match (item.shelf, item.name) {
                (Shelf::Results, Some(_)) => stats.results += 1,
                (Shelf::Blobs, Some(_)) => stats.blobs += 1,
                _ => {}
            }
        }
        Ok(stats)
    }

    /// Removes what killed builds left, then the least recently used files down to `limit` bytes.
    pub fn gc(&self, limit: u64) -> io::Result<Collected> {
        let mut collected = Collected::default();
        if !self.disk.exists() && !self.disk.earlier().exists() {
            return Ok(collected);
        }
        fs::create_dir_all(self.disk.root())?;
        let incremental = self.trim_incremental(limit)?;
        let limit = limit - incremental;
        self.disk.update_size(|_| {
            let abandoned = |item: &Item| {
                item.name.is_none() && item.used.elapsed().is_ok_and(|age| age > ABANDONED)
            };
            let mut items = self.items()?;
            items.sort_by_cached_key(|item| (!abandoned(item), item.used));
            collected.bytes = items.iter().map(|item| item.bytes).sum();
            for item in &items {
                if collected.bytes <= limit && limit > 0 && !abandoned(item) {
                    break;
                }
                unless_gone(fs::remove_file(&item.path))?;
                collected.bytes -= item.bytes;
                collected.removed_bytes += item.bytes;
                collected.removed_files += 1;
            }
            Ok(Some(collected.bytes))
        })?;
        collected.bytes += incremental;
        Ok(collected)
    }

    /// Reads every file, and removes those that are damaged.
    pub fn verify(&self) -> io::Result<Verified> {
        let mut verified = Verified::default();
        for item in self.items()? {
            let Some(name) = item.name else { continue };
            let record = || fs::read(&item.path);
            let sound = match item.shelf {
                Shelf::Results | Shelf::Notes => {
                    record().map(|bytes| seal::unseal(&name, &bytes).is_some())
                }
                Shelf::Blobs => fs::File::open(&item.path)
                    .and_then(|file| hash_file(&file))
                    .map(|digest| digest == name),
            };
            verified.checked += 1;
            if unless_gone(sound)? == Some(false) {
                self.disk.discard(&item.path);
                verified.damaged.push(item.path);
            }
        }
        Ok(verified)
    }

    fn items(&self) -> io::Result<Vec<Item>> {
        let (earlier, mut folders) = (self.disk.earlier(), Vec::new());
        for disk in [&self.disk, &earlier] {
            for shelf in Shelf::ALL {
                let top = disk.shelf(shelf);
                folders.extend((0..16).map(|digit| (disk, shelf, top.join(format!("{digit:x}")))));
                folders.push((disk, shelf, top));
            }
        }
        let mut items = Vec::new();
        for listed in parallel::map(&folders, 1, |(disk, shelf, it)| {
            Self::list(disk, *shelf, it)
        }) {
            items.append(&mut listed?);
        }
        Ok(items)
    }

    /// Passes over every name that the store would not have given.
    fn list(disk: &StoreFolder, shelf: Shelf, folder: &Path) -> io::Result<Vec<Item>> {
        let mut items = Vec::new();
        for file in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
            let file = file?;
            let (path, text) = (file.path(), file.file_name());
            let name = blake3::Hash::from_hex(text.as_encoded_bytes()).map(Digest::from);
            let name = name.ok().filter(|name| disk.path(shelf, name) == path);
            if (name.is_some() || text.as_encoded_bytes().starts_with(PARTIAL.as_bytes()))
                && let Some(metadata) = unless_gone(file.metadata())?
                && metadata.is_file()
            {
                items.push(Item {
                    shelf,
                    path,
                    name,
                    bytes: metadata.blocks() * 512,
                    used: metadata.modified()?,
                });
            }
        }
        Ok(items)
    }
}

/// Other processes remove files at any moment.
pub(super) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
