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
    if own.is_symlink() || own.kind() != FileKind::Folder {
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

pub(super) fn has_content(made: &Made) -> bool {
    if matches!(made.content, Content::File { size, .. } if !fs::symlink_metadata(&made.path).is_ok_and(|file| file.len() == size))
    {
        return false;
    }
    let (folder, name) = split(&made.path);
    let found = capture(Path::new(folder), Some(&[name.to_owned()]));
    found.is_ok_and(|found| matches!(&found.outputs[..], [only] if only.path == name && only.content == made.content))
}
