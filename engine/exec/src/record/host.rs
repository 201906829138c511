//! What an action or a call uses outside its inputs.

use super::Recorder;
use super::calls::CallId;
use crate::access::{FileInfo, HostFile, UseSet, within};
use crate::{Access, Base, HostTrace, Use};
use graph_action::layout::{ancestors, split};
use graph_cache::walk::Found;
use graph_cache::{Digest, Stamp};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct HostAccesses {
    /// By their real paths, each with whether it was reached by climbing out of the root.
    pub paths: FxHashMap<String, (UseSet, bool)>,
    pub libraries: FxHashSet<String>,
    pub processor: bool,
    /// Those of the calls inside it that the cache answered, by their states.
    pub inherited: FxHashMap<Digest, Arc<HostTrace>>,
}

impl HostAccesses {
    /// Returns whether that is new.
    fn add(&mut self, path: &str, how: Use, by_climbing: bool) -> bool {
        let (uses, climbed) = match self.paths.get_mut(path) {
            Some(known) => known,
            None => self.paths.entry(path.to_owned()).or_default(),
        };
        *climbed |= by_climbing;
        uses.add(how)
    }
}

impl Recorder<'_> {
    pub(super) fn host_file(&mut self, path: &str) -> Arc<HostFile> {
        self.host_files.get(path).cloned().unwrap_or_else(|| {
            let file = self.areas.view.file(path);
            self.host_files.insert(path.to_owned(), file.clone());
            file
        })
    }

    pub(super) fn note_host(
        &mut self,
        call: Option<CallId>,
        path: &str,
        how: Use,
        by_climbing: bool,
    ) {
        // The way to the checkout and to the action's own folders is there in every run.
        if !matches!(how, Use::List | Use::Mode)
            && (path == "/" || self.areas.leads_somewhere(path))
            && self.host_file(path).info.found == Found::Folder
        {
            return;
        }
        self.calls
            .for_each_around(call, |call| _ = call.host.add(path, how, by_climbing));
        if self.host.add(path, how, by_climbing) {
            // The content is read now, before the process can have seen it change.
            let file = self.host_file(path);
            self.areas.view.state(path, &file, how);
        }
    }

    /// The loader is about to open a file of this name, which its cache may have led it to.
    pub(super) fn note_library(&mut self, call: Option<CallId>, name: &str) {
        self.calls
            .for_each_around(call, |call| _ = call.host.libraries.insert(name.to_owned()));
        if self.host.libraries.insert(name.to_owned()) {
            self.host_file(crate::access::LIBRARY_CACHE);
        }
    }

    pub(crate) fn note_processor(&mut self, call: Option<CallId>) {
        self.calls
            .for_each_around(call, |call| call.host.processor = true);
        self.host.processor = true;
    }

    /// A symlink or a folder that has got its name since the action began. A path that was recorded
    /// late may have led elsewhere when it was read.
    fn swapped<'u>(&self, used: &'u HostAccesses) -> Option<&'u str> {
        let (view, mut folders) = (self.areas.view, FxHashSet::default());
        // The folder of the tools' links may have got its name in the tick in which the action began.
        let is_ours = |path: &str| {
            view.in_downloads(path).is_some() || within(&view.toolchain.folder, path).is_some()
        };
        for path in used.paths.keys().filter(|it| !is_ours(it)) {
            let info = self.host_files.get(path).map(|it| &it.info);
            if info.is_some_and(|it| matches!(it.found, Found::Link(_)) && it.changed >= self.began)
            {
                return Some(path);
            }
            _ = ancestors(path).all(|folder| folders.insert(folder));
        }
        // A change within a folder gives it one time for both.
        folders.into_iter().find(|folder| {
            let now = FileInfo::of(folder);
            now.changed >= self.began
                && now.changed != now.identity.modified
                && !self.areas.leads_somewhere(folder)
        })
    }

    /// The error names what changed while it was in use.
    pub(crate) fn host_trace(&self, used: &HostAccesses) -> Result<Arc<HostTrace>, String> {
        let view = self.areas.view;
        let above = split(&view.host.location.root).0;
        let mut accesses = Vec::from_iter(used.libraries.iter().cloned().map(Access::Library));
        accesses.extend(used.processor.then_some(Access::Processor));
        if let Some(path) = self.has_late_reads.then(|| self.swapped(used)).flatten() {
            view.host.forget();
            return Err(path.to_owned());
        }
        let (mut witnesses, neighbours) = (FxHashMap::default(), view.neighbours());
        for (path, &(uses, by_climbing)) in &used.paths {
            let is_unchanged = match self.host_files.get(path) {
                Some(file) if !view.is_as_downloaded(path, &file.info) => {
                    let holds = |(length, then): (usize, Stamp)| {
                        let folder = &path[..length];
                        then.holds(*witnesses.entry(folder).or_insert_with(|| Stamp::of(folder)))
                    };
                    file.witness.is_some_and(holds)
                        || file.is_unchanged(path, uses.has(Use::Read) || uses.has(Use::List))
                }
                _ => view.is_as_downloaded(path, &FileInfo::of(path)),
            };
            if !is_unchanged && within(&view.toolchain.folder, path).is_none() {
                view.host.forget();
                return Err(path.clone());
            }
            let (base, name) = view.name(path, by_climbing);
            accesses.extend(uses.iter().map(|how| Access::Path(base, name.clone(), how)));
            // It may have got there from the root all the same, as `realpath` and `find` do.
            if !by_climbing && neighbours.iter().any(|it| within(it, path).is_some()) {
                let (base, name) = view.name(path, true);
                accesses.extend(uses.iter().map(|how| Access::Path(base, name.clone(), how)));
            }
            // Its `HOME` is another folder, so it may have this path from a text, the same for every user.
            let is_absent = |it: &Arc<HostFile>| it.info.found == Found::Absent;
            if base == Base::Home
                && self.host_files.get(path).is_some_and(is_absent)
                && !view.may_read(path)
            {
                accesses.push(Access::Path(Base::Top, path[1..].to_owned(), Use::Look));
            }
            // A search that goes up from the root has other folders to try in another checkout.
            let beside = if above == "/" {
                path.get(1..)
            } else {
                within(above, path)
            };
            let is_search = |rest: &&str| {
                rest.matches('/').count() < 2
                    && !rest.is_empty()
                    && base != Base::Beside
                    && !view.may_read(path)
            };
            accesses.extend(
                beside
                    .filter(is_search)
                    .map(|rest| Access::Upwards(rest.to_owned())),
            );
        }
        accesses.sort_unstable();
        accesses.dedup();
        let own = Arc::new(view.evaluate_with(accesses, &self.host_files));
        let all = Vec::from_iter(used.inherited.values().cloned().chain([own]));
        HostTrace::merged(&all).map_err(|access| access.to_string())
    }
}
