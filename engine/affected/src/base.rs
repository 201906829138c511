//! The two trees that are compared.

use crate::diff::{BaseEntry, Diff};
use crate::git::Blobs;
use graph_cache::{FileKind, Observation, Root};
use graph_crates::path::{ancestors, name, parent};
use graph_kdl::Overrides;
use graph_plan::{Disk, EntryKind, Planner, Tree, TreeEntry};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};

/// A planner for the working tree that takes no stamps, for a plan that will not be saved.
pub fn unsaved_planner(root: Root, overrides: Overrides) -> Planner {
    Planner::new(Arc::new(WorkingTree(Arc::new(Disk::new(root)))), overrides)
}

/// The working tree, with no stamps taken.
pub(crate) struct WorkingTree(pub Arc<Disk>);

impl Tree for WorkingTree {
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(path)
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<TreeEntry>> {
        self.0.entries(folder)
    }

    fn kind(&self, path: &str) -> FileKind {
        self.0.kind(path)
    }

    fn drop_ignored(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        self.0.drop_ignored(folder, entries)?;
        Ok(Vec::new())
    }
}

/// The merge base, as the working tree with the diff undone. What git calls unchanged is read from
/// disk, so line endings, filters and ignored files cannot make a difference.
pub(crate) struct BaseTree {
    disk: Arc<Disk>,
    diff: Arc<Diff>,
    /// For each folder above a change, what the base has under the names that lead to one.
    undone: FxHashMap<String, BTreeMap<String, Option<EntryKind>>>,
    blobs: Mutex<Option<Blobs>>,
    /// A path in a changed submodule that the plan rests on. Only its new version is at hand.
    pub guessed: OnceLock<String>,
}

impl BaseTree {
    pub(crate) fn new(disk: Arc<Disk>, diff: Arc<Diff>) -> Self {
        let mut undone = FxHashMap::<String, BTreeMap<_, _>>::default();
        // In this order, a file that replaced a folder comes before that folder's files.
        for (git_path, change) in &diff.changes {
            let kind = match change.before {
                BaseEntry::Nothing => None,
                BaseEntry::File(_) => Some(EntryKind::File),
                BaseEntry::Symlink(_) => Some(EntryKind::Symlink),
                BaseEntry::Submodule => Some(EntryKind::Folder),
            };
            undone
                .entry(parent(git_path).into())
                .or_default()
                .insert(name(git_path).into(), kind);
            for folder in ancestors(parent(git_path)).filter(|folder| !folder.is_empty()) {
                let names = undone.entry(parent(folder).into()).or_default();
                names.extend(kind.map(|_| (name(folder).into(), Some(EntryKind::Folder))));
            }
        }
        let mut base = Self {
            disk,
            diff,
            undone,
            blobs: Mutex::default(),
            guessed: OnceLock::new(),
        };
        base.drop_new_folders();
        base
    }

    /// Git has no folder that holds no file.
    fn drop_new_folders(&mut self) {
        let diff = self.diff.clone();
        for (git_path, _) in diff.changes.iter().filter(|it| it.1.is_new()) {
            for folder in ancestors(parent(git_path)).filter(|it| !it.is_empty()) {
                let Some(names) = self.undone.get(folder) else {
                    break;
                };
                let is_new = |name: &String| names.get(name) == Some(&None);
                let on_disk = || self.disk.entries(&diff.on_disk(folder)).unwrap_or_default();
                if self.known_kind(folder).is_some() || !on_disk().iter().all(|it| is_new(&it.name))
                {
                    break;
                }
                let above = self.undone.entry(parent(folder).into()).or_default();
                above.insert(name(folder).into(), None);
            }
        }
    }

    fn note_guess(&self, git_path: &str) {
        let mut above = ancestors(parent(git_path)).filter_map(|it| self.diff.changes.get(it));
        if above.any(|it| it.before == BaseEntry::Submodule && !it.is_missing_submodule) {
            self.guessed.get_or_init(|| git_path.to_owned());
        }
    }

    /// Whether any answer about `path` may differ from the working tree's.
    pub(crate) fn differs(&self, path: &str) -> bool {
        let mut is_changed = false;
        let git_path = self.diff.resolve(path, |git_path| {
            is_changed |= self.diff.changes.contains_key(git_path);
            self.diff.links.get(git_path).cloned()
        });
        is_changed || self.undone.contains_key(&git_path)
    }

    pub(crate) fn differs_behind_a_link(&self) -> bool {
        let mut links = self.diff.links.keys();
        links.any(|git_path| self.differs(&self.diff.on_disk(git_path)))
    }

    /// Ends the `git` that gives files' content.
    pub(crate) fn close(&self) {
        *self.blobs.lock() = None;
    }

    fn blob(&self, id: &str) -> io::Result<Vec<u8>> {
        match &mut *self.blobs.lock() {
            Some(blobs) => blobs.read(id),
            none => none.insert(Blobs::start(&self.diff.repository)?).read(id),
        }
    }

    fn resolve(&self, path: &str) -> String {
        self.diff.resolve(path, |git_path| {
            match self.diff.changes.get(git_path).map(|change| &change.before) {
                Some(BaseEntry::Symlink(id)) => String::from_utf8(self.blob(id).ok()?).ok(),
                Some(_) => None,
                None => self.diff.links.get(git_path).cloned(),
            }
        })
    }

    /// What the base has in a git path, where that is not for the disk to say.
    fn known_kind(&self, git_path: &str) -> Option<FileKind> {
        if let Some(kind) = self
            .undone
            .get(parent(git_path))
            .and_then(|names| names.get(name(git_path)))
        {
            return Some(match kind {
                Some(EntryKind::File) => FileKind::File,
                Some(EntryKind::Folder) => FileKind::Folder,
                _ => FileKind::Absent,
            });
        }
        let above = ancestors(parent(git_path)).find_map(|folder| self.diff.changes.get(folder))?;
        (above.before != BaseEntry::Submodule).then_some(FileKind::Absent)
    }

    fn undo(&self, git_path: &str, entries: &mut Vec<TreeEntry>) {
        let Some(names) = self.undone.get(git_path) else {
            return;
        };
        entries.retain(|entry| !names.contains_key(&entry.name));
        entries.extend(names.iter().filter_map(|(name, kind)| {
            Some(TreeEntry {
                name: name.clone(),
                kind: (*kind)?,
            })
        }));
        entries.sort_unstable();
    }
}

impl Tree for BaseTree {
    fn commit(&self) -> Option<&str> {
        Some(&self.diff.base)
    }

    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let git_path = self.resolve(path);
        match self
            .diff
            .changes
            .get(&git_path)
            .map(|change| &change.before)
        {
            Some(BaseEntry::File(id)) => self.blob(id).map(Some),
            _ if self.known_kind(&git_path).is_some() => Ok(None),
            _ => {
                // A source counts as changed for all that have it, whatever it names.
                (!git_path.ends_with(".rs")).then(|| self.note_guess(&git_path));
                self.disk.read(&self.diff.on_disk(&git_path))
            }
        }
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<TreeEntry>> {
        let git_path = self.resolve(folder);
        if self
            .known_kind(&git_path)
            .is_some_and(|kind| kind != FileKind::Folder)
        {
            return Ok(Vec::new());
        }
        let mut entries = self.disk.entries(&self.diff.on_disk(&git_path))?;
        self.undo(&git_path, &mut entries);
        Ok(entries)
    }

    fn kind(&self, path: &str) -> FileKind {
        let git_path = self.resolve(path);
        self.known_kind(&git_path).unwrap_or_else(|| {
            let kind = self.disk.kind(&self.diff.on_disk(&git_path));
            // Each folder of a crate is asked for a manifest. One that matters is read.
            let is_missed = kind == FileKind::Absent && name(&git_path) != "Cargo.toml";
            is_missed.then(|| self.note_guess(&git_path));
            kind
        })
    }

    fn drop_ignored(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        self.disk.drop_ignored(folder, entries)?;
        // What the base tracked stays, whatever the patterns say now.
        self.undo(&self.resolve(folder), entries);
        Ok(Vec::new())
    }
}
