//! Making an output folder hold exactly what the records say.

use super::Opened;
use crate::error::{Context, Halt};
use crate::receipt::{Details, Made, Receipt, Record};
use crate::removal::{clear_way, remove};
use crate::round::Round;
use crate::survey::outputs_hold;
use graph_cache::store::{Content, Entry, RestoreError, capture};
use graph_cache::{Packed, Stamp, Stamps, encode, parallel};
use graph_plan::NodeId;
use graph_plan::layout::{OUT, ancestors, beneath, join, out_folder, split};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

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

/// Puts on disk the outputs of its dependencies that a target's symlinks lead to.
pub(super) fn materialize_linked(round: &Round<'_>, node: NodeId) -> Result<(), Halt> {
    let (plan, mut open, mut met) = (round.plan, vec![node], FxHashSet::default());
    while let Some(node) = open.pop() {
        let made = made_by(round, node)?;
        let ends: Vec<String> = made.iter().filter_map(Made::leads_to).collect();
        let folders: FxHashSet<&str> = ends
            .iter()
            .flat_map(|end| ancestors(end).chain([&**end]))
            .collect();
        let deps = plan.deps(node).iter().filter(|_| !ends.is_empty());
        for member in deps.flat_map(|&dep| plan.members(dep)) {
            if folders.contains(&*out_folder(plan[member].label)) && met.insert(member) {
                materialize(round, member)?;
                open.push(member);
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// Keep each known output unchecked, unless it has never been on disk.
    Names,
    Contents,
}

pub(super) struct Tidied {
    /// The stamps of the folders, if they needed no change.
    pub folders: Option<Stamps>,
    pub removed: Vec<String>,
}

/// Removes whatever is no output of these records, and marks the outputs that are not there.
pub(super) fn tidy<'r>(
    folder: &str,
    records: impl Iterator<Item = &'r mut Record>,
    check: Check,
) -> io::Result<Tidied> {
    let mut outputs: Vec<&mut Made> = records.flat_map(|record| &mut record.outputs).collect();
    let mut tidied = Tidied {
        folders: Some(Stamps::default()),
        removed: Vec::new(),
    };
    let mut stamps = vec![Stamp::ABSENT; outputs.len()];
    let own = Stamp::of(folder);
    let mut open = Vec::from_iter((own != Stamp::ABSENT).then(|| folder.to_owned()));
    if own.is_symlink() || own.kind() != graph_cache::FileKind::Folder {
        open.pop().map(|_| fs::remove_file(folder)).transpose()?;
        tidied.folders = None;
    }
    let positions: FxHashMap<&str, usize> = outputs
        .iter()
        .zip(0..)
        .filter(|_| !open.is_empty())
        .map(|(made, at)| (&*made.path, at))
        .collect();
    let parents: FxHashSet<&str> = positions
        .keys()
        .flat_map(|path| ancestors(path).take_while(|parent| parent.len() > folder.len()))
        .collect();
    while let Some(parent) = open.pop() {
        tidied
            .folders
            .iter_mut()
            .for_each(|folders| folders.push(&parent, Stamp::of(&*parent)));
        for entry in fs::read_dir(&parent)? {
            let entry = entry?;
            let path = join(&parent, &entry.file_name().to_string_lossy());
            if let Some((at, stamp)) = positions
                .get(&*path)
                .and_then(|&at| Some((at, verified(outputs[at], check)?)))
            {
                stamps[at] = stamp;
            } else if parents.contains(&*path) && entry.file_type()?.is_dir() {
                open.push(path);
            } else {
                remove(&entry.path())?;
                tidied.folders = None;
                tidied.removed.push(path);
            }
        }
    }
    outputs
        .iter_mut()
        .zip(stamps)
        .for_each(|(made, stamp)| made.stamp = stamp);
    Ok(tidied)
}

/// The stamp of an output that is right.
fn verified(made: &Made, check: Check) -> Option<Stamp> {
    if check == Check::Names && made.stamp != Stamp::ABSENT {
        return Some(made.stamp);
    }
    let now = Stamp::of(&*made.path);
    (made.stamp.holds(now) || has_content(made)).then_some(now)
}

fn has_content(made: &Made) -> bool {
    if matches!(made.content, Content::File { size, .. } if !fs::symlink_metadata(&made.path).is_ok_and(|file| file.len() == size))
    {
        return false;
    }
    let (folder, name) = split(&made.path);
    let found = capture(Path::new(folder), Some(&[name.to_owned()]));
    found.is_ok_and(|found| matches!(&found.outputs[..], [only] if only.path == name && only.content == made.content))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Restored {
    Already,
    Anew,
    Lost,
}

/// Takes the outputs that are marked absent from the store.
fn restore(
    round: &Round<'_>,
    folder: &str,
    records: Vec<&mut Record>,
) -> Result<Vec<Restored>, Halt> {
    fs::create_dir_all(folder).cannot(format_args!("create `{folder}`"))?;
    crate::remote::download(
        round,
        records.iter().filter_map(|record| record.key_if_absent()),
    );
    let records: Vec<_> = records.into_iter().map(parking_lot::Mutex::new).collect();
    let restored = parallel::map(&records, 64, |record| {
        restore_one(round, &mut record.lock())
    });
    restored
        .into_iter()
        .collect::<io::Result<_>>()
        .cannot(format_args!("restore `{folder}`"))
}

/// Puts one action's outputs on disk. Returns false if they are lost.
pub(crate) fn restore_record(round: &Round<'_>, record: &mut Record) -> io::Result<bool> {
    fs::create_dir_all(&record.out)?;
    Ok(restore_one(round, record)? != Restored::Lost)
}

fn restore_one(round: &Round<'_>, record: &mut Record) -> io::Result<Restored> {
    if record
        .outputs
        .iter()
        .all(|made| made.stamp != Stamp::ABSENT)
    {
        return Ok(Restored::Already);
    }
    for made in record
        .outputs
        .iter()
        .filter(|made| made.stamp != Stamp::ABSENT)
    {
        remove(Path::new(&made.path))?;
    }
    // Another checkout may have stored other outputs under this key.
    let is_promised = |entry: &Entry| {
        let promised = record
            .outputs
            .iter()
            .map(|made| (beneath(&record.out, &made.path), &made.content));
        promised.eq(entry
            .outputs
            .iter()
            .map(|output| (Some(&*output.path), &output.content)))
    };
    let Some(entry) = round.store.get(&record.key).filter(is_promised) else {
        return Ok(Restored::Lost);
    };
    match round.store.restore(&entry, Path::new(&record.out)) {
        Ok(()) => record.outputs.iter_mut().for_each(|made| {
            let size = match made.content {
                Content::File { size, .. } => size,
                Content::Symlink { .. } | Content::Folder => 0,
            };
            made.stamp = Stamp::aged(size, || Stamp::of(&*made.path));
        }),
        Err(RestoreError::Lost) => return Ok(Restored::Lost),
        Err(RestoreError::Io(error)) => return Err(error),
    }
    Ok(Restored::Anew)
}
