//! A checkout's memory between runs: one file of records that are read in place.
//!
//! Every record carries the stamps that it rests on, so losing one, or finding an older one, costs
//! time and never changes a result. So readers take no lock, and nothing is synced to disk. Writers
//! take turns, and each adds its records to the file as it is by then.

mod body;
mod contents;
mod layout;
mod memo;

pub use body::RecordBody;
pub use memo::Observation;

use contents::Contents;
use layout::{BODY, Damaged, Index, RawRecord, RecordKey};
use parking_lot::Mutex;
use rustix::fs::{CWD, RenameFlags, renameat_with};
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
pub struct BuildDatabase {
    file: Option<(Contents, Index)>,
    /// Values made in this run, with their keys if they are to be saved.
    added: boxcar::Vec<(Option<RecordKey>, Box<[u8]>)>,
    /// How many of those have been saved.
    saved: Mutex<usize>,
    damaged: AtomicBool,
}

impl BuildDatabase {
    /// A file that is missing, was moved, or that another build of `graph` wrote gives an empty build database.
    pub fn open(path: &Path) -> Self {
        let mut database = Self::default();
        if let Some(contents) = Contents::open(path) {
            match Index::read(&contents, writer(path)) {
                Ok(index) => database.file = index.map(|index| (contents, index)),
                Err(Damaged) => *database.damaged.get_mut() = true,
            }
        }
        database
    }

    fn find(&self, key: RecordKey) -> Result<Option<RawRecord<'_>>, Damaged> {
        let file = self.file.as_ref();
        file.map_or(Ok(None), |(contents, index)| index.find(contents, key))
    }

    /// The record as it was when the build database was opened.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, name: Name<'_>) -> Option<T> {
        let found = self.find(key(name));
        let value = found.and_then(|record| record.map(RawRecord::value).transpose());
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

    fn add(&self, key: Option<RecordKey>, value: &impl Serialize) -> &[u8] {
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
        let mut saved = self.saved.lock();
        let added: Vec<_> = (*saved..).map_while(|at| self.added.get(at)).collect();
        let new = (added.iter()).filter_map(|(key, value)| Some(RawRecord::new((*key)?, value)));
        let new: Vec<_> = new.collect();
        if new.is_empty() && !self.is_damaged() {
            return Ok(());
        }
        let turn = File::create(path.with_extension("lock"))?;
        turn.lock()?;
        let current = Self::open(path).file.filter(|_| !self.is_damaged());
        let size = new.iter().map(|record| record.size()).sum();
        let room = current.as_ref().and_then(|(_, index)| index.room);
        if room.and_then(|room| room.after(new.len(), size)).is_some() {
            let mut bytes = Vec::with_capacity(size);
            new.iter().try_for_each(|record| record.write(&mut bytes))?;
            let mut file = OpenOptions::new().append(true).open(path)?;
            file.write_all(&bytes)?;
        } else {
            let older = current.iter().flat_map(|(file, index)| index.records(file));
            replace(path, older.chain(new).collect())?;
        }
        *saved += added.len();
        // Closing would not do: a child that has yet to `exec` shares the lock.
        turn.unlock()
    }
}

fn replace(path: &Path, records: Vec<RawRecord<'_>>) -> io::Result<()> {
    let draft: PathBuf = path.with_extension("new");
    let write = || {
        let mut file = BufWriter::with_capacity(256 << 10, File::create(&draft)?);
        layout::write_indexed(records, writer(path), &mut file)?;
        file.flush()?;
        // Renaming over a file makes ext4 write the new one out at once.
        renameat_with(CWD, &draft, CWD, path, RenameFlags::EXCHANGE)
            .or_else(|_| fs::rename(&draft, path))
    };
    let written = write();
    _ = fs::remove_file(&draft);
    written
}

fn key((sort, name): Name<'_>) -> RecordKey {
    xxh3_128_with_seed(name.as_bytes(), xxh3_64(sort.as_bytes())) & !BODY
}

/// Tells builds of `graph` apart, since what one of them planned says nothing about another, and
/// places too, since outputs may hold their checkout's path. So it does the user's settings, since
/// a stamp cannot tell that another file now holds them.
fn writer(path: &Path) -> u64 {
    let settings = [
        "HOME",
        "XDG_CONFIG_HOME",
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
    ];
    let place = (
        std::path::absolute(path).ok().map(PathBuf::into_os_string),
        settings.map(std::env::var_os),
    );
    fs::metadata("/proc/self/exe").map_or(0, |program| {
        let fields = [program.size() as i64, program.mtime(), program.mtime_nsec()];
        xxh3_64(fields.map(i64::to_le_bytes).as_flattened()) ^ xxh3_64(&crate::encode(&place))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn agrees_with_a_map_across_appends_and_rewrites() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("build_db");
        let mut random = fastrand::Rng::with_seed(1);
        let mut model: HashMap<String, String> = HashMap::new();
        for _ in 0..60 {
            let build_db = BuildDatabase::open(&path);
            for name in (0..200).map(|number| number.to_string()) {
                assert_eq!(
                    build_db.get::<&str>(("test", &name)),
                    model.get(&name).map(String::as_str)
                );
            }
            for _ in 0..random.usize(..30) {
                let (name, value) = (
                    random.u8(..200).to_string(),
                    random.alphabetic().to_string().repeat(random.usize(..2000)),
                );
                assert_eq!(build_db.put::<&str>(("test", &name), &value), value);
                model.insert(name, value);
                if random.u8(..10) == 0 {
                    build_db.save(&path).unwrap();
                }
            }
            build_db.save(&path).unwrap();
            assert!(!build_db.is_damaged());
        }
    }

    #[test]
    fn a_body_is_given_only_to_the_record_that_it_was_saved_with() {
        let folder = tempfile::tempdir().unwrap();
        let (path, name) = (folder.path().join("build_db"), ("test", "record"));
        let first = BuildDatabase::open(&path);
        let body = first.put_body(name, &"old");
        assert_eq!(first.body(name, body), Some("old"));
        let old: RecordBody<'_> = first.put(name, &body);
        first.save(&path).unwrap();

        let second = BuildDatabase::open(&path);
        assert_eq!(second.body(name, second.get(name).unwrap()), Some("old"));
        second.put::<RecordBody<'_>>(name, &second.put_body(name, &"new"));
        second.save(&path).unwrap();

        let third = BuildDatabase::open(&path);
        assert_eq!(third.body(name, third.get(name).unwrap()), Some("new"));
        assert_eq!(third.body::<&str>(name, old), None);
        assert!(third.is_damaged());

        // An append that was cut short counts for nothing.
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        let torn = BuildDatabase::open(&path);
        assert_eq!(torn.body(name, torn.get(name).unwrap()), Some("old"));
    }

    #[test]
    fn two_writers_keep_each_others_records() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("database");
        // The first pair is appended, and the second is too large for that.
        for (round, size) in [("small", 1), ("large", 1 << 20)] {
            let names = ["a", "b"].map(|writer| format!("{writer} {round}"));
            let writers = [BuildDatabase::open(&path), BuildDatabase::open(&path)];
            for (writer, name) in writers.iter().zip(&names) {
                writer.put::<&str>(("test", name), &"x".repeat(size));
                writer.save(&path).unwrap();
            }
            let both = BuildDatabase::open(&path);
            for name in names.iter().map(String::as_str).chain(["a small"]) {
                assert!(both.get::<&str>(("test", name)).is_some(), "{name}");
            }
        }
    }

    #[test]
    fn truncating_the_file_under_a_reader_is_only_damage() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("database");
        let writer = BuildDatabase::open(&path);
        for name in ["first", "second"] {
            writer.put::<&str>(("test", name), &"x".repeat(1 << 20));
        }
        writer.save(&path).unwrap();
        let reader = BuildDatabase::open(&path);
        let first: &str = reader.get(("test", "first")).unwrap();
        File::create(&path).unwrap();
        assert!(first.bytes().all(|byte| byte == b'x'));
        assert_eq!(reader.get::<&str>(("test", "second")), None);
        assert!(reader.is_damaged());
    }

    #[test]
    fn damage_anywhere_loses_records_and_never_alters_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("build_db");
        for name in ["indexed", "appended"] {
            let build_db = BuildDatabase::open(&path);
            build_db.put::<&str>(("test", name), &name);
            build_db.save(&path).unwrap();
        }
        let sound = fs::read(&path).unwrap();
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 0x41;
            for bytes in [&flipped, &sound[..at]] {
                fs::remove_file(&path).unwrap();
                fs::write(&path, bytes).unwrap();
                let build_db = BuildDatabase::open(&path);
                for name in ["indexed", "appended"] {
                    assert!(
                        build_db
                            .get::<&str>(("test", name))
                            .is_none_or(|value| value == name)
                    );
                }
                build_db.put::<&str>(("test", "new"), &"new");
                build_db.save(&path).unwrap();
                assert_eq!(BuildDatabase::open(&path).get(("test", "new")), Some("new"));
            }
        }
    }
}
