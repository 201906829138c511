//! The states of the paths outside an action's inputs: the system's, and those of its tools.

use super::loader::{LIBRARY_CACHE, Libraries, interpreter_of};
use super::{Access, Base, FileInfo, Relocation, Use, listing, names_on_disk};
use crate::Toolchain;
use crate::toolchain::all_links;
use graph_action::layout::{ancestors, join, normalize, split};
use graph_action::{ActionSpec, Location, Origin};
use graph_cache::store::Content;
use graph_cache::walk::Found;
use graph_cache::{Digest, Digests, FileKind, Hashed, Root, Stamp, Stamps};
use graph_process::SystemFolders;
use graph_tools::Packages;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, fs, iter};

const CPUINFO: &str = "/proc/cpuinfo";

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

/// The stamp of a path in [`HostTrace::stamps`] whose times say nothing of its content.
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
    names_system: bool,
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
    content: OnceLock<Digest>,
    interpreter: OnceLock<Option<String>>,
    /// For the file that marks one of Cargo's downloads as complete.
    pub(super) is_in_a_copy: OnceLock<bool>,
}

/// The part of a trace that lies outside the inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostTrace {
    /// Sorted.
    pub accesses: Vec<(Access, Digest)>,
    /// The digest of the accesses alone, and with their states.
    pub list: Digest,
    pub state: Digest,
    /// While these hold, so do the states.
    #[serde(skip)]
    pub stamps: Stamps,
}

/// The host as one action finds it, which decides what may be read.
#[derive(Clone, Copy)]
pub struct HostView<'a> {
    pub host: &'a Host,
    pub toolchain: &'a Toolchain,
    pub spec: &'a ActionSpec,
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

    fn file(&self, path: &str) -> Arc<HostFile> {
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

    fn libraries(&self, file: &HostFile) -> Arc<Libraries> {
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

    fn packages(&self) -> Arc<(Digest, Stamps)> {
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
    fn new(info: FileInfo, witness: Option<(usize, Stamp)>) -> Arc<Self> {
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

impl Default for HostTrace {
    fn default() -> Self {
        Self::new(Vec::new(), Stamps::default())
    }
}

impl HostTrace {
    pub fn new(accesses: Vec<(Access, Digest)>, stamps: Stamps) -> Self {
        let list = Digest::of_value(&Vec::from_iter(accesses.iter().map(|(access, _)| access)));
        Self {
            list,
            state: Digest::of_value(&accesses),
            accesses,
            stamps,
        }
    }

    /// The union of several. The error is an access that they saw in two states.
    pub fn merged(all: &[Arc<Self>]) -> Result<Arc<Self>, Access> {
        if let [only] = all {
            return Ok(only.clone());
        }
        let mut accesses = FxHashMap::default();
        for (access, state) in all.iter().flat_map(|it| &it.accesses) {
            if accesses
                .insert(access, *state)
                .is_some_and(|other| other != *state)
            {
                return Err(access.clone());
            }
        }
        let mut accesses =
            Vec::from_iter(accesses.into_iter().map(|(it, state)| (it.clone(), state)));
        accesses.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let stamps = Stamps::union(all.iter().map(|it| it.stamps.list()));
        Ok(Self::new(accesses, stamps).into())
    }
}

impl HostView<'_> {
    /// Views with the same digest give the same states.
    pub fn digest(&self) -> Digest {
        let mut outside = self.readable_inputs().peekable();
        let usual = self
            .toolchain
            .digest
            .tagged(self.spec.policy.confined.into());
        match outside.peek() {
            None => usual,
            Some(_) => Digest::of_value(&(usual, Vec::from_iter(outside))),
        }
    }

    /// The inputs that are read from the disk as a tool is: those outside the root, and the folders
    /// of vendored crates.
    pub(crate) fn readable_inputs(&self) -> impl Iterator<Item = String> {
        let inputs = &self.spec.inputs;
        let outside = inputs.starting_with("/").chain(inputs.starting_with("../"));
        let outside = outside.filter(|it| matches!(it.content, Content::File { .. }));
        let all = inputs.iter().take(if self.spec.policy.cargo.is_some() {
            usize::MAX
        } else {
            0
        });
        let vendored = all.filter(|it| {
            it.origin == Origin::Manifest && matches!(it.content, Content::Folder { .. })
        });
        outside
            .chain(vendored)
            .map(|it| self.host.location.absolute(&it.path))
    }

    /// The real paths of the folders beside the root, or beside one above it, that hold inputs which
    /// are found from the root. Another checkout has its own.
    pub(crate) fn neighbours(&self) -> BTreeSet<String> {
        let inputs = &self.spec.inputs;
        // Where a symlink leads out, that file is an input by its absolute path.
        let has_absolute = inputs.starting_with("/").next().is_some();
        let ends = inputs.iter().take_while(|_| has_absolute);
        let ends = ends.filter_map(|it| match &it.content {
            Content::Symlink { target } if !target.starts_with('/') => {
                Some(normalize(&join(split(&it.path).0, target)))
            }
            _ => None,
        });
        let neighbour = |path: String| {
            let rest = path.trim_start_matches("../");
            let end = path.len() - rest.len() + rest.find('/').unwrap_or(rest.len());
            (path.starts_with("..")).then(|| self.host.location.absolute(&path[..end]))
        };
        let declared = inputs.starting_with("../").map(|it| it.path.clone());
        declared.chain(ends).filter_map(neighbour).collect()
    }

    pub(crate) fn may_read(&self, path: &str) -> bool {
        let holds = |folder: &str| within(folder, path).is_some();
        !self.spec.policy.confined
            || self.host.system.contains(path.as_ref())
            || self.toolchain.readable.iter().any(|it| holds(it))
            || self.toolchain.downloads.iter().any(|it| holds(it))
            || self.readable_inputs().any(|it| holds(&it))
            || holds(&all_links(&self.host.location))
    }

    pub(crate) fn file(&self, path: &str) -> Arc<HostFile> {
        // It need not be on disk for a lookup.
        let found = match within(&self.toolchain.folder, path) {
            None => return self.host.file(path),
            Some("") => Found::Folder,
            Some(name) => self
                .toolchain
                .links
                .get(name)
                .cloned()
                .map_or(Found::Absent, Found::Link),
        };
        HostFile::new(FileInfo::made_up(found), None)
    }

    /// The name of a real path. One that was reached by climbing out of the root is named so too.
    pub(crate) fn name(&self, path: &str, by_climbing: bool) -> (Base, String) {
        let Host { location, home, .. } = self.host;
        if let Some(name) = within(&self.toolchain.folder, path) {
            (Base::Tools, name.to_owned())
        } else if let Some(rest) = location.inside(path) {
            (Base::Beside, rest)
        } else if by_climbing {
            let mut folders = ancestors(&location.root).zip(1..);
            let common = folders.find_map(|(folder, steps)| Some((steps, within(folder, path)?)));
            let (steps, rest) = common.unwrap_or((location.root.matches('/').count(), &path[1..]));
            (Base::Beside, join(&vec![".."; steps].join("/"), rest))
        } else if let Some(rest) = within(home, path) {
            (Base::Home, rest.to_owned())
        } else {
            (Base::Top, path[1..].to_owned())
        }
    }

    fn real(&self, base: Base, path: &str) -> String {
        match base {
            Base::Tools => join(&self.toolchain.folder, path),
            Base::Home => normalize(&format!("{}/{path}", self.host.home)),
            Base::Beside => self.host.location.absolute(path),
            _ => ["/", path].concat(),
        }
    }

    /// The access for a name on `PATH`.
    pub(crate) fn looking_for(&self, name: &str) -> Access {
        Access::Path(Base::Tools, name.to_owned(), Use::Look)
    }

    /// The access for a tool's own file.
    pub(crate) fn reading(&self, path: &str) -> Access {
        let (base, name) = self.name(path, false);
        Access::Path(base, name, Use::Read)
    }

    pub(crate) fn state(&self, path: &str, file: &HostFile, how: Use) -> Digest {
        let info = &file.info;
        if self.is_as_downloaded(path, info) {
            return Digest::default().tagged(1);
        }
        // The other bits differ between machines that have the same files.
        let mode_bits = match how {
            Use::Mode => Content::MODE_BITS,
            _ => Content::MODE_BITS & !Content::OTHERS_WRITE,
        };
        info.state(how, mode_bits, &self.host.paths, || match info.found {
            Found::Folder if path == self.toolchain.folder => {
                listing(self.toolchain.links.keys().map(|it| (it, FileKind::Other)))
            }
            Found::Folder => *file.content.get_or_init(|| listing(names_on_disk(path))),
            _ if !self.may_read(path) => info.unreadable(),
            _ => *file.content.get_or_init(|| {
                let hashed = self.host.digests.of_shared(path.as_ref(), info.stamp);
                hashed.map_or_else(|_| info.unreadable(), |it| it.digest)
            }),
        })
    }

    /// The present states of these accesses, which are sorted.
    pub fn evaluate(&self, accesses: Vec<Access>) -> HostTrace {
        self.evaluate_with(accesses, &HostFiles::default())
    }

    /// As [`Self::evaluate`], with some files as they were seen before.
    pub(crate) fn evaluate_with(&self, mut accesses: Vec<Access>, seen: &HostFiles) -> HostTrace {
        let host = self.host;
        accesses.retain(|access| {
            let is_systems = match access {
                Access::Path(Base::Top, path, _) => {
                    host.names_system && host.system.contains(self.real(Base::Top, path).as_ref())
                }
                other => matches!(other, Access::Library(_) | Access::Packages),
            };
            !(is_systems && host.names_system)
        });
        let (mut stamps, mut packages, mut last) = (Stamps::default(), None, None);
        let mut file = |path: &str, how: Use| {
            let file = seen.get(path).cloned().unwrap_or_else(|| self.file(path));
            let (path, stamp) = match file.witness {
                Some((length, stamp)) => (&path[..length], stamp),
                None if file.info.found == Found::Folder
                    && !matches!(how, Use::List | Use::Mode) =>
                {
                    (path, Stamp::ANY_FOLDER)
                }
                None => (path, file.info.stamp),
            };
            if within(&self.toolchain.folder, path).is_none() && last != Some(stamp) {
                stamps.push(path, stamp);
            }
            // Neighbours share a witness, and the stamp of a folder that is there names it.
            last = file
                .witness
                .map(|it| it.1)
                .filter(|it| *it != Stamp::ABSENT);
            file
        };
        let mut libraries = None;
        let mut state = |access: &Access| match access {
            Access::Path(.., Use::Write) => {
                Digest::default().tagged(self.spec.policy.confined.into())
            }
            Access::Path(base, path, how) => {
                let path = self.real(*base, path);
                self.state(&path, &file(&path, *how), *how)
            }
            Access::Upwards(name) => {
                let paths = ancestors(&host.location.root)
                    .chain(iter::once("/"))
                    .map(|it| join(it, name));
                let states =
                    paths.map(|path| self.state(&path, &file(&path, Use::Read), Use::Read));
                Digest::of_value(&Vec::from_iter(
                    states
                        .enumerate()
                        .filter(|(_, it)| *it != Digest::default()),
                ))
            }
            Access::Library(name) => libraries
                .get_or_insert_with(|| host.libraries(&file(LIBRARY_CACHE, Use::Read)))
                .state(name),
            Access::Processor => *PROCESSOR,
            _ => packages.insert(host.packages()).0,
        };
        let accesses = Vec::from_iter(
            accesses
                .into_iter()
                .map(|access| (state(&access), access))
                .map(|(state, it)| (it, state)),
        );
        if accesses.iter().any(|it| it.0 == Access::Processor) {
            stamps.push(CPUINFO, Stamp::from_digest(&PROCESSOR));
        }
        for (path, stamp) in packages.iter().flat_map(|it| it.1.list()) {
            stamps.push(path.to_bytes(), stamp);
        }
        HostTrace::new(accesses, stamps)
    }
}
