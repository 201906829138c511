//! Removing from an output folder all that is not a right output.

use crate::receipt::{Made, Record};
use crate::removal::remove;
use graph_cache::store::{Content, capture};
use graph_cache::{FileKind, Stamp, Stamps};
use graph_plan::layout::{ancestors, join, split};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use std::{fs, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// Keep each known output unchecked, unless it has never been on disk.
    Names,
    Contents,
}

#[derive(Default)]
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
    let own = Stamp::of(folder);
    if own.is_symlink() || own.kind() != FileKind::Folder {
        if own != Stamp::ABSENT {
            fs::remove_file(folder)?;
        }
        outputs
            .iter_mut()
            .for_each(|made| made.stamp = Stamp::ABSENT);
        return Ok(Tidied::default());
    }
    let mut tidied = Tidied {
        folders: Some(Stamps::default()),
        ..Tidied::default()
    };
    let mut stamps = vec![Stamp::ABSENT; outputs.len()];
    let positions: FxHashMap<&str, usize> =
        outputs.iter().map(|made| &*made.path).zip(0..).collect();
    let parents: FxHashSet<&str> = positions
        .keys()
        .flat_map(|path| ancestors(path).take_while(|parent| parent.len() > folder.len()))
        .collect();
    let mut open = vec![folder.to_owned()];
    while let Some(parent) = open.pop() {
        if let Some(folders) = &mut tidied.folders {
            folders.push(&parent, Stamp::of(&*parent));
        }
        for entry in fs::read_dir(&parent)? {
            let entry = entry?;
            let path = join(&parent, &entry.file_name().to_string_lossy());
            if let Some(&at) = positions.get(&*path)
                && let Some(stamp) = verified(outputs[at], check)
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

/// Reads an output, to tell whether it is right whatever its stamp.
pub(super) fn has_content(made: &Made) -> bool {
    if let Content::File { size, .. } = made.content
        && !fs::symlink_metadata(&made.path).is_ok_and(|file| file.len() == size)
    {
        return false;
    }
    let (folder, name) = split(&made.path);
    let Ok(found) = capture(Path::new(folder), Some(&[name.to_owned()])) else {
        return false;
    };
    matches!(&found.outputs[..], [only] if only.path == name && only.content == made.content)
}
