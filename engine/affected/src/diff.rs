//! The paths that differ between the merge base and the working tree.
//!
//! Git names paths from the repository's top, and the planner from the workspace's root. Here the
//! first kind is a *place*, and the second a *path*.

use crate::git::Repository;
use graph_cache::parallel;
use graph_crates::path::{ancestors, beneath, join, parent};
use graph_plan::PlanError;
use graph_plan::layout::OUT;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;
const SYMLINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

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
    pub base: String,
    /// By place. All that lies beneath one counts as changed too.
    pub changes: BTreeMap<String, Change>,
    /// The symbolic links of the working tree, and where they point.
    pub links: FxHashMap<String, String>,
}

impl Diff {
    pub(crate) fn since(since: &str) -> Result<Self, PlanError> {
        let repository = Repository::find()?;
        let base = repository.merge_base(since)?;
        let questions: [&(dyn Fn() -> _ + Sync); 3] = [
            &|| repository.raw_diff(&base),
            &|| repository.list(&["--others", "--exclude-standard"]),
            &|| repository.list(&["--stage"]),
        ];
        let answers = PlanError::collect(parallel::map(&questions, 1, |ask| ask()))?;
        let mut known = answers[1..]
            .iter()
            .flat_map(|list| list.split_terminator(['\0', '\t']));
        if !known.any(|place| beneath(&repository.prefix, place).is_some()) {
            return Err(PlanError::Surroundings(format!(
                "the repository in {} ignores this workspace, so git cannot tell what changed in it",
                repository.top
            )));
        }
        let mut diff = Self {
            repository,
            base,
            changes: BTreeMap::new(),
            links: FxHashMap::default(),
        };
        diff.add_untracked(&answers[1]);
        diff.add_tracked(&answers[0]);
        diff.add_links(&answers[2]);
        Ok(diff)
    }

    fn add_untracked(&mut self, listing: &str) {
        for place in listing
            .split_terminator('\0')
            .map(|place| place.trim_end_matches('/'))
        {
            let path = self.path_of(place);
            let is_cargo_output =
                path.starts_with("target/") && fs::exists("Cargo.toml").unwrap_or(false);
            if !is_cargo_output && beneath(OUT, &path).is_none() {
                self.changes.insert(
                    place.into(),
                    Change {
                        path,
                        before: Before::Nothing,
                        is_hollow: false,
                    },
                );
            }
        }
    }

    /// Each record is `:OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS` and a place.
    fn add_tracked(&mut self, raw: &str) {
        let mut fields = raw.split_terminator('\0');
        while let (Some(record), Some(place)) = (fields.next(), fields.next()) {
            let [old_mode, new_mode, id, ..] = record
                .trim_start_matches(':')
                .split(' ')
                .collect::<Vec<_>>()[..]
            else {
                continue;
            };
            let before = match old_mode {
                "000000" => Before::Nothing,
                SYMLINK_MODE => Before::Symlink(id.into()),
                SUBMODULE_MODE => Before::Submodule,
                _ => Before::File(id.into()),
            };
            let is_checked_out = || fs::exists(join(&self.on_disk(place), ".git")).unwrap_or(false);
            let is_hollow = [old_mode, new_mode].contains(&SUBMODULE_MODE) && !is_checked_out();
            self.changes.insert(
                place.into(),
                Change {
                    path: self.path_of(place),
                    before,
                    is_hollow,
                },
            );
        }
    }

    fn add_links(&mut self, index: &str) {
        let records = index
            .split_terminator('\0')
            .filter(|record| record.starts_with(SYMLINK_MODE));
        let places = records.filter_map(|record| Some(record.split_once('\t')?.1));
        let read = |place: &str| {
            Some((
                place.to_owned(),
                fs::read_link(self.on_disk(place))
                    .ok()?
                    .to_str()?
                    .to_owned(),
            ))
        };
        self.links = places
            .chain(self.changes.keys().map(String::as_str))
            .filter_map(read)
            .collect();
    }

    pub(crate) fn on_disk(&self, place: &str) -> String {
        join(&self.repository.top, place)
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
