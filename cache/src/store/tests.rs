use super::*;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::time::SystemTime;
use tempfile::TempDir;

const LARGE: usize = 100_000;

struct Fixture {
    dir: TempDir,
    store: Arc<Store>,
}

impl Fixture {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path().join("cache")).into();
        Self { dir, store }
    }

    fn folder(&self) -> PathBuf {
        TempDir::new_in(&self.dir).unwrap().keep()
    }

    fn put(&self, name: &str, folder: &Path, log: &LogWriter) -> Digest {
        let (key, captured) = (Digest::of(name), capture(folder, None).unwrap());
        let put = self.store.put(&key, &captured, folder, log, Duration::ZERO);
        put.unwrap();
        key
    }

    /// A result with a small file `a` and a large file `b`.
    fn put_sample(&self, name: &str) -> Digest {
        let folder = self.folder();
        fs::write(folder.join("a"), name).unwrap();
        fs::write(folder.join("b"), large(name)).unwrap();
        self.put(name, &folder, &LogWriter::default())
    }

    fn restore(&self, key: &Digest) -> Option<PathBuf> {
        let folder = self.folder();
        match self.store.restore(&self.store.get(key)?, &folder) {
            Ok(()) => Some(folder),
            Err(RestoreError::Lost) => {
                assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
                None
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn blob_path(&self, name: &str) -> PathBuf {
        let digest = Digest::of(large(name));
        self.store.disk.path(Shelf::Blobs, &digest)
    }
}

fn large(name: &str) -> Vec<u8> {
    name.bytes().cycle().take(LARGE).collect()
}

fn age(path: &Path, hours: u64) {
    let then = SystemTime::now() - Duration::from_secs(hours * 3600);
    File::open(path).unwrap().set_modified(then).unwrap();
}

#[test]
fn random_trees_come_back_the_same_from_a_moved_cache() {
    let names = ["a", "a b", "a.b", "$x", "new\nline", "目录", "-"];
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut fixture = Fixture::new();
        let folder = fixture.folder();
        let mut files = Vec::new();
        for n in 0..rng.usize(..25) {
            let parents = (0..rng.usize(..3)).map(|_| rng.choice(names).unwrap());
            let parent: PathBuf = parents.collect();
            fs::create_dir_all(folder.join(&parent)).unwrap();
            let path = parent.join(format!("{}{n}", rng.choice(names).unwrap()));
            match rng.u8(..5) {
                0 => fs::create_dir(folder.join(path)).unwrap(),
                1 => symlink("../no where", folder.join(path)).unwrap(),
                _ => {
                    let mut bytes = vec![0; rng.choice([0, 9, 16_000, 40_000]).unwrap()];
                    let (from, size) = (rng.usize(..=bytes.len()), rng.usize(..9000));
                    bytes[from..].iter_mut().take(size).for_each(|b| *b = 7);
                    fs::write(folder.join(&path), &bytes).unwrap();
                    let mode = rng.choice([0o600, 0o755]).unwrap();
                    fs::set_permissions(folder.join(&path), fs::Permissions::from_mode(mode))
                        .unwrap();
                    files.push((path, bytes, mode & 0o100));
                }
            }
        }
        let key = fixture.put("tree", &folder, &LogWriter::default());
        fs::rename(fixture.store.dir(), fixture.dir.path().join("moved")).unwrap();
        fixture.store = Store::open(fixture.dir.path().join("moved")).into();

        let back = fixture.restore(&key).unwrap();
        let outputs = |folder| capture(folder, None).unwrap().outputs;
        assert_eq!(outputs(&back), outputs(&folder), "seed {seed}");
        for (path, bytes, executable) in files {
            let file = fs::metadata(back.join(&path)).unwrap();
            assert_eq!((file.mode() & 0o100, file.nlink()), (executable, 1));
            assert!(fs::read(back.join(path)).unwrap() == bytes, "seed {seed}");
        }
    }
}

#[test]
fn capture_takes_only_what_is_named_and_names_what_is_wrong() {
    let fixture = Fixture::new();
    let folder = fixture.folder();
    fs::create_dir(folder.join("d")).unwrap();
    fs::write(folder.join("d/x"), "").unwrap();
    fs::write(folder.join("other"), "").unwrap();
    symlink("d", folder.join("link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("pipe"), 0o600.into()).unwrap();
    let only = |names: &[&str]| {
        let names: Vec<String> = names.iter().map(|&name| name.into()).collect();
        capture(&folder, Some(&names))
    };

    let captured = only(&["./d/", "d/x", "link"]).unwrap();
    let paths: Vec<_> = captured.outputs.iter().map(|out| &out.path).collect();
    assert_eq!(paths, ["d/x", "link"]);
    assert!(matches!(only(&["d/y"]), Err(CaptureError::Missing(name)) if name == "d/y"));
    assert!(matches!(only(&["pipe"]), Err(CaptureError::Special(name)) if name == "pipe"));
    assert!(matches!(only(&["link/x"]), Err(CaptureError::Outside(_))));
    assert!(matches!(only(&["../x"]), Err(CaptureError::Outside(_))));
    let latin = std::ffi::OsStr::from_bytes(b"d/caf\xe9");
    fs::write(folder.join(latin), "").unwrap();
    assert!(matches!(only(&["d"]), Err(CaptureError::NotUtf8(_))));
}

#[test]
fn a_file_that_changed_since_its_capture_is_not_stored() {
    let fixture = Fixture::new();
    let (folder, key) = (fixture.folder(), Digest::of("key"));
    fs::write(folder.join("b"), large("old")).unwrap();
    let captured = capture(&folder, None).unwrap();
    fs::write(folder.join("b"), large("new")).unwrap();
    let (store, log) = (&fixture.store, LogWriter::default());
    let put = store.put(&key, &captured, &folder, &log, Duration::ZERO);
    put.unwrap();
    assert_eq!(store.stats().unwrap(), Stats::default());
}

#[test]
fn a_huge_file_that_changed_since_its_capture_leaves_no_blob() {
    let fixture = Fixture::new();
    let (folder, key) = (fixture.folder(), Digest::of("key"));
    let image = File::create(folder.join("disk")).unwrap();
    image.set_len(16 << 20).unwrap();
    let captured = capture(&folder, None).unwrap();
    image.write_all_at(b"new", 0).unwrap();
    let (store, log) = (&fixture.store, LogWriter::default());
    let put = store.put(&key, &captured, &folder, &log, Duration::ZERO);
    put.unwrap();
    let entry = store.get(&key).unwrap();
    assert!(!entry.blobs().any(|blob| store.holds(&entry, blob)));
}

#[test]
fn a_sparse_image_stays_sparse() {
    let fixture = Fixture::new();
    let folder = fixture.folder();
    let image = File::create(folder.join("disk")).unwrap();
    image.write_all_at(b"middle", 8 << 20).unwrap();
    image.set_len(16 << 20).unwrap();
    let key = fixture.put("image", &folder, &LogWriter::default());
    // This has to wait for the copy in the background.
    let back = fs::metadata(fixture.restore(&key).unwrap().join("disk")).unwrap();
    assert!(fixture.store.stats().unwrap().bytes < 1 << 20);
    assert_eq!(back.len(), 16 << 20);
    assert!(back.blocks() * 512 < 1 << 20);
}

#[test]
fn any_damage_to_a_record_is_a_miss() {
    let fixture = Fixture::new();
    let key = fixture.put_sample("x");
    let path = fixture.store.disk.path(Shelf::Results, &key);
    let sound = fs::read(&path).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &sound[..at]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(fixture.store.get(&key), None);
            assert!(!path.exists());
        }
    }
    assert_eq!(fixture.store.damaged(), 2 * sound.len());
    assert_eq!(fixture.store.warnings().len(), 1);
}

#[test]
fn a_damaged_blob_is_lost_and_the_next_run_replaces_it() {
    let fixture = Fixture::new();
    let key = fixture.put_sample("x");
    fs::write(fixture.blob_path("x"), large("y")).unwrap();
    assert_eq!(fixture.restore(&key), None);
    assert_eq!(fixture.store.damaged(), 1);
    fixture.put_sample("x");
    assert!(fixture.restore(&key).is_some());
}

#[test]
fn verify_removes_only_what_is_damaged() {
    let fixture = Fixture::new();
    let (good, _) = (fixture.put_sample("good"), fixture.put_sample("bad"));
    fixture.store.put_note(&good, b"first").unwrap();
    fixture.store.put_note(&good, b"second").unwrap();
    fs::write(fixture.blob_path("bad"), "").unwrap();
    let Verified { checked, damaged } = fixture.store.verify().unwrap();
    assert_eq!((checked, damaged), (5, vec![fixture.blob_path("bad")]));
    assert_eq!(fixture.store.note(&good).unwrap(), b"second");
    assert!(fixture.restore(&good).is_some());
}

#[test]
fn paths_that_leave_the_folder_are_refused() {
    let fixture = Fixture::new();
    let (outside, key) = (fixture.folder(), Digest::of("key"));
    let target = outside.to_str().unwrap();
    let link = |path: &str| Output {
        path: path.into(),
        content: Content::Symlink {
            target: target.into(),
        },
    };
    let absolute = format!("{target}/x");
    let escapes: [&[&str]; 5] = [
        &["../x"],
        &[&absolute],
        &[""],
        &["l", "l.o", "l/x"],
        &["l/x", "l"],
    ];
    for paths in escapes {
        let outputs = paths.iter().map(|path| link(path)).collect();
        let entry = Entry::new(key, outputs, Duration::ZERO);
        assert_eq!(Entry::decode(&key, &entry.encode()), None);
        assert!(fixture.store.restore(&entry, &outside.join("out")).is_err());
    }
    let folder = fixture.folder();
    symlink(&outside, folder.join("planted")).unwrap();
    let entry = Entry::new(key, vec![link("planted/x")], Duration::ZERO);
    assert!(fixture.store.restore(&entry, &folder).is_err());
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn collection_takes_the_least_recently_used_and_nothing_foreign() {
    let fixture = Fixture::new();
    let (store, disk) = (&fixture.store, &fixture.store.disk);
    let keys = [("old", 3), ("middle", 2), ("new", 1)].map(|(name, hours)| {
        let key = fixture.put_sample(name);
        age(&disk.path(Shelf::Results, &key), hours);
        age(&fixture.blob_path(name), hours);
        key
    });
    let foreign = [store.dir(), &disk.shelf(Shelf::Blobs)].map(|dir| dir.join("mine.txt"));
    let leftover = disk.begin(&disk.shelf(Shelf::Blobs)).unwrap();
    for path in &foreign {
        fs::write(path, "keep").unwrap();
    }
    age(leftover.path(), 1);
    store.get(&keys[0]).unwrap();

    let size = store.stats().unwrap().bytes;
    store.keep_under(2 * size).unwrap();
    assert_eq!(store.stats().unwrap().bytes, size);
    store.keep_under(size / 6 * 5 + LARGE as u64 / 10).unwrap();
    assert_eq!(
        keys.map(|key| fixture.restore(&key).is_some()),
        [true, false, true]
    );
    assert!(!leftover.path().exists());
    assert_eq!(store.gc(0).unwrap().bytes, 0);
    assert!(foreign.iter().all(|path| path.exists()));
}

#[test]
fn a_lost_size_is_counted_again() {
    let fixture = Fixture::new();
    fixture.put_sample("x");
    fs::write(fixture.store.dir().join("store-v2/size"), b"\xff").unwrap();
    fixture.store.keep_under(1000).unwrap();
    assert_eq!(fixture.store.stats().unwrap(), Stats::default());
}

#[test]
fn builds_beside_a_collection_get_the_right_bytes_or_a_miss() {
    let fixture = Fixture::new();
    std::thread::scope(|scope| {
        let builds = [(); 3].map(|()| {
            scope.spawn(|| {
                for name in ["x", "y"].repeat(20) {
                    if let Some(folder) = fixture.restore(&fixture.put_sample(name)) {
                        assert!(fs::read(folder.join("b")).unwrap() == large(name));
                    }
                }
            })
        });
        while !builds.iter().all(|build| build.is_finished()) {
            Store::open(fixture.store.dir().into()).gc(0).unwrap();
        }
    });
    assert_eq!(fixture.store.damaged(), 0);
}

#[test]
fn a_read_only_cache_gives_hits_and_skips_writes() {
    let fixture = Fixture::new();
    let old = fixture.put_sample("old");
    for shelf in [Shelf::Blobs, Shelf::Results] {
        let read_only = fs::Permissions::from_mode(0o555);
        fs::set_permissions(fixture.store.disk.shelf(shelf), read_only).unwrap();
    }
    // Capabilities belong to a thread, and with them root would write anyway.
    let mut powers = rustix::thread::capabilities(None).unwrap();
    powers.effective = rustix::thread::CapabilitySet::empty();
    rustix::thread::set_capabilities(None, powers).unwrap();

    let new = fixture.put_sample("new");
    assert_eq!(fixture.store.get(&new), None);
    assert!(fixture.restore(&old).is_some());
    assert_eq!(fixture.store.warnings().len(), 1);
    for shelf in [Shelf::Blobs, Shelf::Results] {
        let writable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(fixture.store.disk.shelf(shelf), writable).unwrap();
    }
}

#[test]
fn logs_come_back_whole_until_they_are_huge() {
    let fixture = Fixture::new();
    let stored = |size: usize| {
        let mut log = LogWriter::new(fixture.dir.path());
        log.push(b"first\xff");
        log.push(&vec![b'.'; size]);
        log.push(b"last");
        assert_eq!(log.tail(4), b"last");
        let key = fixture.put("log", &fixture.folder(), &log);
        let (entry, mut text) = (fixture.store.get(&key).unwrap(), Vec::new());
        fixture.store.log(&entry, &mut text).unwrap();
        assert!(text.starts_with(b"first\xff") && text.ends_with(b"last"));
        text
    };
    for size in [0, 50_000, 3 << 20] {
        assert_eq!(stored(size).len(), size + 10);
    }
    let cut = stored(70 << 20);
    assert!(cut.len() < 67 << 20);
    assert!(cut[64 << 20..].starts_with(b"\n[graph: 5242880 bytes of output left out]"));
}
