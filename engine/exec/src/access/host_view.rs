//! The machine as one action finds it: what it may read there, and the states of its accesses.

use super::host::CPUINFO;
use super::loader::LIBRARY_CACHE;
use super::{Access, Base, FileInfo, Use, listing, names_on_disk};
use super::{Host, HostFile, HostFiles, HostTrace, PROCESSOR, within};
use crate::Toolchain;
use crate::toolchain::all_links;
use graph_action::layout::{ancestors, join, normalize, split};
use graph_action::{ActionSpec, Origin};
use graph_cache::store::Content;
use graph_cache::walk::Found;
use graph_cache::{Digest, FileKind, Stamp, Stamps};
use std::collections::BTreeSet;
use std::iter;
use std::sync::Arc;

/// The host as one action finds it, which decides what may be read.
#[derive(Clone, Copy)]
pub struct HostView<'a> {
    pub host: &'a Host,
    pub toolchain: &'a Toolchain,
    pub spec: &'a ActionSpec,
}

impl HostView<'_> {
    /// Views with the same digest give the same states.
    pub fn digest(&self) -> Digest {
        let mut outside = self.readable_inputs().peekable();
        let policy = &self.spec.policy;
        let tag = u16::from(policy.confined) | u16::from(policy.writable_inputs) << 1;
        let usual = self.toolchain.digest.tagged(tag);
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
            || !graph_process::landlock_is_enforced()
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
                // From a private copy, `..` leads to other files.
                let is_above = *base == Base::Beside && path.starts_with("..");
                let path = self.real(*base, path);
                let state = self.state(&path, &file(&path, *how), *how);
                match is_above && self.spec.policy.writable_inputs {
                    true => Digest::of_value(&state),
                    false => state,
                }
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
