//! The paths that differ between the merge base and the working tree.
//!
//! Git names paths from the repository's top, and the planner from the workspace's root. Here the
//! first kind is a *place*, and the second a *path*.

use crate::git::{Mode, Repository, Status};
use graph_crates::path::{ancestors, beneath, join, parent};
use graph_plan::layout::{OUT, ROOT_FILE, TARGETS};
use graph_plan::{Paths, PlanError};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// What the merge base has in a place that changed.
#[derive(Debug, PartialEq)]
pub(crate) enum Before {
    Nothing,
    File(String),
    Symlink(String),
    Submodule,
}

pub(crate) struct Change {
    pub path: String,
    pub before: Before,
    /// A submodule that is not checked out, so that no glob finds its files.
    pub is_hollow: bool,
}

pub(crate) struct Diff {
    pub repository: Repository,
    /// The merge base, or else `HEAD`.
    pub base: String,
    /// CI gives forty zeros for the commit before a branch's first push.
    pub has_base: bool,
    /// By place. All that lies beneath one counts as changed too.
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
        let mut known = (status.tracked.iter().map(|it| &it.place)).chain(&status.untracked);
        if !known.any(|place| beneath(&repository.prefix, place).is_some()) {
            return Err(PlanError::Surroundings(format!(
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

    fn add_untracked(&mut self, status: &Status) {
        for place in &status.untracked {
            let path = self.path_of(place);
            let is_cargo_output =
                path.starts_with("target/") && fs::exists("Cargo.toml").unwrap_or(false);
            if !is_cargo_output && beneath(OUT, &path).is_none() {
                self.add(place, Before::Nothing, false);
            }
        }
    }

    fn add_tracked(&mut self, status: &Status) {
        for changed in &status.changed {
            let before = match changed.modes[0] {
                Mode::Absent => Before::Nothing,
                Mode::File => Before::File(changed.id.clone()),
                Mode::Symlink => Before::Symlink(changed.id.clone()),
                Mode::Submodule => Before::Submodule,
            };
            let is_hollow = changed.modes.contains(&Mode::Submodule)
                && !self.repository.has_submodule_files(&changed.place);
            self.add(&changed.place, before, is_hollow);
        }
    }

    fn add(&mut self, place: &str, before: Before, is_hollow: bool) {
        let path = self.path_of(place);
        let change = Change {
            path,
            before,
            is_hollow,
        };
        self.changes.insert(place.into(), change);
    }

    fn add_links(&mut self, status: &Status) {
        let links = status.tracked.iter().filter(|it| it.mode == Mode::Symlink);
        let read = |place: &String| {
            let target = fs::read_link(self.on_disk(place)).ok()?;
            Some((place.clone(), target.to_str()?.to_owned()))
        };
        let places = links.map(|it| &it.place).chain(self.changes.keys());
        self.links = places.filter_map(read).collect();
    }

    /// The planner sees only what is on disk, so it would find no target for such a file.
    fn check_nothing_is_left_out(&self, status: &Status) -> Result<(), PlanError> {
        for entry in status.tracked.iter().filter(|it| it.is_left_out) {
            let what = match beneath(&self.repository.prefix, &entry.place) {
                Some(_) if self.changes.contains_key(&entry.place) => "has changed",
                Some(path) if is_target_file(path) => "declares targets",
                _ => continue,
            };
            return Err(PlanError::Surroundings(format!(
                "this sparse checkout leaves out `{}`, which {what}: get it with `git sparse-checkout add`",
                entry.place
            )));
        }
        Ok(())
    }

    /// The changes, and the symbolic links, any of which may lead to one.
    pub(crate) fn paths(&self) -> Paths {
        let links = self.links.keys().map(|place| self.path_of(place));
        let changes = self.changes.values().map(|change| change.path.clone());
        Paths(changes.chain(links).collect())
    }

    pub(crate) fn on_disk(&self, place: &str) -> String {
        self.repository.on_disk(place)
    }

    fn path_of(&self, place: &str) -> String {
        let mut steps = ancestors(&self.repository.prefix).enumerate();
        steps
            .find_map(|(up, folder)| Some(join(&"../".repeat(up), beneath(folder, place)?)))
            .unwrap_or_default()
    }

    /// The place that `path` leads to, outside the repository an absolute one. `link` is shown
    /// each place on the way, and says where it points if it is a symbolic link.
    pub(crate) fn resolve(
        &self,
        path: &str,
        mut link: impl FnMut(&str) -> Option<String>,
    ) -> String {
        let step = |folder: &str, path: &str| {
            let place = join(folder, path);
            if beneath("", &place).is_some() {
                return place;
            }
            let absolute = self.on_disk(&place);
            beneath(&self.repository.top, &absolute)
                .unwrap_or(&absolute)
                .to_owned()
        };
        let mut place = step(&self.repository.prefix, path);
        for _ in 0..MOST_LINKS {
            let mut ends = place
                .match_indices('/')
                .map(|(end, _)| end)
                .chain([place.len()]);
            let Some((end, target)) = ends.find_map(|end| Some((end, link(&place[..end])?))) else {
                break;
            };
            place = step(parent(&place[..end]), &[&target, &place[end..]].concat());
        }
        place
    }

    /// The changes that make `path` differ, which may lie behind symbolic links.
    pub(crate) fn changes_on_the_way(&self, path: &str) -> Vec<&Change> {
        let mut met = Vec::new();
        self.resolve(path, |place| {
            met.extend(self.changes.get(place));
            self.links.get(place).cloned()
        });
        met
    }
}

pub(crate) fn is_target_file(path: &str) -> bool {
    [ROOT_FILE, graph_kdl::LOCAL_FILE].contains(&path)
        || beneath(TARGETS, path).is_some() && path.ends_with(".kdl")
}
