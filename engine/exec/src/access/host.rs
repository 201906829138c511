//! What a build has learnt of the paths outside the inputs: the system's, and those of the tools.

use super::loader::{LIBRARY_CACHE, Libraries, interpreter_of};
use super::{Base, FileInfo, Relocation, listing, names_on_disk};
use graph_action::Location;
use graph_action::layout::split;
use graph_cache::walk::Found;
use graph_cache::{Digest, Digests, Hashed, Root, Stamp, Stamps};
use graph_process::SystemFolders;
use graph_tools::Packages;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs};

pub(super) const CPUINFO: &str = "/proc/cpuinfo";

pub(crate) static PROCESSOR: LazyLock<Digest> = LazyLock::new(|| {
    let names = [
        "vendor_id",
        "cpu family",
        "model",
        "flags",
        "cache size",
        "Features",
        "CPU ",
        "isa",
        "uarch",
    ];
    let text = fs::read_to_string(CPUINFO).unwrap_or_default();
    Digest::of_value(&BTreeSet::from_iter(
        text.lines()
            .filter(|line| names.iter().any(|name| line.starts_with(name))),
    ))
});

/// The stamp of a path in [`HostTrace::stamps`](super::HostTrace::stamps) whose times say nothing of its content.
pub fn stamp_by_content(path: &[u8]) -> Option<Stamp> {
    (path == CPUINFO.as_bytes()).then(|| Stamp::from_digest(&PROCESSOR))
}

/// This machine, as one build finds it. Each file is looked at once.
pub struct Host {
    pub root: Root,
    pub location: Location,
    pub digests: Digests,
    pub system: SystemFolders,
    /// The user's home, or nothing if that is no folder of its own.
    pub home: String,
    /// The workspace has a name for the system, which stands for all that is read in its folders.
    pub(super) names_system: bool,
    pub(crate) paths: Relocation,
    files: RwLock<HostFiles>,
    generation: AtomicU64,
    libraries: Mutex<Option<(Stamp, Arc<Libraries>)>>,
    packages: Mutex<Option<Arc<(Digest, Stamps)>>>,
}

pub(crate) type HostFiles = FxHashMap<String, Arc<HostFile>>;

pub(crate) struct HostFile {
    pub info: FileInfo,
    /// For an absent path: the length of a folder's path above it, and a stamp of that folder. While
    /// that holds, the path stays absent, so one `stat` does for all that a search did not find.
    pub witness: Option<(usize, Stamp)>,
    /// The digest of its bytes or of its names.
    pub(super) content: OnceLock<Digest>,
    interpreter: OnceLock<Option<String>>,
    /// For the file that marks one of Cargo's downloads as complete.
    pub(super) is_in_a_copy: OnceLock<bool>,
}

/// The rest of `path`, if it is `folder` or lies in it.
pub(crate) fn within<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    // Most paths fail this test, which is quicker than comparing them.
    let rest = match path.as_bytes().get(folder.len()) {
        Some(b'/') => &path[folder.len() + 1..],
        None if path.len() == folder.len() => "",
        _ => return None,
    };
    (!folder.is_empty() && path.starts_with(folder)).then_some(rest)
}

impl Host {
    pub fn new(root: Root, location: Location, digests: Digests, names_system: bool) -> Self {
        let home = env::home_dir().and_then(|it| it.canonicalize().ok());
        let system = SystemFolders::around(root.path());
        let home = home.filter(|it| it.parent().is_some() && !system.contains(it));
        let home = home
            .and_then(|it| it.into_os_string().into_string().ok())
            .unwrap_or_default();
        Self {
            paths: Relocation::new([(Base::Work, &*location.root), (Base::Home, &*home)]),
            root,
            location,
            digests,
            system,
            home,
            names_system,
            files: RwLock::default(),
            generation: AtomicU64::new(0),
            libraries: Mutex::default(),
            packages: Mutex::default(),
        }
    }

    /// For after something that may have changed the machine.
    pub fn forget(&self) {
        self.files.write().clear();
        *self.packages.lock() = None;
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    /// Changes whenever it forgets.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    /// A text with the paths of the checkout and of the user's home taken out.
    pub fn portable(&self, text: &str) -> Vec<u8> {
        self.paths.normalize(text.as_bytes()).into_owned()
    }

    pub(super) fn file(&self, path: &str) -> Arc<HostFile> {
        let known = self.files.read().get(path).cloned();
        known.unwrap_or_else(|| {
            let folder = split(path).0;
            let above = (folder.len() > 1).then(|| self.file(folder));
            let witness = above.and_then(|above| match above.info.found {
                Found::Absent => above.witness.or(Some((folder.len(), Stamp::ABSENT))),
                Found::Folder if above.info.is_settled() => Some((folder.len(), above.info.stamp)),
                _ => None,
            });
            let file = HostFile::new(FileInfo::of(path), witness);
            if !file.info.stamp.is_young() {
                self.files.write().insert(path.to_owned(), file.clone());
            }
            file
        })
    }

    pub(super) fn libraries(&self, file: &HostFile) -> Arc<Libraries> {
        let mut known = self.libraries.lock();
        known.take_if(|(stamp, _)| !stamp.holds(file.info.stamp));
        let read = || {
            (
                file.info.stamp,
                Libraries::parse(&fs::read(LIBRARY_CACHE).unwrap_or_default()).into(),
            )
        };
        known.get_or_insert_with(read).1.clone()
    }

    pub(super) fn packages(&self) -> Arc<(Digest, Stamps)> {
        let list = || {
            let Packages { digest, watched } = graph_tools::installed_packages(Path::new("/"));
            let stamps = watched
                .iter()
                .map(|it| (it.as_os_str().as_encoded_bytes(), Stamp::of(it)));
            Arc::new((digest, stamps.collect()))
        };
        self.packages.lock().get_or_insert_with(list).clone()
    }
}

impl HostFile {
    pub(super) fn new(info: FileInfo, witness: Option<(usize, Stamp)>) -> Arc<Self> {
        Arc::new(Self {
            witness: witness.filter(|_| info.found == Found::Absent),
            info,
            content: OnceLock::new(),
            interpreter: OnceLock::new(),
            is_in_a_copy: OnceLock::new(),
        })
    }

    pub(crate) fn interpreter(&self, path: &str) -> Option<String> {
        self.interpreter
            .get_or_init(|| interpreter_of(path))
            .clone()
    }

    /// Whether what was learnt of it is still true, and has been all along.
    pub(crate) fn is_unchanged(&self, path: &str, was_read: bool) -> bool {
        if self.info.stamp.holds(Stamp::of(path)) {
            return true;
        }
        let (then, now) = (&self.info, FileInfo::of(path));
        let content = self.content.get().filter(|_| was_read);
        match content {
            _ if (&then.found, then.mode) != (&now.found, now.mode) => false,
            Some(names) if then.found == Found::Folder => *names == listing(names_on_disk(path)),
            Some(bytes) => {
                then.stamp.agrees(now.stamp)
                    && Hashed::read(path.as_ref()).is_ok_and(|it| it.digest == *bytes)
            }
            None => true,
        }
    }
}
