//! Making an output folder hold exactly what the records say.

use super::Opened;
use super::restore::{Restored, restore};
use super::tidy::{Check, has_content, tidy};
use crate::error::{Context, Halt};
use crate::receipt::{Details, Made, Receipt, Record};
use crate::removal::clear_way;
use crate::round::Round;
use crate::survey::outputs_hold;
use graph_cache::{Packed, Stamp, Stamps, encode};
use graph_plan::NodeId;
use graph_plan::layout::{OUT, beneath, out_folder};
use rustc_hash::FxHashSet;
use std::path::Path;
use std::sync::Arc;

/// The outputs of a target that has succeeded, sorted. They may not be on disk.
pub(crate) fn made_by(round: &Round<'_>, node: NodeId) -> Result<Arc<[Made]>, Halt> {
    let mut state = round.node(node);
    if let Some(outputs) = &state.outputs {
        return Ok(outputs.clone());
    }
    let outputs = sorted(round.records(node, &state)?);
    Ok(state.outputs.insert(outputs).clone())
}

fn sorted(records: Vec<Record>) -> Arc<[Made]> {
    let mut outputs: Vec<Made> = records
        .into_iter()
        .flat_map(|record| record.outputs)
        .collect();
    outputs.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    outputs.into()
}

/// Puts the outputs of a target that has succeeded on disk, unless they are known to be there.
pub(crate) fn materialize(round: &Round<'_>, node: NodeId) -> Result<Arc<[Made]>, Halt> {
    let head = &round.plan[node];
    let mut state = round.node(node);
    if let Some(receipt) = state.finding.receipt.filter(|receipt| {
        head.has_outputs && !state.finding.on_disk && !outputs_hold(receipt.outputs)
    }) {
        let details = receipt.details(round.ledger, head.label)?;
        let (folder, mut records) = (
            out_folder(head.label),
            details.records.unpack::<Vec<Record>>(),
        );
        clear_way_to(round, node)?;
        let mut folders = tidy(&folder, records.iter_mut(), Check::Contents)
            .cannot(format_args!("check `{folder}`"))?
            .folders;
        let restored = restore(round, &folder, records.iter_mut().collect())?;
        if restored.contains(&Restored::Lost) {
            return Err(Halt::Postponed);
        } else if restored.contains(&Restored::Anew) {
            folders = None;
        }
        let (outputs, packed) = (stamps(&folder, folders, &records), encode(&records));
        let details = Details {
            records: Packed(&packed),
            ..details
        };
        let renewed = |details| Receipt {
            outputs: outputs.list(),
            details,
            ..receipt
        };
        state.finding.receipt = Some(Receipt::save(round.ledger, head.label, &details, renewed));
        state.outputs = Some(sorted(records));
    }
    state.finding.on_disk = true;
    drop(state);
    made_by(round, node)
}

/// Whether a symlink among these outputs leads out of their folder, to other outputs.
pub(super) fn links_out(round: &Round<'_>, folder: &str, records: &[Record]) -> bool {
    let outputs = records.iter().flat_map(|record| &record.outputs);
    let mut ends = outputs.filter_map(|made| made.leads_to(&round.address));
    ends.any(|end| beneath(OUT, &end).is_some() && !Path::new(&end).starts_with(folder))
}

/// Puts on disk the outputs of the other targets that a target's symlinks lead to.
pub(super) fn materialize_linked(round: &Round<'_>, node: NodeId) -> Result<(), Halt> {
    let (mut open, mut met) = (vec![node], FxHashSet::default());
    while let Some(linking) = open.pop() {
        if !round.node(linking).links_out() {
            continue;
        }
        let made = made_by(round, linking)?;
        let ends = made.iter().filter_map(|made| made.leads_to(&round.address));
        for owner in ends.filter_map(|end| round.owner_of(&end)) {
            if met.insert(owner) && round.has_succeeded(owner) {
                materialize(round, owner)?;
                open.push(owner);
            }
        }
    }
    Ok(())
}

/// A target that is gone may have left a file or a symlink where a package now needs a folder.
pub(super) fn clear_way_to(round: &Round<'_>, node: NodeId) -> Result<(), Halt> {
    let package = round.plan[node].package();
    round.cleared.get(package.to_owned(), || {
        clear_way(Path::new(OUT), package).cannot(format_args!("clear `{OUT}/{package}`"))
    })
}

/// What vouches for an output folder. With no stamps for its folders, the next check lists them.
pub(super) fn stamps(folder: &str, folders: Option<Stamps>, records: &[Record]) -> Stamps {
    let Some(mut stamps) = folders else {
        return Stamps::from_iter([(folder, Stamp::UNKNOWN)]);
    };
    for made in records.iter().flat_map(|record| &record.outputs) {
        stamps.push(
            &made.path,
            if made.stamp == Stamp::ABSENT {
                Stamp::UNKNOWN
            } else {
                made.stamp
            },
        );
    }
    stamps
}

/// Removes all but the outputs of the actions that have results, and restores those if the target
/// is wanted. An action whose outputs are lost has no result afterwards.
pub(super) fn prepare(
    round: &Round<'_>,
    opened: &Opened<'_>,
    records: &mut [Option<Record>],
) -> Result<(), Halt> {
    if !opened.head.has_outputs {
        return Ok(());
    }
    let folder = &opened.folder;
    let wanted = round.wanted[opened.node];
    let check = if wanted {
        Check::Contents
    } else {
        Check::Names
    };
    clear_way_to(round, opened.node)?;
    tidy(folder, records.iter_mut().flatten(), check).cannot(format_args!("clear `{folder}`"))?;
    if wanted {
        let restored = restore(round, folder, records.iter_mut().flatten().collect())?;
        let had_results = records.iter_mut().filter(|record| record.is_some());
        had_results
            .zip(restored)
            .filter(|(_, restored)| *restored == Restored::Lost)
            .for_each(|(record, _)| *record = None);
    }
    Ok(())
}

/// For a dry run: forgets the results whose outputs are wanted, and neither on disk nor stored.
pub(super) fn check_without_touching(
    round: &Round<'_>,
    opened: &Opened<'_>,
    records: &mut [Option<Record>],
) {
    let is_there = |made: &Made| made.stamp.holds(Stamp::of(&*made.path)) || has_content(made);
    for record in records.iter_mut().filter(|_| round.wanted[opened.node]) {
        record.take_if(|record| {
            !record.outputs.iter().all(is_there) && round.store.get(&record.key).is_none()
        });
    }
}
