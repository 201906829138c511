//! What a failed action had written, kept for `graph shell` until the action runs again.

use crate::record::Folders;
use graph_action::{ActionSpec, Location};
use graph_process::remove_output;
use std::path::{Path, PathBuf};
use std::{fs, io};

const FOLDER: &str = "graph-out/.graph/failed";

pub(crate) struct Leftovers<'a> {
    top: PathBuf,
    spec: &'a ActionSpec,
}

impl<'a> Leftovers<'a> {
    pub(crate) fn of(location: &Location, spec: &'a ActionSpec) -> Self {
        let top = Path::new(&location.absolute(FOLDER)).join(spec.outputs.id());
        Self { top, spec }
    }

    /// Each of the action's own folders, with its place here.
    fn places<'f>(&self, folders: &'f Folders) -> impl Iterator<Item = (&'f Path, PathBuf)> {
        let out = Some(&folders.out).filter(|_| !self.spec.outputs.is_shared);
        let all = [(out, "out"), (folders.copy.as_ref(), "work")].into_iter();
        all.filter_map(|(folder, name)| Some((Path::new(folder?), self.top.join(name))))
    }

    pub(crate) fn has_places(&self, folders: &Folders) -> bool {
        self.places(folders).next().is_some()
    }

    /// This is a convenience, so what cannot be kept is lost.
    pub(crate) fn keep(&self, folders: &Folders) {
        for (folder, place) in self.places(folders) {
            _ = fs::create_dir_all(&place).and_then(|()| link_missing(folder, &place));
        }
    }

    /// Today's inputs win over those that the failure had.
    pub(crate) fn put_back(&self, folders: &Folders) {
        for (folder, place) in self.places(folders) {
            _ = link_missing(&place, folder);
        }
    }

    pub(crate) fn forget(&self) {
        if self.top.exists() {
            _ = remove_output(&self.top);
        }
    }
}

/// Gives `to` a hard link for all in `from` that it lacks. No link crosses a mount point.
fn link_missing(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (is_folder, place) = (entry.file_type()?.is_dir(), to.join(entry.file_name()));
        match place.symlink_metadata() {
            Ok(there) if !(is_folder && there.is_dir()) => continue,
            Ok(_) => {}
            Err(_) if is_folder => fs::create_dir(&place)?,
            Err(_) => fs::hard_link(entry.path(), &place)?,
        }
        if is_folder {
            _ = link_missing(&entry.path(), &place);
        }
    }
    Ok(())
}
