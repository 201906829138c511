//! The files that a call has written, as its result keeps them.

use super::Call;
use super::effects::Kept;
use super::files::UsedPath;
use super::finish::Draft;
use super::tools::variables_in_dep_info;
use crate::access::{FileInfo, Relocation, names_on_disk, within};
use crate::record::{Area, Recorder};
use crate::{Access, Base, CallCache, Use};
use graph_action::layout::{join, split};
use graph_cache::Digest;
use graph_cache::store::{Content, Output};
use graph_cache::walk::Found;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

impl Recorder<'_> {
    /// Sorts a path that the call meant to write: an output, a removal, or neither.
    pub(super) fn add_written(
        &self,
        call: &Call,
        path: &str,
        touched: &UsedPath,
        draft: &mut Draft,
        outputs: &mut BTreeMap<String, FileInfo>,
    ) -> io::Result<()> {
        let (now, area) = (FileInfo::of(path), self.areas.of(path));
        let before = touched
            .before
            .as_ref()
            .filter(|it| it.found != Found::Absent);
        // A compiler gives its temporary files new names each time, and uses no others.
        let is_temporary = before.is_none()
            && now.found == Found::Absent
            && call.invocation.tool.is_compiler_or_binutil();
        if !is_temporary && !call.has_made_a_folder_of(path) {
            self.add_accesses(path, touched, draft);
        }
        match before {
            Some(_) if now.found == Found::Absent => {
                draft.effects.removed.push(self.areas.name(path, area))
            }
            // It has still given its folder a new time, which a make may compare.
            None if now.found == Found::Absent => {
                let folder = split(path).0;
                if !is_temporary
                    && self.is_input_folder(folder)
                    && !call.files.get(folder).is_some_and(|it| it.is_written)
                {
                    self.add_old_folder(folder, &FileInfo::of(folder), draft, outputs);
                }
            }
            // The write failed, so whatever it read afterwards was there before.
            Some(before)
                if before.stamp.agrees(now.stamp)
                    && !touched.uses.has(Use::Read)
                    && now.is_file() =>
            {
                return Err(io::Error::other(format!(
                    "it may have failed to write `{path}`"
                )));
            }
            Some(before) if before.found == Found::Folder && now.found == Found::Folder => {
                if call.has_moved_a_folder {
                    return Err(io::Error::other(format!("it may have replaced `{path}`")));
                }
                self.add_old_folder(path, before, draft, outputs);
            }
            _ if call.streams.go_to(now.identity.inode) => {
                return Err(io::Error::other(format!(
                    "it both printed to `{path}` and opened it"
                )));
            }
            _ => add_tree(path.to_owned(), now, call, outputs),
        }
        Ok(())
    }

    /// Whether it is in a private copy from the start, beneath its top.
    fn is_input_folder(&self, folder: &str) -> bool {
        let name = within(&self.areas.folders.work, folder).filter(|it| !it.is_empty());
        self.areas.of(folder) == Area::Writable(Base::Work)
            && name.is_some_and(|it| self.job.spec.inputs.beneath(it).next().is_some())
    }

    /// A replay sets its mode, which the call may only have left as it was `before`.
    fn add_old_folder(
        &self,
        path: &str,
        before: &FileInfo,
        draft: &mut Draft,
        outputs: &mut BTreeMap<String, FileInfo>,
    ) {
        let (base, name) = self.areas.name(path, self.areas.of(path));
        let mode = before.state(
            Use::Mode,
            Content::MODE_BITS,
            &self.areas.paths,
            Digest::default,
        );
        draft
            .accesses
            .insert(Access::Path(base, name, Use::Mode), mode);
        outputs.insert(path.to_owned(), FileInfo::of(path));
    }

    pub(super) fn add_output(
        &mut self,
        cache: &dyn CallCache,
        call: &Call,
        path: &str,
        info: &FileInfo,
        draft: &mut Draft,
    ) -> io::Result<()> {
        let (area, areas, paths) = (self.areas.of(path), &self.areas, &self.areas.paths);
        let (place, mode) = (self.areas.name(path, area), info.mode & Content::MODE_BITS);
        draft
            .embedded_bases
            .extend(areas.embedded_in(place.1.as_bytes()));
        let mut relocated = |text: &[u8]| areas.relocated(text, &mut draft.embedded_bases);
        let list = call
            .invocation
            .lists_dependencies(path)
            .then(|| fs::read(path).ok())
            .flatten();
        let kept = match (&info.found, list.filter(|it| Relocation::takes(it))) {
            (Found::Folder, _) => Kept::Folder { mode },
            (Found::Link(target), _) => Kept::Symlink(relocated(target.as_bytes())),
            _ if !info.is_file() => {
                return Err(io::Error::other(format!("`{path}` is no plain file")));
            }
            (_, Some(text)) => {
                if call.invocation.writes_dep_info() {
                    let named = variables_in_dep_info(str::from_utf8(&text).unwrap_or_default());
                    (draft.variables.get_or_insert_default()).extend(named.map(str::to_owned));
                }
                Kept::Text {
                    text: relocated(&text),
                    mode,
                }
            }
            (_, None) => {
                let embedded_bases = Mutex::new(&mut draft.embedded_bases);
                let hidden_bases = Mutex::new(&mut draft.hidden_bases);
                let search = |part: &[u8]| {
                    if call.invocation.writes_bitcode(path) {
                        let found = Vec::from_iter(paths.found_in_bitcode(part));
                        hidden_bases.lock().extend(found);
                    }
                    if !call.invocation.is_log(path) {
                        let found = areas.embedded_in(part);
                        embedded_bases.lock().extend(found);
                    }
                };
                let blob =
                    cache
                        .store()
                        .keep_file(&mut draft.entry, &File::open(path)?, &search)?;
                let in_cargo = (area == Area::Writable(Base::Cargo)).then_some(&*place.1);
                self.calls.known.add(info.identity, blob.digest, in_cargo);
                let content = Content::file(blob.digest, blob.size, mode);
                let outputs = &mut draft.entry.outputs;
                outputs.push(Output {
                    path: format!("{:08}", outputs.len()),
                    content,
                });
                Kept::File(outputs.len() - 1)
            }
        };
        if leads_out(path, info) {
            let access = Access::OutFolder;
            let state = self.call_state(&call.invocation, &access);
            draft.accesses.insert(access, state);
        }
        let before = call.files.get(path).and_then(|it| it.before.as_ref());
        let inode = before.filter(|it| it.is_file()).map(|it| it.identity.inode);
        if info.is_file() && inode == Some(info.identity.inode) {
            draft.effects.overwritten.push(place.clone());
        }
        draft.effects.outputs.push((place, kept));
        Ok(())
    }
}

/// Whether an output may name files by the way from its own folder, as a thin archive does.
fn leads_out(path: &str, info: &FileInfo) -> bool {
    let mut start = [0; 8];
    match &info.found {
        Found::Link(target) => target.starts_with(".."),
        _ => {
            info.is_file()
                && File::open(path)
                    .and_then(|mut it| it.read_exact(&mut start))
                    .is_ok()
                && start == *b"!<thin>\n"
        }
    }
}

/// A replay would make a file of its own for each name.
pub(super) fn refuse_links(outputs: &[(String, FileInfo)]) -> io::Result<()> {
    let has_link = |path: &str| fs::symlink_metadata(path).is_ok_and(|it| it.nlink() > 1);
    match outputs
        .iter()
        .find(|(path, info)| info.is_file() && has_link(path))
    {
        Some((path, _)) => Err(io::Error::other(format!("`{path}` has a second name"))),
        None => Ok(()),
    }
}

/// A folder may have been filled under another name, so all that is in it is an output.
fn add_tree(path: String, info: FileInfo, call: &Call, outputs: &mut BTreeMap<String, FileInfo>) {
    if info.found == Found::Folder && call.has_moved_a_folder {
        for (name, _) in names_on_disk(&path) {
            let inner = join(&path, &name);
            add_tree(inner.clone(), FileInfo::of(&inner), call, outputs);
        }
    }
    outputs.insert(path, info);
}
