//! Checks each target's saved state against the disk. With nothing to do, this is the whole build.

use crate::schedule::PassProgress;
use crate::state::{HOST_STAMPS, TargetState, shared};
use crate::tools::ToolCache;
use graph_cache::{BuildDatabase, Digest, Packed, Root, Stamp, StampList, parallel};
use graph_kdl::Kind;
use graph_plan::{Changes, NodeId, Plan, PlanError, Planned, Workspace};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use xxhash_rust::xxh3::xxh3_64;

/// A list of more bytes than this is checked on all cores by itself.
const LONG_LIST: usize = 128 << 10;
/// How many stamps each thread keeps, for the files that many targets share.
const RECENT: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dirtiness {
    /// Its template has to be made.
    #[default]
    Unplanned,
    /// It has the same template, but one of its sources may have changed.
    Sources,
    /// Its tools, or a file outside the workspace that it used, may have changed too.
    Host,
    /// Only its dependencies can have changed.
    Clean,
}

/// What the check says of one target.
#[derive(Default)]
pub(crate) struct CheckedTarget<'a> {
    pub state: Option<TargetState<'a>>,
    pub dirtiness: Dirtiness,
    /// The positions of the state's files whose stamps do not hold.
    pub touched: Box<[usize]>,
    /// Its outputs were checked, and are on disk and right.
    pub on_disk: bool,
}

/// A target to check.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Subject<'a> {
    /// `None` for a group, which has no state.
    #[serde(borrow)]
    pub label: Option<&'a str>,
    /// Its outputs must be on disk.
    pub wanted: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct DirtyCheck<'a> {
    pub root: &'a Root,
    pub database: &'a BuildDatabase,
    pub tools: &'a ToolCache<'a>,
    pub changes: &'a Changes,
}

impl<'a> DirtyCheck<'a> {
    /// It needs no plan, so it is left to [`plan_again`] to compare the targets' definitions.
    pub(crate) fn of(self, subjects: &[Subject<'_>]) -> Vec<CheckedTarget<'a>> {
        self.beside(|| (), subjects).1
    }

    /// Other threads begin the check while this one does `first`.
    pub(crate) fn beside<T>(
        self,
        first: impl FnOnce() -> T,
        subjects: &[Subject<'_>],
    ) -> (T, Vec<CheckedTarget<'a>>) {
        let checker = || Checker {
            check: self,
            recent: vec![(0, Stamp::ABSENT); RECENT],
            tools: FxHashMap::default(),
            hosts: FxHashMap::default(),
        };
        parallel::map_beside(first, subjects, 32, checker, |checker, subject| {
            checker.check(subject).unwrap_or_default()
        })
    }

    /// Then it looks at no outputs either.
    pub(crate) fn looks_only_at_changes(self) -> bool {
        matches!(self.changes, Changes::Only(_))
    }
}

/// Makes the templates that the saved states do not vouch for.
pub(crate) fn plan_again(
    workspace: &Workspace<'_>,
    plan: &Plan<'_>,
    checked: &mut [CheckedTarget<'_>],
    progress: &PassProgress,
) -> Result<FxHashMap<NodeId, Planned>, PlanError> {
    let mut unplanned = Vec::new();
    for (id, (head, checked)) in plan.heads().iter().zip(checked).enumerate() {
        if checked
            .state
            .as_ref()
            .is_some_and(|state| state.definition != head.definition)
        {
            (checked.dirtiness, checked.on_disk) = (Dirtiness::Unplanned, false);
        }
        if checked.dirtiness == Dirtiness::Unplanned
            && head.kind != Kind::Group
            && !progress.is_final(plan, id)
        {
            unplanned.push(id);
        }
    }
    if unplanned.is_empty() {
        return Ok(FxHashMap::default());
    }
    let templates = workspace.templates(&Vec::from_iter(unplanned.iter().map(|&id| &plan[id])))?;
    Ok(unplanned.into_iter().zip(templates).collect())
}

pub(crate) fn all_hold(root: &Root, stamps: StampList<'_>) -> bool {
    if stamps.size_in_bytes() <= LONG_LIST {
        return stamps.holds(root);
    }
    let holding = parallel::map(&Vec::from_iter(stamps), 512, |(path, stamp)| {
        stamp.holds(root.stamp(*path))
    });
    holding.into_iter().all(|holds| holds)
}

/// One thread's part of the check.
struct Checker<'a> {
    check: DirtyCheck<'a>,
    /// By the hash of the path. Two paths that shared one would still differ in their inodes.
    recent: Vec<(u64, Stamp)>,
    /// Spares the tool cache's lock.
    tools: FxHashMap<Packed<'a>, Option<Digest>>,
    /// Whether each shared list of stamps holds.
    hosts: FxHashMap<&'a Digest, bool>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, subject: &Subject<'_>) -> Option<CheckedTarget<'a>> {
        let state = TargetState::of(self.check.database, subject.label?)?;
        let touched = self.touched(state.files);
        let dirtiness = if touched.iter().any(|(_, kind_changed)| *kind_changed)
            || !self.touched(state.seen).is_empty()
        {
            Dirtiness::Unplanned
        } else if self.tools(state.request).as_ref() != Some(state.tools)
            || !self.host_holds(state.host)
        {
            Dirtiness::Host
        } else if touched.is_empty() {
            Dirtiness::Clean
        } else {
            Dirtiness::Sources
        };
        let checks_outputs = subject.wanted && !self.check.looks_only_at_changes();
        Some(CheckedTarget {
            on_disk: dirtiness == Dirtiness::Clean
                && checks_outputs
                && all_hold(self.check.root, state.outputs),
            touched: touched.into_iter().map(|(position, _)| position).collect(),
            state: Some(state),
            dirtiness,
        })
    }

    /// The positions whose stamps do not hold, and whether each is now another kind of thing.
    fn touched(&mut self, list: StampList<'a>) -> Vec<(usize, bool)> {
        let check = self.check;
        let differs = |(position, (path, then)): (usize, (&'a CStr, Stamp)),
                       stamp: &mut dyn FnMut(&'a CStr) -> Stamp| {
            if check.looks_only_at_changes()
                && !then.is_young()
                && !check.changes.may_include(&path.to_string_lossy())
            {
                return None;
            }
            let now = stamp(path);
            (!then.holds(now)).then(|| (position, then.kind() != now.kind()))
        };
        if list.size_in_bytes() <= LONG_LIST {
            return list
                .enumerate()
                .filter_map(|entry| differs(entry, &mut |path| self.stamp(path)))
                .collect();
        }
        let entries: Vec<_> = list.enumerate().collect();
        let found = parallel::map(&entries, 512, |entry| {
            differs(*entry, &mut |path| check.root.stamp(path))
        });
        found.into_iter().flatten().collect()
    }

    fn stamp(&mut self, path: &'a CStr) -> Stamp {
        let hash = xxh3_64(path.to_bytes());
        let slot = &mut self.recent[hash as usize % RECENT];
        if slot.0 != hash {
            *slot = (hash, self.check.root.stamp(path));
        }
        slot.1
    }

    fn tools(&mut self, request: Packed<'a>) -> Option<Digest> {
        let digest = || {
            self.check
                .tools
                .meet(request)
                .ok()
                .map(|tools| tools.digest)
        };
        *self.tools.entry(request).or_insert_with(digest)
    }

    fn host_holds(&mut self, name: &'a Digest) -> bool {
        if let Some(&holds) = self.hosts.get(name) {
            return holds;
        }
        let stamps: Option<StampList<'a>> = shared(self.check.database, HOST_STAMPS, name);
        let mut now = |path: &'a CStr| {
            graph_exec::stamp_by_content(path.to_bytes()).unwrap_or_else(|| self.stamp(path))
        };
        let holds = stamps.is_some_and(|mut all| all.all(|(path, stamp)| stamp.holds(now(path))));
        *self.hosts.entry(name).or_insert(holds)
    }
}
