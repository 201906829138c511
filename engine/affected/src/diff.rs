//! The paths that differ between the merge base and the working tree.
//!
//! Git names paths from the repository's top, and the planner from the workspace's root. Here the
//! first kind is a *git path*, and the second a *path*.

use crate::git::{GitStatus, Mode, Repository};
use graph_cache::parallel;
use graph_cache::walk::{Found, PathVisitor, walk_from};
use graph_crates::path::{ancestors, beneath, join};
use graph_plan::layout::{OUT, ROOT_FILE, TARGETS};
use graph_plan::{Paths, PlanError};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::fs;

/// What the merge base has in a git path that changed.
#[derive(Debug, PartialEq)]
pub(crate) enum BaseEntry {
    Nothing,
    File(String),
    Symlink(String),
    Submodule,
}

pub(crate) struct Change {
    pub path: String,
    pub before: BaseEntry,
    /// A submodule that is not checked out, so that no glob finds its files.
    pub is_missing_submodule: bool,
}

impl Change {
    pub(crate) fn is_new(&self) -> bool {
        self.before == BaseEntry::Nothing
    }

    pub(crate) fn may_bring_files(&self) -> bool {
        matches!(self.before, BaseEntry::Nothing | BaseEntry::Submodule)
    }
}

pub(crate) struct Diff {
    pub repository: Repository,
    /// The merge base, or else `HEAD`.
    pub base: String,
    /// CI gives forty zeros for the commit before a branch's first push.
    pub has_base: bool,
    /// By git path. All that lies beneath one counts as changed too.
    pub changes: BTreeMap<String, Change>,
    /// The symbolic links of the working tree, and where they point.
    pub links: FxHashMap<String, String>,
}

impl Diff {
    pub(crate) fn since(since: &str) -> Result<Self, PlanError> {
        let repository = Repository::find()?;
        let has_base = since.len() < 40 || since.bytes().any(|byte| byte != b'0');
        let base = repository.merge_base(if has_base { since } else { "HEAD" })?;
        let status = repository.status(&base)?;
        if !status.knows_the_root {
            return Err(PlanError::Infrastructure(format!(
                "the repository in {} ignores this workspace, so git cannot tell what changed in it",
                repository.top
            )));
        }
        let mut diff = Self {
            repository,
            base,
            has_base,
            changes: BTreeMap::new(),
            links: FxHashMap::default(),
        };
        diff.add_untracked(&status);
        diff.add_tracked(&status);
        diff.add_links(&status);
        diff.check_nothing_is_left_out(&status)?;
        Ok(diff)
    }

    fn add_untracked(&mut self, status: &GitStatus) {
        for git_path in &status.untracked {
            let path = self.path_of(git_path);
            let is_cargo_output =
                path.starts_with("target/") && fs::exists("target/CACHEDIR.TAG").unwrap_or(false);
            if !is_cargo_output && beneath(OUT, &path).is_none() {
                self.add(git_path, BaseEntry::Nothing, false);
            }
        }
    }

    fn add_tracked(&mut self, status: &GitStatus) {
        for changed in &status.changed {
            let before = match changed.modes[0] {
                Mode::Absent => BaseEntry::Nothing,
                Mode::File => BaseEntry::File(changed.id.clone()),
                Mode::Symlink => BaseEntry::Symlink(changed.id.clone()),
                Mode::Submodule => BaseEntry::Submodule,
            };
            let is_missing_submodule = changed.modes.contains(&Mode::Submodule)
                && !self.repository.has_submodule_files(&changed.git_path);
            self.add(&changed.git_path, before, is_missing_submodule);
        }
    }

    fn add(&mut self, git_path: &str, before: BaseEntry, is_missing_submodule: bool) {
        let path = self.path_of(git_path);
        let change = Change {
            path,
            before,
            is_missing_submodule,
        };
        self.changes.insert(git_path.into(), change);
    }

    fn add_links(&mut self, status: &GitStatus) {
        let read = |git_path: &String| {
            let target = fs::read_link(self.on_disk(git_path)).ok()?;
            Some((git_path.clone(), target.to_str()?.to_owned()))
        };
        let git_paths = status.links.iter().chain(self.changes.keys());
        self.links = git_paths.filter_map(read).collect();
    }

    /// Adds the links on the way to these paths that git does not know, as it does no ignored one.
    pub(crate) fn add_links_to<'p>(&mut self, paths: impl Iterator<Item = &'p String>) {
        let ways = FxHashSet::from_iter(paths.flat_map(|it| ancestors(it)));
        let link = |path: &&str| {
            let target = fs::read_link(path).ok()?.into_os_string().into_string();
            Some((join(&self.repository.prefix, path), target.ok()?))
        };
        let found = parallel::map(&Vec::from_iter(ways), 512, link);
        self.links.extend(found.into_iter().flatten());
    }

    /// The planner sees only what is on disk, so it would find no target for such a file.
    fn check_nothing_is_left_out(&self, status: &GitStatus) -> Result<(), PlanError> {
        for entry in status.special.iter().filter(|it| it.is_left_out) {
            let what = match beneath(&self.repository.prefix, &entry.git_path) {
                Some(_) if self.changes.contains_key(&entry.git_path) => "has changed",
                Some(path) if is_target_file(path) => "declares targets",
                _ => continue,
            };
            return Err(PlanError::Infrastructure(format!(
                "this sparse checkout leaves out `{}`, which {what}: get it with `git sparse-checkout add`",
                entry.git_path
            )));
        }
        Ok(())
    }

    /// The changes, and the symbolic links, any of which may lead to one.
    pub(crate) fn paths(&self) -> Paths {
        let links = self.links.keys().map(|git_path| self.path_of(git_path));
        let changes = self.changes.values().map(|change| change.path.clone());
        Paths(changes.chain(links).collect())
    }

    pub(crate) fn on_disk(&self, git_path: &str) -> String {
        self.repository.on_disk(git_path)
    }

    fn path_of(&self, git_path: &str) -> String {
        let mut steps = ancestors(&self.repository.prefix).enumerate();
        steps
            .find_map(|(up, folder)| Some(join(&"../".repeat(up), beneath(folder, git_path)?)))
            .unwrap_or_default()
    }

    /// The git path that `path` leads to, outside the repository an absolute one. `link` is shown
    /// each git path on the way, and says where it points if it is a symbolic link.
    pub(crate) fn resolve(&self, path: &str, link: impl FnMut(&str) -> Option<String>) -> String {
        self.walk(path, link).0
    }

    /// As [`Self::resolve`], with the folders that the way enters only to leave them again.
    fn walk(&self, path: &str, link: impl FnMut(&str) -> Option<String>) -> (String, Vec<String>) {
        let Repository { top, prefix, .. } = &self.repository;
        let (path, last, left) = (join(prefix, path), String::new(), Vec::new());
        let mut visitor = GitPaths {
            top,
            link,
            last,
            left,
        };
        let known = if path.starts_with('/') { "" } else { top };
        let end = walk_from(
            known.trim_end_matches('/').len(),
            &[known, "/", &path].concat(),
            true,
            &mut visitor,
        );
        (
            beneath(top, &end.path).unwrap_or(&end.path).to_owned(),
            visitor.left,
        )
    }

    /// The git path that `path` leads to in the working tree.
    pub(crate) fn real(&self, path: &str) -> String {
        self.resolve(path, |git_path| self.links.get(git_path).cloned())
    }

    /// Whether `path` leads to one of git's own files, which no diff shows.
    pub(crate) fn is_gits(&self, path: &str) -> bool {
        is_in_git_folder(path) || !self.links.is_empty() && is_in_git_folder(&self.real(path))
    }

    /// The changes that make `path` differ, which may lie behind symbolic links.
    pub(crate) fn changes_on_the_way(&self, path: &str) -> Vec<&Change> {
        let mut met = Vec::new();
        let (_, left) = self.walk(path, |git_path| {
            met.extend(self.changes.get(git_path));
            self.links.get(git_path).cloned()
        });
        // Such a folder may have come or gone with its files.
        for folder in left {
            let mut changes = self.changes.iter();
            met.extend(
                changes
                    .find(|it| beneath(&folder, it.0).is_some())
                    .map(|it| it.1),
            );
        }
        met
    }
}

/// Shows a walk to `link` in git paths. Either tree may lack a folder, so none ends the way.
struct GitPaths<'a, F> {
    top: &'a str,
    link: F,
    /// The last path that was looked up.
    last: String,
    left: Vec<String>,
}

impl<F: FnMut(&str) -> Option<String>> PathVisitor for GitPaths<'_, F> {
    fn find(&mut self, path: &str) -> Found {
        path.clone_into(&mut self.last);
        (self.link)(beneath(self.top, path).unwrap_or(path)).map_or(Found::Folder, Found::Link)
    }

    fn leave(&mut self, folder: &str) {
        let inside = beneath(self.top, folder).filter(|_| folder == self.last);
        self.left.extend(inside.map(str::to_owned));
    }
}

pub(crate) fn is_in_git_folder(path: &str) -> bool {
    path.split('/').any(|it| it == ".git")
}

pub(crate) fn is_target_file(path: &str) -> bool {
    [ROOT_FILE, graph_kdl::LOCAL_FILE].contains(&path)
        || beneath(TARGETS, path).is_some() && path.ends_with(".kdl")
}
