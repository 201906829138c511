//! Taking absent outputs from the store.

use crate::cache::Cache;
use crate::state::Record;
use graph_action::{ActionError, ErrorContext};
use graph_cache::store::{Content, Entry, RestoreError, Store, make_folders};
use graph_cache::{Root, Stamp, parallel};
use graph_plan::layout::{OUT, beneath};
use graph_process::remove_output;
use parking_lot::Mutex;
use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restored {
    Already,
    Anew,
    Lost,
}

fn make_folder(root: &Root, folder: &str) -> io::Result<()> {
    match root.join(folder).is_dir() {
        true => graph_exec::outputs::reset_mode(&root.join(folder)),
        false => make_folders(&root.join(OUT), beneath(OUT, folder).unwrap_or_default()),
    }
}

/// Takes the outputs that are marked absent from the store.
pub(super) fn restore(
    root: &Root,
    cache: &Cache<'_>,
    folder: &str,
    records: Vec<&mut Record>,
) -> Result<Vec<Restored>, ActionError> {
    make_folder(root, folder).cannot(format_args!("create `{folder}`"))?;
    cache.remote.inspect(|client| {
        client.download(records.iter().filter_map(|record| record.key_if_absent()))
    });
    let records: Vec<_> = records.into_iter().map(Mutex::new).collect();
    let restored = parallel::map(&records, 64, |record| {
        restore_one(root, cache.store, folder, &mut record.lock())
    });
    restored
        .into_iter()
        .collect::<io::Result<_>>()
        .cannot(format_args!("restore `{folder}`"))
}

/// Puts one action's outputs on disk. Returns false if they are lost.
pub(crate) fn restore_record(root: &Root, store: &Store, record: &mut Record) -> io::Result<bool> {
    make_folder(root, &record.out)?;
    Ok(restore_one(root, store, &record.out.clone(), record)? != Restored::Lost)
}

/// `made` is a folder that is there already.
fn restore_one(
    root: &Root,
    store: &Store,
    made: &str,
    record: &mut Record,
) -> io::Result<Restored> {
    if record.out != made {
        make_folder(root, &record.out)?;
    }
    if record.key_if_absent().is_none() {
        return Ok(Restored::Already);
    }
    for file in record
        .outputs
        .iter()
        .filter(|file| file.stamp != Stamp::ABSENT)
    {
        remove_output(&root.join(&file.output.path))?;
    }
    // Another checkout may have stored other outputs under this key.
    let is_promised = |entry: &Entry| {
        let promised = record
            .outputs
            .iter()
            .map(|it| (beneath(&record.out, &it.output.path), &it.output.content));
        promised.eq(entry
            .outputs
            .iter()
            .map(|output| (Some(&*output.path), &output.content)))
    };
    let Some(entry) = store.get(&record.key).filter(is_promised) else {
        return Ok(Restored::Lost);
    };
    match store.restore(&entry, &root.join(&record.out)) {
        Ok(()) => record.outputs.iter_mut().for_each(|file| {
            let size = if let Content::File { size, .. } = file.output.content {
                size
            } else {
                0
            };
            file.stamp = Stamp::aged(size, || root.stamp(&*file.output.path));
        }),
        Err(RestoreError::Lost) => return Ok(Restored::Lost),
        Err(RestoreError::Io(error)) => return Err(error),
    }
    Ok(Restored::Anew)
}
