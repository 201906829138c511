//! Removing from an output folder all that is not a right output.

use crate::state::{OutputFile, Record};
use graph_cache::store::{Content, Output};
use graph_cache::{FileKind, Hashed, Root, Stamp, Stamps};
use graph_plan::layout::{ancestors, join};
use graph_process::{refuse_mount_point, remove_output};
use rustc_hash::{FxHashMap, FxHashSet};
use std::num::NonZeroU32;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// Keep each known output unchecked, unless it has never been on disk.
    Names,
    /// The outputs have just been captured, so even a young stamp will do.
    Stamps,
    Contents,
}

#[derive(Default)]
pub(crate) struct Tidied {
    /// The stamps of the folders, if they needed no change.
    pub folders: Option<Stamps>,
    pub removed: Vec<String>,
}

/// Removes whatever is no output of these records, and marks the outputs that are not there.
pub(crate) fn tidy<'r>(
    root: &Root,
    folder: &str,
    records: impl Iterator<Item = &'r mut Record>,
    check: Check,
) -> io::Result<Tidied> {
    compare(root, folder, records, check, &|path| remove_output(path))
}

/// Whether a folder holds just the outputs of these records. Changes nothing there.
pub(crate) fn is_right<'r>(
    root: &Root,
    folder: &str,
    records: impl Iterator<Item = &'r mut Record>,
) -> bool {
    let mut records = Vec::from_iter(records);
    let refuse = |_: &Path| Err(io::ErrorKind::InvalidData.into());
    compare(
        root,
        folder,
        records.iter_mut().map(|it| &mut **it),
        Check::Contents,
        &refuse,
    )
    .is_ok()
        && root.join(folder).is_dir()
        && records
            .iter()
            .all(|record| record.key_if_absent().is_none())
}

fn compare<'r>(
    root: &Root,
    folder: &str,
    records: impl Iterator<Item = &'r mut Record>,
    check: Check,
    remove: &dyn Fn(&Path) -> io::Result<()>,
) -> io::Result<Tidied> {
    let mut files: Vec<&mut OutputFile> = records.flat_map(|record| &mut record.outputs).collect();
    let (own, mut tidied) = (root.stamp(folder), Tidied::default());
    let mut stamps = vec![Stamp::ABSENT; files.len()];
    if !own.is_symlink() && own.kind() == FileKind::Folder {
        tidied.folders = Some(Stamps::default());
        let positions: FxHashMap<&str, usize> =
            files.iter().map(|it| &*it.output.path).zip(0..).collect();
        let above = positions
            .keys()
            .flat_map(|path| ancestors(path).take_while(|it| it.len() > folder.len()));
        let (parents, mut open) = (FxHashSet::from_iter(above), vec![folder.to_owned()]);
        let mut inodes = FxHashMap::default();
        while let Some(parent) = open.pop() {
            refuse_mount_point(&root.join(&parent))?;
            tidied
                .folders
                .iter_mut()
                .for_each(|it| it.push(&parent, root.stamp(&*parent)));
            for entry in fs::read_dir(root.join(&parent))? {
                let entry = entry?;
                let (path, is_folder) = (
                    join(&parent, &entry.file_name().to_string_lossy()),
                    entry.file_type()?.is_dir(),
                );
                let stamp = positions
                    .get(&*path)
                    .filter(|&&at| is_linked_rightly(&mut inodes, entry.ino(), &files[at].output))
                    .and_then(|&at| verified(root, files[at], check).map(|it| stamps[at] = it));
                // A folder that is no output of its own has the usual mode.
                let is_implied = || {
                    parents.contains(&*path)
                        && !positions.contains_key(&*path)
                        && has_mode(&entry.path(), Content::EXECUTABLE)
                };
                if is_folder && (stamp.is_some() || is_implied()) {
                    open.push(path);
                } else if stamp.is_none() {
                    remove(&entry.path())?;
                    tidied.folders = None;
                    tidied.removed.push(path);
                }
            }
        }
    } else if own != Stamp::ABSENT {
        remove(&root.join(folder))?;
    }
    files
        .iter_mut()
        .zip(stamps)
        .for_each(|(file, stamp)| file.stamp = stamp);
    Ok(tidied)
}

/// Two names may be of one file only if the result says so. `met` has its numbers for those so far.
fn is_linked_rightly(
    met: &mut FxHashMap<u64, Option<NonZeroU32>>,
    on_disk: u64,
    output: &Output,
) -> bool {
    let Content::File { inode, .. } = output.content else {
        return true;
    };
    let first = met.insert(on_disk, inode);
    first.is_none_or(|it| it.is_some() && it == inode)
}

/// A folder inherits the set-group-id bit from the one that it is made in.
fn has_mode(folder: &Path, mode: u32) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|it| {
        it.is_dir() && [mode, mode | libc::S_ISGID].contains(&(it.mode() & Content::MODE_BITS))
    })
}

/// The stamp of an output that is right.
fn verified(root: &Root, file: &OutputFile, check: Check) -> Option<Stamp> {
    if check == Check::Names && file.stamp != Stamp::ABSENT {
        return Some(file.stamp);
    }
    let now = root.stamp(&*file.output.path);
    if check == Check::Stamps && file.stamp.agrees(now) {
        return Some(file.stamp);
    }
    (file.stamp.holds(now) || has_content(root, &file.output)).then_some(now)
}

/// Whether an output that was stamped so has not been touched since. Another build may have replaced
/// it within the tick of a young stamp, so it is read until that `is_proven` not to have happened.
pub(super) fn is_same(root: &Root, output: &Output, stamp: Stamp, is_proven: &AtomicBool) -> bool {
    if !matches!(output.content, Content::File { .. }) {
        return has_content(root, output);
    }
    let now = root.stamp(&*output.path);
    if stamp == Stamp::ABSENT || !stamp.agrees(now) {
        return false;
    } else if !stamp.is_young() || is_proven.load(Ordering::Relaxed) {
        return true;
    }
    let is_right = has_content(root, output);
    is_proven.store(is_right && !now.is_young(), Ordering::Relaxed);
    is_right
}

/// Reads an output, to tell whether it is right whatever its stamp.
pub(crate) fn has_content(root: &Root, output: &Output) -> bool {
    let path = root.join(&output.path);
    match &output.content {
        Content::Symlink { target } => fs::read_link(path).is_ok_and(|it| it == Path::new(target)),
        Content::Folder { mode } => has_mode(&path, *mode),
        Content::File {
            digest,
            size,
            mode,
            inode,
        } => {
            let is_alike = |it: fs::Metadata| {
                it.is_file()
                    && (it.len(), it.mode() & Content::MODE_BITS) == (*size, *mode)
                    && (inode.is_none() || it.nlink() > 1)
            };
            fs::symlink_metadata(&path).is_ok_and(is_alike)
                && Hashed::read(&path).is_ok_and(|it| it.digest == *digest)
        }
    }
}
