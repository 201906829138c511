//! All that a unit could learn of the workspace during one action, as named facts.
//!
//! A file's fact goes by its absolute path, and so does the listing of a folder. What the action
//! may not read has no fact, just like what is not there.

use crate::action::Action;
use crate::layout::{names, text};
use graph_cache::Digest;
use graph_crates::path::{ancestors, beneath, join, name, parent};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// For what was not watched. A downloaded package is taken to read no Rust of the workspace's.
pub(crate) const EVERYTHING: &str = "everything";
pub(crate) const EVERYTHING_BUT_RUST: &str = "everything but Rust";
/// All that chooses which units Cargo uses: the command, the manifests and the files' names.
pub(crate) const REQUEST: &str = "request";
/// There only where a program can set variables and write files before Cargo starts: all that
/// these may follow from, save Rust sources.
pub(crate) const PRELUDE: &str = "prelude";
/// There only while the sandbox is off.
pub(crate) const UNCONFINED: &str = "unconfined";

/// No path holds it.
const LINK_MARK: char = '\0';

/// That a folder is there.
pub(crate) fn folder_fact(path: &str) -> String {
    format!("{path}/")
}

/// Where a symlink leads.
pub(crate) fn link_fact(path: &str) -> String {
    format!("{path}{LINK_MARK}")
}

/// What a name on `PATH` leads to.
pub(crate) fn program_fact(name: &str) -> String {
    format!("program {name}")
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct View {
    facts: BTreeMap<String, Digest>,
    /// The folders of the local packages that it may build, with their names. A vendored one has
    /// no name.
    packages: BTreeMap<String, String>,
    root: String,
    /// `graph`'s own files. Those that a unit can use, such as the tools, have other facts.
    state: String,
    /// Since 1970.
    began: Duration,
}

impl View {
    /// The action runs in `place`: the root, or its private copy.
    pub(crate) fn of(
        [root, place, state]: [&Path; 3],
        action: &Action<'_>,
        open_ended: bool,
    ) -> Self {
        let has_prelude = open_ended || place != root;
        let packages = match open_ended {
            true => &action.readable_packages(root),
            false => &action.packages,
        };
        let (root, place) = (text(root), text(place));
        let vendored = action.files.keys().filter(|it| name(it) == "Cargo.toml");
        let vendored = vendored.map(|manifest| (parent(manifest), ""));
        let packages = vendored.chain(packages.iter().map(|it| (&*it.folder, &*it.name)));
        let mut view = Self {
            facts: files([&root, &place], action),
            packages: packages
                .map(|(folder, name)| (join(&place, folder), name.to_owned()))
                .collect(),
            root,
            state: text(state),
            began: file_clock(),
        };
        let is_manifest = |it: &str| matches!(name(it), "Cargo.toml" | "Cargo.lock");
        let all_names = Vec::from_iter(view.facts.keys());
        let request = Digest::of_value(&(action.command, all_names, view.digest(is_manifest)));
        view.add_programs(action.env.get("PATH").unwrap_or(&""));
        if action.confined {
            view.add_folders();
        } else {
            view.facts.insert(UNCONFINED.into(), Digest::default());
        }
        let but_rust = view.digest(|it| !it.ends_with(".rs"));
        let summaries = [
            (EVERYTHING, Some(view.digest(|_| true))),
            (EVERYTHING_BUT_RUST, Some(but_rust)),
            (REQUEST, Some(request)),
            (
                PRELUDE,
                has_prelude.then(|| Digest::of_value(&(action.command, but_rust))),
            ),
        ];
        let summaries = summaries.map(|(name, fact)| Some((name.to_owned(), fact?)));
        view.facts.extend(summaries.into_iter().flatten());
        view
    }

    fn digest(&self, counts: impl Fn(&str) -> bool) -> Digest {
        let facts = self.facts.iter().filter(|(name, _)| counts(name));
        Digest::of_value(&Vec::from_iter(facts))
    }

    fn add_folders(&mut self) {
        let mut listings = BTreeMap::<&str, BTreeSet<&str>>::new();
        let paths = self.facts.keys().map(String::as_str);
        for mut path in paths.filter(|it| it.starts_with('/') && !it.ends_with(LINK_MARK)) {
            while path != "/" && listings.entry(parent(path)).or_default().insert(name(path)) {
                path = parent(path);
            }
        }
        let mut facts = Vec::new();
        for (folder, names) in listings {
            // The system's folders hold much more than the inputs that lie in them.
            if beneath(&self.root, folder).is_some() || self.is_in_package(folder) {
                facts.push((folder.to_owned(), listing(&names)));
                facts.push((folder_fact(folder), Digest::default()));
            }
        }
        self.facts.extend(facts);
    }

    /// Which file each name leads to. The record holds their contents.
    fn add_programs(&mut self, search: &str) {
        for folder in search.split(':').map(Path::new) {
            for name in names(folder) {
                let identity = || Digest::of_value(&destination(&folder.join(&name)));
                self.facts
                    .entry(program_fact(&name))
                    .or_insert_with(identity);
            }
        }
    }

    fn is_in_package(&self, folder: &str) -> bool {
        ancestors(folder).any(|it| self.builds(it))
    }

    pub(crate) fn fact(&self, name: &str) -> Option<Digest> {
        if !self.is_undeclared(name) {
            return self.facts.get(name).copied();
        }
        Some(match on_disk(name)? {
            _ if name.ends_with('/') => Digest::default(),
            file if file.is_dir() => listing(&BTreeSet::from_iter(names(Path::new(name)))),
            file => Digest::of_value(&changed_at(&file)),
        })
    }

    /// Whether [`Self::fact`] may no longer tell how this was during the action.
    pub(crate) fn has_lost(&self, name: &str, was_there: bool) -> bool {
        let is_new = |file| !name.ends_with('/') && changed_at(&file) >= self.began;
        self.is_undeclared(name) && on_disk(name).map_or(was_there, |it| !was_there || is_new(it))
    }

    /// With no sandbox, anything in the workspace can be read.
    fn is_undeclared(&self, name: &str) -> bool {
        self.facts.contains_key(UNCONFINED)
            && !self.facts.contains_key(name)
            && beneath(&self.root, name).is_some()
            && beneath(&self.state, name).is_none()
    }

    /// Whether the package in this folder is a local one that the action may build.
    pub(crate) fn builds(&self, folder: &str) -> bool {
        self.packages.contains_key(folder)
    }

    pub(crate) fn folder_of(&self, package: &str) -> Option<&str> {
        let mut packages = self.packages.iter();
        packages.find_map(|(folder, name)| (name == package).then_some(&**folder))
    }
}

fn listing(names: &BTreeSet<impl Serialize>) -> Digest {
    Digest::of_value(names)
}

/// What a fact's name speaks of.
fn on_disk(name: &str) -> Option<Metadata> {
    match name.strip_suffix(LINK_MARK) {
        Some(link) => fs::symlink_metadata(link).ok().filter(Metadata::is_symlink),
        None => fs::metadata(name).ok(),
    }
}

/// Where a link leads, or the text of the short script that stands for a compiler.
fn destination(program: &Path) -> Option<String> {
    const LONGEST_SCRIPT: u64 = 512;
    if let Ok(linked) = fs::read_link(program) {
        return Some(text(&linked));
    }
    let file = fs::metadata(program).ok()?;
    (file.is_file() && file.len() <= LONGEST_SCRIPT).then(|| fs::read_to_string(program).ok())?
}

/// Each file under every name that it has.
fn files([root, place]: [&str; 2], action: &Action<'_>) -> BTreeMap<String, Digest> {
    let mut facts = BTreeMap::new();
    let contents = action.files.iter().map(|(&path, it)| (path, Some(it)));
    for (path, content) in contents.chain(action.readable.iter().map(|&path| (path, None))) {
        let source = join(root, path);
        let mut file = fs::symlink_metadata(&source).ok();
        let mut aliases = vec![join(place, path)];
        if let Some(link) = file.as_ref().filter(|it| it.is_symlink()) {
            let state = Digest::of_value(&changed_at(link));
            facts.extend([&aliases[0], &source].map(|it| (link_fact(it), state)));
            aliases.extend(fs::canonicalize(&source).map(|real| text(&real)));
            file = fs::metadata(&source).ok();
        }
        // With its change time, a file edited during a run differs even once it is put back.
        let state = Digest::of_value(&(content, file.as_ref().map(changed_at)));
        facts.extend(aliases.into_iter().chain([source]).map(|it| (it, state)));
    }
    for (from, to) in &action.placed {
        facts.insert(join(place, to), facts[&join(root, from)]);
    }
    facts
}

pub(crate) fn changed_at(file: &Metadata) -> Duration {
    Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
}

/// No file that changes from now on gets an earlier time than this.
pub(crate) fn file_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::RealtimeCoarse)).unwrap_or_default()
}
