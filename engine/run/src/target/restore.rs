//! Taking absent outputs from the store.

use crate::error::{Context, Halt};
use crate::receipt::Record;
use crate::removal::remove;
use crate::round::Round;
use graph_cache::store::{Content, Entry, RestoreError};
use graph_cache::{Stamp, parallel};
use graph_plan::layout::beneath;
use std::path::Path;
use std::{fs, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restored {
    Already,
    Anew,
    Lost,
}

/// Takes the outputs that are marked absent from the store.
pub(super) fn restore(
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
