//! The outputs of the targets that have succeeded, and putting them on disk.

mod listing;
mod restore;
mod sharing;
mod tidy;

pub(crate) use listing::Listing;
pub(crate) use restore::restore_record;
pub(crate) use sharing::FolderAccess;
pub(crate) use tidy::{Check, has_content, is_right, tidy};

use crate::cache::Caches;
use crate::dirty::{CheckedTarget, all_hold};
use crate::locks::{Aside, Locks};
use crate::once::Once;
use crate::state::{Details, Record, TargetState};
use graph_action::{ActionError, ErrorContext};
use graph_cache::{BuildDatabase, Packed, Stamp, Stamps, encode};
use graph_exec::Host;
use graph_plan::layout::{ancestors, out_folder};
use graph_plan::{NodeId, Plan};
use parking_lot::{Mutex, MutexGuard};
use restore::Restored;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::OnceLock;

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
