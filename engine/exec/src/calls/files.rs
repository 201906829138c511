//! The files that calls use in the workspace and in their action's folders.

use super::CallId;
use crate::access::{FileInfo, Identity, UseSet, listing, names_on_disk};
use crate::record::{Area, Recorder, ThreadContext};
use crate::{Use, input_state};
use graph_action::layout::split;
use graph_cache::walk::Found;
use graph_cache::{Digest, FileKind, Hashed};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A path that a call has used.
pub(super) struct Touched {
    /// As it was before. `None` in the workspace, where the action's inputs say how it is.
    pub before: Option<FileInfo>,
    pub uses: UseSet,
    pub states: Vec<(Use, Digest)>,
    pub is_written: bool,
}

/// The digests of files that calls have made. Those are too young for their stamps to vouch for
/// them, but the tracer sees every write.
#[derive(Default)]
pub(crate) struct KnownFiles {
    by_inode: FxHashMap<(u64, u64), (Identity, Digest)>,
    /// What the last action left in Cargo's target folder, by its paths in there.
    previous: FxHashMap<String, (Identity, Digest)>,
    previous_folder: PathBuf,
    /// The same, for the next action.
    made: Vec<(String, (Identity, Digest))>,
}

impl KnownFiles {
    /// `index` is what [`Self::index`] gave for the files that are now in `folder`.
    pub(crate) fn take_over(&mut self, folder: PathBuf, index: &[u8]) {
        let files: Vec<_> = postcard::from_bytes(index).unwrap_or_default();
        (self.previous, self.previous_folder) = (files.into_iter().collect(), folder);
    }

    pub(crate) fn index(&self) -> Vec<u8> {
        let is_current = |(_, file): &&(String, (Identity, Digest))| {
            self.by_inode.get(&file.0.inode) == Some(file)
        };
        graph_cache::encode(&Vec::from_iter(self.made.iter().filter(is_current)))
    }

    /// `in_cargo` is its path in Cargo's target folder, if it lies there.
    pub(crate) fn add(&mut self, identity: Identity, digest: Digest, in_cargo: Option<&str>) {
        self.by_inode.insert(identity.inode, (identity, digest));
        self.made
            .extend(in_cargo.map(|path| (path.to_owned(), (identity, digest))));
    }

    fn get(&self, identity: Identity) -> Option<Digest> {
        self.by_inode
            .get(&identity.inode)
            .filter(|it| it.0 == identity)
            .map(|it| it.1)
    }

    /// The last action's file for this path, if it still has this content.
    pub(super) fn left_over(&self, path: &str, digest: &Digest) -> Option<PathBuf> {
        let (identity, _) = self.previous.get(path).filter(|it| it.1 == *digest)?;
        let old = self.previous_folder.join(path);
        (FileInfo::of(old.to_str()?).identity == *identity).then_some(old)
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
            return (None, input_state(inputs, &name, how));
        }
        let info = if self.is_hidden(path, area) {
            FileInfo::made_up(Found::Absent)
        } else {
            FileInfo::of(path)
        };
        let state = info.state(how, &self.areas.paths, || match info.found {
            Found::Folder => listing(self.names_in(path)),
            _ => self
                .digest_of(path, &info)
                .unwrap_or_else(|| info.unreadable()),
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
        if how == Use::Tree {
            self.calls
                .for_each_around(call, |call| call.has_moved_a_folder = true);
        }
        let is_news = |touched: &Touched| !touched.is_written && { touched.uses }.add(how);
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
            let blank = || Touched {
                before: info.clone(),
                uses: UseSet::default(),
                states: Vec::new(),
                is_written: false,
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
        info.state(Use::List, &self.areas.paths, || listing(names))
    }

    /// The path has been noted as used already.
    pub(crate) fn note_write_for_calls(&mut self, writer: Option<CallId>, path: &str) {
        let calls = &mut self.calls;
        if !calls.known.by_inode.is_empty() {
            calls
                .known
                .by_inode
                .remove(&FileInfo::of(path).identity.inode);
        }
        let writers = Vec::from_iter(calls.chain(writer).map(|(id, _)| id));
        for (id, call) in &mut calls.running {
            match call.files.get_mut(path) {
                Some(touched) if writers.contains(id) => touched.is_written = true,
                Some(touched)
                    if touched.is_written
                        && touched
                            .before
                            .as_ref()
                            .is_some_and(|it| it.found == Found::Absent)
                        && Path::new(path).is_dir() => {}
                Some(_) => call.spoilt = Some("another process wrote one of its files meanwhile"),
                None => {}
            }
        }
    }
}
