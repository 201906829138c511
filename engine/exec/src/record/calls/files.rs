//! The files that calls use in the workspace and in their action's folders.

use super::{Call, CallId};
use crate::access::{FileInfo, UseSet, listing, names_on_disk};
use crate::record::{Area, Recorder, ThreadContext};
use crate::{Use, input_state};
use graph_action::layout::{ancestors, split};
use graph_cache::store::Content;
use graph_cache::walk::Found;
use graph_cache::{Digest, FileKind, Hashed, Stamp};
use std::collections::BTreeSet;
use std::path::Path;

const SHARED_FILE: &str = "another process wrote one of its files meanwhile";

/// A path that a call has used.
pub(super) struct UsedPath {
    /// As it was before. `None` in the workspace, where the action's inputs say how it is.
    pub before: Option<FileInfo>,
    pub uses: UseSet,
    pub states: Vec<(Use, Digest)>,
    pub is_written: bool,
    /// It was first written after rustc's macros had run, and so by rustc itself.
    pub is_written_late: bool,
}

impl UsedPath {
    fn is_made(&self) -> bool {
        self.is_written && (self.before.as_ref()).is_some_and(|it| it.found == Found::Absent)
    }
}

impl Call {
    /// Then the path was absent before, whatever the call found there.
    pub(super) fn has_made_a_folder_of(&self, path: &str) -> bool {
        ancestors(path).any(|folder| self.files.get(folder).is_some_and(UsedPath::is_made))
    }

    /// No key holds what is in its own folders, so it must meet nothing there but its own work.
    fn meets_anothers_file(&self, path: &str, how: Use) -> bool {
        let others = &self.written_by_others;
        !others.is_empty()
            && (ancestors(path).any(|it| others.contains(it))
                || others.contains(path)
                || how == Use::List && others.iter().any(|it| split(it).0 == path))
    }
}

impl Recorder<'_> {
    /// The state of a real path that is writable or in the workspace, with how it is on disk.
    pub(super) fn present_state(&self, path: &str, how: Use) -> (Option<FileInfo>, Digest) {
        let (area, inputs) = (self.areas.of(path), &self.job.spec.inputs);
        if how == Use::Write {
            return (
                None,
                Digest::default().tagged(matches!(area, Area::Writable(_)).into()),
            );
        } else if area == Area::Workspace {
            let name = self.areas.name(path, area).1;
            let state = input_state(inputs, &name, how);
            // What `at=` has placed is in the copy alone.
            let mut about = inputs
                .get(&name)
                .into_iter()
                .chain(inputs.beneath(&name).map(|it| it.1));
            let has_placed =
                self.areas.folders.copy.is_some() && about.any(|it| it.placed_from.is_some());
            return (None, if has_placed { state.tagged(1) } else { state });
        }
        let info = if self.is_hidden(path, area) {
            FileInfo::made_up(Found::Absent)
        } else {
            FileInfo::of(path)
        };
        let state = info.state(how, Content::MODE_BITS, &self.areas.paths, || {
            match info.found {
                Found::Folder => listing(self.names_in(path)),
                _ => self
                    .digest_of(path, &info)
                    .unwrap_or_else(|| info.unreadable()),
            }
        });
        (Some(info), state)
    }

    fn names_in(&self, folder: &str) -> BTreeSet<(String, FileKind)> {
        let mut names = names_on_disk(folder);
        names.retain(|(name, _)| self.is_listed(&ThreadContext::default(), folder, name));
        names
    }

    pub(super) fn digest_of(&self, path: &str, info: &FileInfo) -> Option<Digest> {
        let read = || {
            self.areas
                .view
                .host
                .digests
                .of(Path::new(path), info.stamp)
                .ok()
                .map(|it: Hashed| it.digest)
        };
        self.calls.known.get(info.identity).or_else(read)
    }

    pub(crate) fn note_for_calls(&mut self, call: Option<CallId>, path: &str, how: Use) {
        // make 4.4 keeps its job slots in a FIFO.
        if split(path).1.starts_with("GMfifo") {
            return;
        }
        self.calls.for_each_around(call, |call| {
            call.has_moved_a_folder |= how == Use::Tree;
            if call.meets_anothers_file(path, how) {
                call.spoilt = Some(SHARED_FILE);
            }
        });
        // A change to a folder's mode or time leaves what is in it.
        let is_news = |touched: &UsedPath| {
            let was_folder = (touched.before.as_ref()).is_some_and(|it| it.found == Found::Folder);
            // The write may have failed, as a `rename` of an absent file does.
            let is_as_before = || {
                (touched.before.as_ref())
                    .is_some_and(|it| it.is_file() && it.stamp.agrees(Stamp::of(path)))
            };
            (!touched.is_written || was_folder || is_as_before()) && { touched.uses }.add(how)
        };
        let chain = self
            .calls
            .chain(call)
            .filter(|(_, call)| call.files.get(path).is_none_or(is_news));
        let ids = Vec::from_iter(chain.map(|(id, _)| id));
        if ids.is_empty() {
            return;
        }
        let (info, state) = self.present_state(path, how);
        for id in ids {
            let state = match &info {
                Some(info) if how == Use::List && info.found == Found::Folder => {
                    self.listing_before(id, path, info)
                }
                _ => state,
            };
            let call = self.calls.running.get_mut(&id).expect("it was just found");
            if how == Use::Tree {
                call.spoilt = Some("it moved a folder that it had not made");
            } else if how == Use::Read
                && info
                    .as_ref()
                    .is_some_and(|it| it.found == Found::Other && !it.is_file())
            {
                call.spoilt = Some("it used a pipe that it had not made");
            }
            let blank = || UsedPath {
                before: info.clone(),
                uses: UseSet::default(),
                states: Vec::new(),
                is_written: false,
                is_written_late: false,
            };
            let touched = call.files.entry(path.to_owned()).or_insert_with(blank);
            touched.uses.add(how);
            touched.states.push((how, state));
        }
    }

    /// The state of a folder's listing as it was before a call made or removed anything in it.
    fn listing_before(&self, call: CallId, folder: &str, info: &FileInfo) -> Digest {
        let mut names = self.names_in(folder);
        let written = self.calls.running[&call]
            .files
            .iter()
            .filter(|(path, it)| it.is_written && split(path).0 == folder);
        for (path, touched) in written {
            let name = split(path).1.to_owned();
            names.retain(|(other, _)| *other != name);
            let before = touched.before.as_ref().map(FileInfo::kind);
            names.extend(
                before
                    .filter(|it| *it != FileKind::Absent)
                    .map(|it| (name, it)),
            );
        }
        info.state(Use::List, Content::MODE_BITS, &self.areas.paths, || {
            listing(names)
        })
    }

    /// The path has been noted as used already.
    pub(crate) fn note_write_for_calls(&mut self, writer: Option<CallId>, path: &str) {
        // The file's size may be why it is written, as in a copy that is made only if two differ.
        let was_measured =
            |(_, call): (_, &Call)| (call.files.get(path)).is_some_and(|it| it.uses.has(Use::Size));
        if self.calls.chain(writer).any(was_measured) {
            self.note(writer, path, Use::Read, false);
        }
        let calls = &mut self.calls;
        calls.known.forget(path);
        let writers = Vec::from_iter(calls.chain(writer).map(|(id, _)| id));
        for (id, call) in &mut calls.running {
            match call.files.get_mut(path) {
                Some(touched) if writers.contains(id) => {
                    touched.is_written_late |= call.is_generating_code && !touched.is_written;
                    touched.is_written = true;
                }
                Some(touched) if touched.is_made() && Path::new(path).is_dir() => {}
                Some(_) => call.spoilt = Some(SHARED_FILE),
                None => {
                    if !writers.contains(id) && call.has_made_a_folder_of(path) {
                        call.written_by_others.insert(path.to_owned());
                    }
                }
            }
        }
    }
}
