//! A checkout's memory between runs: one mapped file of records that are read in place.
//!
//! Every record carries the stamps that it rests on, so losing one, or finding an older one, costs
//! time and never changes a result. That is why the file needs neither a lock nor `fsync`.

mod annex;
mod layout;
mod memo;

pub use annex::Annex;
pub use memo::Observation;

use layout::{ANNEX, Damaged, Index, Key, Record, Room};
use memmap2::Mmap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

/// Names a record: its sort, such as `"package"`, and which one.
pub type Name<'a> = (&'static str, &'a str);

/// The records of earlier runs, and those that this one adds. Threads may share it.
#[derive(Default)]
pub struct Ledger {
    map: Option<Mmap>,
    index: Index,
    /// Values made in this run, with their keys if they are to be saved.
    added: boxcar::Vec<(Option<Key>, Box<[u8]>)>,
    progress: Mutex<Progress>,
    damaged: AtomicBool,
}

#[derive(Default)]
struct Progress {
    saved: usize,
    /// `None` if the file has to be written anew.
    room: Option<Room>,
}

impl Ledger {
    /// A file that is missing, was moved, or that another build of `graph` wrote gives an empty ledger.
    pub fn open(path: &Path) -> Self {
        let mut ledger = Self::default();
        // SAFETY: `graph` only appends to this file or replaces it by renaming.
        let Ok(map) = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }) else {
            return ledger;
        };
        match Index::read(&map, writer(path)) {
            Ok(Some(index)) => {
                ledger.progress.get_mut().room = index.room;
                (ledger.map, ledger.index) = (Some(map), index);
            }
            Ok(None) => {}
            Err(Damaged) => *ledger.damaged.get_mut() = true,
        }
        ledger
    }

    /// The record as it was when the ledger was opened.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: Name<'_>) -> Option<T> {
        let found = self.index.find(self.bytes(), key(name));
        let value = found.and_then(|record| record.map(Record::value).transpose());
        let value = value.inspect_err(|Damaged| self.damaged.store(true, Ordering::Relaxed));
        postcard::from_bytes(value.ok()??).ok()
    }

    /// Adds a record, and lends it back in the form in which a later run would read it.
    pub fn put<'a, T: Deserialize<'a>>(&'a self, name: Name<'_>, value: &impl Serialize) -> T {
        crate::decode(self.add(Some(key(name)), value))
    }

    /// As [`Self::put`], for a value that is not to be saved.
    pub fn lend<'a, T: Deserialize<'a>>(&'a self, value: &impl Serialize) -> T {
        crate::decode(self.add(None, value))
    }

    fn add(&self, key: Option<Key>, value: &impl Serialize) -> &[u8] {
        let at = self.added.push((key, crate::encode(value).into()));
        &self.added[at].1
    }

    /// Whether any damage has been met.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Writes what was added since the last call, and after damage keeps nothing older. The folder
    /// must exist.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let mut progress = self.progress.lock();
        let added: Vec<_> = (0..).map_while(|at| self.added.get(at)).collect();
        let records = |from: usize| {
            added[from..]
                .iter()
                .filter_map(|(key, value)| Some((key.as_ref()?, &**value)))
        };
        let size: usize = records(progress.saved).map(|(_, value)| value.len()).sum();
        if size == 0 && !self.is_damaged() {
            return Ok(());
        }
        let room = progress.room.take().filter(|_| !self.is_damaged());
        let room = room.and_then(|room| room.after(records(progress.saved).count(), size));
        progress.room = Some(if let Some(room) = room {
            // One write, so that it cannot interleave with another process's.
            let mut bytes = Vec::with_capacity(size * 2);
            records(progress.saved)
                .try_for_each(|(key, value)| Record::new(*key, value).write(&mut bytes))?;
            OpenOptions::new()
                .append(true)
                .open(path)?
                .write_all(&bytes)?;
            room
        } else {
            let added = records(0).map(|(key, value)| Record::new(*key, value));
            let older = (!self.is_damaged()).then(|| self.index.records(self.bytes()));
            replace(path, older.into_iter().flatten().chain(added).collect())?
        });
        progress.saved = added.len();
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        self.map.as_deref().unwrap_or_default()
    }
}

fn replace(path: &Path, records: Vec<Record<'_>>) -> io::Result<Room> {
    let draft: PathBuf = path.with_extension(std::process::id().to_string());
    let write = || {
        let mut file = BufWriter::with_capacity(256 << 10, File::create(&draft)?);
        let room = layout::write_indexed(records, writer(path), &mut file)?;
        file.flush()?;
        // Renaming over a file makes ext4 write the new one out at once.
        _ = fs::remove_file(path);
        fs::rename(&draft, path).map(|()| room)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))
}

fn key((sort, name): Name<'_>) -> Key {
    xxh3_128_with_seed(name.as_bytes(), xxh3_64(sort.as_bytes())) & !ANNEX
}

/// Tells builds of `graph` apart, since what one of them planned says nothing about another, and
/// places too, since outputs may hold their checkout's path.
fn writer(path: &Path) -> u64 {
    let place = std::path::absolute(path).unwrap_or_default();
    fs::metadata("/proc/self/exe").map_or(0, |program| {
        let fields = [program.size() as i64, program.mtime(), program.mtime_nsec()];
        xxh3_64(fields.map(i64::to_le_bytes).as_flattened())
            ^ xxh3_64(place.as_os_str().as_encoded_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn agrees_with_a_map_across_appends_and_rewrites() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger");
        let mut random = fastrand::Rng::with_seed(1);
        let mut model: HashMap<String, String> = HashMap::new();
        for _ in 0..60 {
            let ledger = Ledger::open(&path);
            for name in (0..200).map(|number| number.to_string()) {
                assert_eq!(
                    ledger.get::<&str>(("test", &name)),
                    model.get(&name).map(String::as_str)
                );
            }
            for _ in 0..random.usize(..30) {
                let (name, value) = (
                    random.u8(..200).to_string(),
                    random.alphabetic().to_string().repeat(random.usize(..2000)),
                );
                assert_eq!(ledger.put::<&str>(("test", &name), &value), value);
                model.insert(name, value);
                if random.u8(..10) == 0 {
                    ledger.save(&path).unwrap();
                }
            }
            ledger.save(&path).unwrap();
            assert!(!ledger.is_damaged());
        }
    }

    #[test]
    fn an_annex_is_given_only_to_the_record_that_it_was_saved_with() {
        let folder = tempfile::tempdir().unwrap();
        let (path, name) = (folder.path().join("ledger"), ("test", "record"));
        let first = Ledger::open(&path);
        let annex = first.put_annex(name, &"old");
        assert_eq!(first.annex(name, annex), Some("old"));
        let old: Annex<'_> = first.put(name, &annex);
        first.save(&path).unwrap();

        let second = Ledger::open(&path);
        assert_eq!(second.annex(name, second.get(name).unwrap()), Some("old"));
        second.put::<Annex<'_>>(name, &second.put_annex(name, &"new"));
        second.save(&path).unwrap();

        let third = Ledger::open(&path);
        assert_eq!(third.annex(name, third.get(name).unwrap()), Some("new"));
        assert_eq!(third.annex::<&str>(name, old), None);
        assert!(third.is_damaged());

        // An append that was cut short counts for nothing.
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        let torn = Ledger::open(&path);
        assert_eq!(torn.annex(name, torn.get(name).unwrap()), Some("old"));
    }

    #[test]
    fn damage_anywhere_loses_records_and_never_alters_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger");
        for name in ["indexed", "appended"] {
            let ledger = Ledger::open(&path);
            ledger.put::<&str>(("test", name), &name);
            ledger.save(&path).unwrap();
        }
        let sound = fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 0x41;
            for bytes in [&flipped, &sound[..at]] {
                fs::remove_file(&path).unwrap();
                fs::write(&path, bytes).unwrap();
                let ledger = Ledger::open(&path);
                for name in ["indexed", "appended"] {
                    assert!(
                        ledger
                            .get::<&str>(("test", name))
                            .is_none_or(|value| value == name)
                    );
                }
                ledger.put::<&str>(("test", "new"), &"new");
                ledger.save(&path).unwrap();
                assert_eq!(Ledger::open(&path).get(("test", "new")), Some("new"));
            }
        }
    }
}
