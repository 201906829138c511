//! Which files are a crate's.

use crate::modules::modules;
use crate::test_folders::{self, is_in_test_folder};
use crate::{CargoWorkspace, Crate, FileTree, NamedPath, PathKind, cargo_files, path};
use std::collections::BTreeSet;

/// Folders where prose, and a nested manifest, are data for the crate around them.
const DATA_FOLDERS: [&str; 6] = [
    "tests",
    "benches",
    "fixtures",
    "testdata",
    "test_data",
    "templates",
];

const NOTICES: [&str; 8] = [
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "COPYRIGHT",
    "CHANGELOG",
    "NOTICE",
    "AUTHORS",
];

/// How many symbolic links to folders one path may go through, so that a loop ends.
const MOST_LINKS: usize = 2;

/// Whether a file is only there to be read by people, unless a source includes it.
pub fn is_documentation(file: &str) -> bool {
    let name = path::name(file);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_notice =
        (stem.split(['-', '_', '.']).next()).is_some_and(|word| NOTICES.contains(&word));
    let is_prose = match extension.to_ascii_lowercase().as_str() {
        "md" | "markdown" | "rst" | "adoc" => true,
        "" | "txt" if is_notice => true,
        // As in `LICENSE.MIT`.
        _ if is_notice && extension.starts_with(char::is_uppercase) => true,
        "txt" | "png" | "jpg" | "jpeg" | "gif" | "svg" | "webp" | "pdf" => {
            is_in(file, &["doc", "docs"])
        }
        _ => false,
    };
    is_prose && (name == "README.md" || !is_in(file, &DATA_FOLDERS))
}

fn is_in(file: &str, folders: &[&str]) -> bool {
    (path::parent(file).split('/')).any(|part| folders.contains(&part))
}

/// `place` if it is a file, or else the files beneath it that git does not ignore.
pub fn files_beneath(files: &dyn FileTree, place: &str) -> Vec<String> {
    match files.kind(place) {
        Some(PathKind::Folder) => walk(files, place, false, |_| true),
        Some(_) => vec![place.into()],
        None => Vec::new(),
    }
}

fn walk(
    files: &dyn FileTree,
    folder: &str,
    with_ignored: bool,
    enter: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut found = Vec::new();
    let mut pending = vec![(folder.to_owned(), 0)];
    while let Some((folder, links)) = pending.pop() {
        let entries = match with_ignored {
            true => files.list_all(&folder),
            false => files.list(&folder),
        };
        for entry in entries {
            let child = path::join(&folder, &entry.name);
            let is_link = entry.kind == PathKind::Symlink;
            let is_folder = entry.kind == PathKind::Folder
                || is_link && links < MOST_LINKS && files.kind(&child) == Some(PathKind::Folder);
            if !is_folder {
                found.push(child);
            } else if enter(&child) {
                found.extend(is_link.then(|| child.clone()));
                pending.push((child, links + usize::from(is_link)));
            }
        }
    }
    found
}

/// A crate's files. Each list is sorted.
#[derive(Debug, PartialEq)]
pub struct CrateSources {
    pub all: Vec<String>,
    /// Those that building its library and programs may read.
    pub without_tests: Vec<String>,
    /// Those that a source names by a path, and those that lie outside the crate's folder.
    pub named: Vec<String>,
}

impl CargoWorkspace {
    /// The files in a crate's folder and those that its sources name. Left out are nested crates,
    /// plain documentation, target files, `.github/` and what [`Self::facts`] covers.
    pub fn sources(&self, files: &dyn FileTree, index: usize) -> CrateSources {
        let own = &self.crates[index];
        let is_input = |file: &String| {
            let is_target_file = matches!(&**file, "graph.kdl" | "graph.local.kdl")
                || file.starts_with("targets/") && file.ends_with(".kdl");
            !is_target_file
                && !self.cargo_files.contains(file)
                && !is_documentation(path::beneath(&own.folder, file).unwrap_or(file))
        };
        // Where git ignores even the manifest, its rules say nothing of what is a source.
        let is_ignored = !files
            .list(&own.folder)
            .iter()
            .any(|it| it.name == "Cargo.toml");
        let found = walk(files, &own.folder, is_ignored, |folder| {
            self.owns(files, own, folder)
        });
        let (tests, others): (Vec<_>, Vec<_>) = (found.into_iter().filter(is_input))
            .partition(|file| is_in_test_folder(&own.folder, file));
        let mut search = SourceScan {
            workspace: self,
            files,
            own,
            tests: tests.iter().collect(),
            all: BTreeSet::new(),
            named: BTreeSet::new(),
            scanned: BTreeSet::new(),
        };
        search.add(&others, &own.entries);
        let without_tests = Vec::from_iter(search.all.iter().cloned());
        search.add(&tests, &own.test_entries);
        CrateSources {
            all: search.all.into_iter().collect(),
            without_tests,
            named: search.named.into_iter().collect(),
        }
    }

    /// Whether a folder beneath a crate's own is part of that crate.
    fn owns(&self, files: &dyn FileTree, own: &Crate, folder: &str) -> bool {
        let inside = path::beneath(&own.folder, folder).unwrap_or(folder);
        if matches!(inside, "target" | "graph-out" | ".github")
            || self.vendors.iter().any(|vendor| vendor == folder)
        {
            return false;
        }
        let manifest = path::join(folder, "Cargo.toml");
        if files.kind(&manifest).is_none() {
            return true;
        }
        let is_data =
            is_in(&path::join(inside, "Cargo.toml"), &DATA_FOLDERS) || is_in(inside, &["src"]);
        is_data && !self.cargo_files.contains(&manifest)
    }
}

/// Follows the paths in a crate's sources.
struct SourceScan<'a> {
    workspace: &'a CargoWorkspace,
    files: &'a dyn FileTree,
    own: &'a Crate,
    /// The files in its test folders.
    tests: BTreeSet<&'a String>,
    all: BTreeSet<String>,
    named: BTreeSet<String>,
    scanned: BTreeSet<String>,
}

impl SourceScan<'_> {
    /// Adds files of the crate's folder, entry files, and all that those name.
    fn add(&mut self, in_folder: &[String], entries: &[String]) {
        let (files, own) = (self.files, self.own);
        self.all.extend(in_folder.iter().cloned());
        let is_file = |file: &&String| files.kind(file) == Some(PathKind::File);
        let mut named: BTreeSet<String> = entries.iter().filter(is_file).cloned().collect();
        let rust = in_folder.iter().filter(|file| file.ends_with(".rs"));
        let mut pending = Vec::from_iter(rust.chain(&named).cloned());
        while let Some(source) = pending.pop() {
            if !self.scanned.insert(source.clone()) {
                continue;
            }
            for path in self.paths_in(&source) {
                if path.is_guess {
                    self.add_mention(&path, &mut named);
                    continue;
                }
                for file in resolve(files, own, &source, &path) {
                    pending.extend(path.is_source.then(|| file.clone()));
                    named.insert(file);
                }
            }
        }
        self.all.extend(named.iter().cloned());
        self.named.extend(named);
    }

    fn paths_in(&self, source: &String) -> Vec<NamedPath> {
        let mut paths = self.files.named_by(source).to_vec();
        // No folder brings this source's modules along, or one of them may be `mod tests;`.
        if !self.all.contains(source) || path::parent(source) == self.own.folder {
            let bytes = self.files.read(source).unwrap_or_default();
            paths.extend(modules(&bytes, true).into_iter().map(|module| NamedPath {
                in_module: true,
                ..module
            }));
        }
        paths
    }

    fn add_mention(&mut self, mention: &NamedPath, named: &mut BTreeSet<String>) {
        if cargo_files::is_named_so(&mention.path)
            && let Some(file) = (self.workspace).mentioned_file(&self.own.folder, &mention.path)
        {
            named.insert(file);
        }
        let mut parts = mention.path.split('/');
        if !parts.any(|it| test_folders::FOLDERS.contains(&it)) {
            return;
        }
        let Some(place) = mentioned(self.files, &self.own.folder, mention) else {
            return;
        };
        if is_in_test_folder(&self.own.folder, &path::join(&place, "file")) {
            let own = self.tests.range::<String, _>(&place..);
            let own = own.take_while(|file| file.starts_with(&place));
            self.all.extend(own.map(|&file| file.clone()));
        } else {
            named.extend(files_beneath(self.files, &place));
        }
    }
}

/// The files that a path in `source` may stand for.
fn resolve(files: &dyn FileTree, own: &Crate, source: &str, named: &NamedPath) -> Vec<String> {
    let mut bases = vec![match named.from_crate {
        true => own.folder.as_str(),
        false => path::parent(source),
    }];
    bases.extend(source.strip_suffix(".rs").filter(|_| named.in_module));
    (bases.into_iter())
        .map(|base| path::join(base, &named.path))
        // A path to the crate's folder or one around it is a starting point, and names nothing.
        .filter(|place| !path::ancestors(&own.folder).any(|ancestor| ancestor == place))
        .filter(|place| {
            path::beneath("", place).is_some() || files.kind(place) == Some(PathKind::File)
        })
        .flat_map(|place| files_beneath(files, &place))
        .collect()
}

/// The file or folder that a mention leads to. A pattern or a format string leads to its folder.
fn mentioned(files: &dyn FileTree, crate_folder: &str, mention: &NamedPath) -> Option<String> {
    let place = path::join(crate_folder, &mention.path);
    path::beneath("", &place)?;
    for candidate in path::ancestors(&place) {
        if files.kind(candidate).is_some() {
            return Some(candidate.into());
        } else if test_folders::FOLDERS.contains(&path::name(candidate)) {
            break;
        }
    }
    None
}
