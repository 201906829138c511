//! The outputs of the targets that have succeeded, and putting them on disk.

mod restore;
mod tidy;

pub(crate) use restore::restore_record;
pub(crate) use tidy::{Check, has_content, is_right, tidy};

use crate::cache::Caches;
use crate::claims;
use crate::dirty::{CheckedTarget, all_hold};
use crate::locks::{Aside, InUse, LockMode, Locks, TargetLock};
use crate::once::Once;
use crate::state::{Details, Record, TargetState};
use graph_action::{ActionError, ErrorContext};
use graph_cache::store::Output;
use graph_cache::{BuildDatabase, Packed, Stamp, Stamps, encode};
use graph_exec::Host;
use graph_plan::layout::{OUT, ancestors, out_folder};
use graph_plan::{NodeId, Plan};
use graph_process::clear_way;
use parking_lot::{Mutex, MutexGuard};
use restore::Restored;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

/// A target's outputs, sorted, and the stamp of each.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub outputs: Arc<[Output]>,
    pub stamps: Arc<[Stamp]>,
    /// For each, whether a young stamp has been found to stand for the right content.
    proven: Arc<[AtomicBool]>,
}

struct FinishedTarget<'a> {
    state: Option<TargetState<'a>>,
    /// Its outputs are known to be on disk and right.
    on_disk: bool,
    /// Made when a dependent first asks.
    listing: Option<Listing>,
}

pub(crate) struct Finished<'a> {
    plan: &'a Plan<'a>,
    checked: &'a [CheckedTarget<'a>],
    database: &'a BuildDatabase,
    host: &'a Host,
    caches: &'a Caches<'a>,
    /// `None` in a dry run.
    pub locks: Option<&'a Locks<'a>>,
    /// Most targets are never asked for, so each starts as its check left it.
    targets: OnceLock<Vec<OnceLock<Box<Mutex<FinishedTarget<'a>>>>>>,
    /// The packages' output folders that nothing stands in the way of.
    cleared: Once<String, Result<(), ActionError>>,
    /// Others may keep files in `graph-out` too.
    is_shared: OnceLock<bool>,
    /// The targets that have outputs, by their folders.
    owners: OnceLock<FxHashMap<String, NodeId>>,
}

/// How a build has a target's output folder.
pub(crate) enum FolderAccess<'a> {
    /// It may change it. A dry run has no lock, and changes nothing.
    Exclusive(Option<TargetLock<'a>>),
    /// Another build is reading there, and has left it just as this one wants it.
    Shared,
}

impl<'a> Finished<'a> {
    pub(crate) fn new(
        plan: &'a Plan<'a>,
        checked: &'a [CheckedTarget<'a>],
        database: &'a BuildDatabase,
        host: &'a Host,
        caches: &'a Caches<'a>,
        locks: Option<&'a Locks<'a>>,
    ) -> Self {
        Self {
            plan,
            checked,
            database,
            host,
            caches,
            locks,
            targets: OnceLock::new(),
            cleared: Once::default(),
            is_shared: OnceLock::new(),
            owners: OnceLock::new(),
        }
    }

    fn target(&self, id: NodeId) -> MutexGuard<'_, FinishedTarget<'a>> {
        let CheckedTarget { state, on_disk, .. } = self.checked[id];
        let targets = self
            .targets
            .get_or_init(|| self.plan.ids().map(|_| OnceLock::new()).collect());
        targets[id]
            .get_or_init(|| {
                Box::new(Mutex::new(FinishedTarget {
                    state,
                    on_disk,
                    listing: None,
                }))
            })
            .lock()
    }

    /// Takes a target's new state.
    pub(crate) fn publish(&self, id: NodeId, state: TargetState<'a>, on_disk: bool) {
        *self.target(id) = FinishedTarget {
            state: Some(state),
            on_disk,
            listing: None,
        };
    }

    pub(crate) fn state(&self, id: NodeId) -> Option<TargetState<'a>> {
        self.target(id).state
    }

    pub(crate) fn records(&self, id: NodeId) -> Result<Vec<Record>, ActionError> {
        self.state(id).map_or(Ok(Vec::new()), |state| {
            state.records(self.database, self.plan[id].label)
        })
    }

    /// They may not be on disk.
    pub(crate) fn listing(&self, id: NodeId) -> Result<Listing, ActionError> {
        let mut target = self.target(id);
        if target.listing.is_none() {
            let records = target
                .state
                .map(|state| state.records(self.database, self.plan[id].label));
            target.listing = Some(Listing::of(records.transpose()?.unwrap_or_default()));
        }
        Ok(target.listing.clone().unwrap_or_default())
    }

    /// The target whose output folder is this path, or holds it.
    pub(crate) fn owner_of(&self, path: &str) -> Option<NodeId> {
        let writers = self.plan.ids().filter(|&id| self.plan[id].has_outputs);
        let owners = self.owners.get_or_init(|| {
            writers
                .map(|id| (out_folder(self.plan[id].label), id))
                .collect()
        });
        ancestors(path)
            .chain([path])
            .find_map(|folder| owners.get(folder).copied())
    }

    /// Waits until this build may change a target's folder, or until `is_as_wanted` finds that it
    /// need not.
    pub(crate) fn take_turn(
        &self,
        id: NodeId,
        aside: Aside<'_>,
        mut is_as_wanted: impl FnMut() -> bool,
    ) -> Result<FolderAccess<'a>, ActionError> {
        // A task without outputs may run beside itself.
        let is_guarded = self.plan[id].has_outputs || self.plan[id].kind != graph_kdl::Kind::Task;
        let (Some(locks), label) = (self.locks.filter(|_| is_guarded), self.plan[id].label) else {
            return Ok(FolderAccess::Exclusive(None));
        };
        // What readers have there changes only by way of a writer.
        let (mut turn, mut may_have_changed) = (None, true);
        let mut attempt = || {
            turn = locks
                .try_take(label, LockMode::Exclusive)?
                .map(|guard| FolderAccess::Exclusive(Some(guard)));
            if turn.is_none() {
                let reading = locks.try_take(label, LockMode::Shared)?;
                turn = (reading.is_some() && may_have_changed && is_as_wanted())
                    .then_some(FolderAccess::Shared);
                may_have_changed = reading.is_none();
            }
            std::io::Result::Ok(turn.is_some())
        };
        if !attempt().cannot("lock the checkout")? {
            let mut waited = Ok(());
            aside(&mut || {
                waited = locks.wait(
                    &format!("another graph that is using {label}"),
                    &mut attempt,
                )
            });
            waited?;
        }
        let turn = turn.expect("the wait has ended");
        if matches!(turn, FolderAccess::Exclusive(_)) && self.plan[id].has_outputs {
            self.clear_way_to(id)?;
        }
        Ok(turn)
    }

    /// A target that is gone may have left a file or a symlink where a package now needs a folder.
    fn clear_way_to(&self, id: NodeId) -> Result<(), ActionError> {
        let (head, root) = (&self.plan[id], &self.host.root);
        if *self.is_shared.get_or_init(|| claims::is_shared(root)) {
            let folder = out_folder(head.label);
            claims::claim(root, &folder).cannot(format_args!("write to `{folder}`"))?;
        }
        let package = head.package();
        self.cleared.get(package.to_owned(), || {
            clear_way(&root.join(OUT), package).cannot(format_args!("clear `{OUT}/{package}`"))
        })
    }

    /// Puts a target's outputs on disk. Unless it is in `doubt`, it trusts what it has done before.
    pub(crate) fn materialize(
        &self,
        id: NodeId,
        doubt: bool,
        aside: Aside<'_>,
    ) -> Result<(), ActionError> {
        let (head, root, mut target) = (&self.plan[id], &self.host.root, self.target(id));
        let is_there = |state: &TargetState<'_>| {
            !head.has_outputs || target.on_disk && !doubt || all_hold(root, state.outputs)
        };
        if let Some(state) = target.state.filter(|state| !is_there(state)) {
            let details = state.details(self.database, head.label)?;
            let (folder, mut records) = (
                out_folder(head.label),
                details.records.unpack::<Vec<Record>>(),
            );
            // Other threads may need this target's listing during the wait.
            let turn = MutexGuard::unlocked(&mut target, || {
                self.take_turn(id, aside, || is_right(root, &folder, records.iter_mut()))
            })?;
            // One of them may have done the same meanwhile.
            if target.state.is_some_and(|now| all_hold(root, now.outputs)) {
                target.on_disk = true;
                return Ok(());
            }
            let mut folders = None;
            if let FolderAccess::Exclusive(_guard) = turn {
                let tidied = tidy(root, &folder, records.iter_mut(), Check::Contents)
                    .cannot(format_args!("check `{folder}`"))?;
                let restored = restore::restore(
                    root,
                    self.caches.of(state.is_private),
                    &folder,
                    records.iter_mut().collect(),
                )?;
                if restored.contains(&Restored::Lost) {
                    return Err(ActionError::LostInput);
                }
                folders = tidied
                    .folders
                    .filter(|_| !restored.contains(&Restored::Anew));
            }
            let (outputs, packed) = (stamps(&folder, folders, &records), encode(&records));
            let details = Details {
                records: Packed(&packed),
                ..details
            };
            let renewed = |details| TargetState {
                outputs: outputs.list(),
                details,
                ..state
            };
            target.state = Some(TargetState::save(
                self.database,
                head.label,
                &details,
                renewed,
            ));
            target.listing = Some(Listing::of(records));
        }
        target.on_disk = true;
        Ok(())
    }

    /// Puts on disk the outputs of the other targets that a target's symlinks lead to.
    pub(crate) fn materialize_linked(&self, id: NodeId) -> Result<(), ActionError> {
        let (mut open, mut met, mut reached) = (vec![id], FxHashSet::default(), None);
        while let Some(linking) = open.pop() {
            let links_out = self.state(linking).is_some_and(|it| it.links_out);
            let listing = if links_out {
                self.listing(linking)?
            } else {
                continue;
            };
            let ends = listing
                .outputs
                .iter()
                .filter_map(|it| self.host.location.link_end(it));
            for owner in ends.filter_map(|end| self.owner_of(&end)) {
                // Only of what it depends on is it sure that it has been built.
                if reached.get_or_insert_with(|| self.plan.reach([id], |_| true))[owner]
                    && met.insert(owner)
                {
                    self.materialize(owner, false, &|wait| wait())?;
                    open.push(owner);
                }
            }
        }
        Ok(())
    }

    /// Puts these targets' outputs on disk, and keeps other builds from changing them. `is_intact`
    /// says whether what the caller reads of one is as its listing says.
    pub(crate) fn hold(
        &self,
        ids: &[NodeId],
        is_intact: impl Fn(NodeId, &Listing) -> bool,
        aside: Aside<'_>,
    ) -> Result<(Vec<TargetLock<'a>>, FxHashMap<NodeId, Listing>), ActionError> {
        /// Another build that wants other outputs there has won this often.
        const MOST_TRIES: usize = 100;
        self.download(ids.iter().copied());
        let mut doubted = None;
        for _ in 0..MOST_TRIES {
            // No lock is held here, so two builds cannot each wait for the other's.
            ids.iter()
                .try_for_each(|&id| self.materialize(id, doubted == Some(id), aside))?;
            let listings = ids.iter().map(|&id| Ok((id, self.listing(id)?)));
            let listings = listings.collect::<Result<FxHashMap<_, _>, ActionError>>()?;
            let labels = Vec::from_iter(ids.iter().map(|&id| self.plan[id].label));
            let guards = self.locks.map(|it| it.share_all(&labels, aside));
            let guards = guards.transpose()?.unwrap_or_default();
            doubted = ids
                .iter()
                .copied()
                .find(|id| !is_intact(*id, &listings[id]));
            if doubted.is_none() {
                return Ok((guards, listings));
            }
        }
        Err(ActionError::LostInput)
    }

    /// Holds the outputs of these targets and of all beneath them, for a task or a program.
    pub(crate) fn keep_for_use(&self, ids: &[NodeId]) -> Result<Option<InUse>, ActionError> {
        let Some(locks) = self.locks else {
            return Ok(None);
        };
        let reached = self.plan.reach(ids.iter().copied(), |_| true);
        // What a task has made may have been changed by the next.
        let is_kept = |&id: &NodeId| {
            reached[id] && self.plan[id].has_outputs && self.plan[id].kind != graph_kdl::Kind::Task
        };
        let ids = Vec::from_iter(self.plan.ids().filter(is_kept));
        let is_intact = |_, listing: &Listing| {
            listing
                .outputs
                .iter()
                .all(|it| listing.is_unchanged(self.host, &it.path))
        };
        let _guards = self.hold(&ids, is_intact, &|wait| wait())?;
        let mut in_use = locks.begin_use().cannot("lock the checkout")?;
        ids.iter()
            .try_for_each(|&id| in_use.add(self.plan[id].label))
            .cannot("lock the checkout")?;
        Ok(Some(in_use))
    }

    /// Downloads the outputs of several targets side by side, ahead of restoring them one by one.
    pub(crate) fn download(&self, ids: impl Iterator<Item = NodeId>) {
        if let Some(client) = self.caches.of(false).remote {
            let absent = ids
                .filter(|&id| !self.target(id).on_disk)
                .flat_map(|id| self.records(id))
                .flatten();
            client.download(absent.filter_map(|record| record.key_if_absent()));
        }
    }
}

impl Listing {
    fn of(records: Vec<Record>) -> Self {
        let mut files = Vec::from_iter(records.into_iter().flat_map(|record| record.outputs));
        files.sort_unstable_by(|a, b| a.output.path.cmp(&b.output.path));
        let (outputs, stamps): (Vec<_>, Vec<_>) =
            files.into_iter().map(|it| (it.output, it.stamp)).unzip();
        Self {
            proven: stamps.iter().map(|_| AtomicBool::new(false)).collect(),
            outputs: outputs.into(),
            stamps: stamps.into(),
        }
    }

    /// Whether the output at this path, if there is one, is on disk as it was.
    pub(crate) fn is_unchanged(&self, host: &Host, path: &str) -> bool {
        let at = self
            .outputs
            .binary_search_by(|it| it.path.as_str().cmp(path));
        at.map_or(true, |at| {
            tidy::is_same(
                &host.root,
                &self.outputs[at],
                self.stamps[at],
                &self.proven[at],
            )
        })
    }
}

/// What vouches for an output folder. With no stamps for its folders, the next check lists them.
pub(crate) fn stamps(folder: &str, folders: Option<Stamps>, records: &[Record]) -> Stamps {
    let Some(mut stamps) = folders else {
        return Stamps::from_iter([(folder, Stamp::UNKNOWN)]);
    };
    for file in records.iter().flat_map(|record| &record.outputs) {
        stamps.push(
            &file.output.path,
            if file.stamp == Stamp::ABSENT {
                Stamp::UNKNOWN
            } else {
                file.stamp
            },
        );
    }
    stamps
}

/// Removes all but the outputs of the actions that have results, and restores those if they are
/// `wanted`. An action whose outputs are lost has no result afterwards.
pub(crate) fn prepare(
    host: &Host,
    cache: &crate::cache::Cache<'_>,
    folder: &str,
    wanted: bool,
    records: &mut [Option<Record>],
) -> Result<(), ActionError> {
    let check = if wanted {
        Check::Contents
    } else {
        Check::Names
    };
    tidy(&host.root, folder, records.iter_mut().flatten(), check)
        .cannot(format_args!("clear `{folder}`"))?;
    if wanted {
        let restored = restore::restore(
            &host.root,
            cache,
            folder,
            records.iter_mut().flatten().collect(),
        )?;
        let had_results = records
            .iter_mut()
            .filter(|record| record.is_some())
            .zip(restored);
        had_results
            .filter(|(_, restored)| *restored == Restored::Lost)
            .for_each(|(record, _)| *record = None);
    }
    Ok(())
}
