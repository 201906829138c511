//! The cache, as the calls of one action have it.

use super::shared::fetch_ahead;
use super::{Cache, Caches, Miss};
use graph_cache::store::{Entry, Store};
use graph_cache::{Digest, encode};
use graph_exec::{CallCache, Hit, States, Trace};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::io;

pub(crate) struct ActionCalls<'c, 'a> {
    caches: &'c Caches<'a>,
    /// The action's results stay in this checkout. It may still use what others have shared.
    is_private: bool,
    /// Not under `-B`.
    looks_up: bool,
    /// Its test programs have to run again. Their passes go first, since they may fail now.
    pub reruns_tests: bool,
    /// It has failed here, and a server may still have the passes of its test programs.
    pub has_failed: bool,
    /// Names the action on a server, whatever its command.
    name: Digest,
    /// The commands whose lists have come from the server already.
    fetched: FxHashSet<Digest>,
    /// The command and the key of each call that has a result.
    used: Mutex<Vec<(Digest, Digest)>>,
}

impl<'c, 'a> ActionCalls<'c, 'a> {
    pub(crate) fn new(
        caches: &'c Caches<'a>,
        is_private: bool,
        looks_up: bool,
        action: &impl serde::Serialize,
    ) -> Self {
        let name = caches
            .shared
            .remote
            .map(|_| Digest::of_value(&("calls 1", action, caches.salt)));
        Self {
            caches,
            is_private,
            looks_up,
            reruns_tests: false,
            has_failed: false,
            name: name.unwrap_or_default(),
            fetched: FxHashSet::default(),
            used: Mutex::default(),
        }
    }

    fn own(&self) -> &Cache<'a> {
        self.caches.of(self.is_private)
    }

    /// Brings what the action's last run used, all at once. One by one, each call would wait for
    /// several round trips.
    pub(crate) fn fetch_ahead(&mut self) {
        let cache = &self.caches.shared;
        let Some(client) = cache
            .remote
            .filter(|it| self.looks_up && !self.has_failed && it.is_up())
        else {
            return;
        };
        let note = client
            .wait(client.remote().note(&self.name))
            .unwrap_or_default();
        let calls: Vec<(Digest, Digest)> = postcard::from_bytes(&note).unwrap_or_default();
        self.fetched.extend(calls.iter().map(|it| it.0));
        let missing = calls
            .into_iter()
            .filter(|(_, key)| cache.store.get(key).is_none());
        client.all(missing.map(|(command, key)| {
            let (remote, store) = (client.remote().clone(), cache.store.clone());
            async move { fetch_ahead(&remote, &store, command, key).await }
        }));
    }

    /// Under `--remote-write`, tells the server what to bring next time.
    pub(crate) fn finish(self) {
        let used = self.used.into_inner();
        if let Some(client) = self
            .caches
            .of(self.is_private)
            .remote
            .filter(|it| it.writes && used.len() > 1 && it.is_up())
        {
            let (remote, name) = (client.remote().clone(), self.name);
            client.in_background(async move { remote.put_note(&name, encode(&used)).await });
        }
    }
}

impl CallCache for ActionCalls<'_, '_> {
    fn store(&self) -> &Store {
        self.own().store
    }

    fn looks_up(&self) -> bool {
        self.looks_up
    }

    fn find(
        &self,
        command: &Digest,
        is_test: bool,
        states: &mut States<'_>,
    ) -> Result<(Hit, &Store), String> {
        let (shared, mut miss) = (&self.caches.shared, Miss::default());
        let is_rerun = is_test && self.reruns_tests;
        if is_rerun {
            self.is_private.then(|| self.own().forget(command, states));
            shared.forget(command, states);
        }
        if is_rerun || !self.looks_up {
            return Err("it was asked to run again".to_owned());
        }
        let mut local = self
            .is_private
            .then(|| self.own())
            .into_iter()
            .chain([shared]);
        let found = local.find_map(|cache| {
            let found = cache.find(command, states).map_err(|it| {
                miss = if miss.is_known {
                    std::mem::take(&mut miss)
                } else {
                    it
                }
            });
            Some((found.ok()?, cache))
        });
        let ask = || Some((shared.find_on_server(command, states, true)?, shared));
        let may_ask = !(self.fetched.contains(command) || is_test && self.has_failed);
        let Some((hit, cache)) = found.or_else(|| may_ask.then(ask)?) else {
            return Err(match miss.changed {
                Some(access) => format!("{access} changed"),
                None if miss.is_known => {
                    "a tool or a file of the system changed, or its result has left the cache"
                        .to_owned()
                }
                None => "it has not run with this command line and environment".to_owned(),
            });
        };
        if cache.remote.is_some() {
            cache.share(command, &hit.trace, false);
            self.used.lock().push((*command, hit.entry.key));
        }
        Ok((hit, cache.store))
    }

    fn put(&self, command: &Digest, trace: &Trace, mut entry: Entry) -> io::Result<()> {
        let cache = self.own();
        entry.key = trace.key(command);
        cache.store.record(&entry)?;
        cache.add(command, trace)?;
        cache.share(command, trace, true);
        self.used.lock().push((*command, entry.key));
        Ok(())
    }

    fn salt(&self) -> Digest {
        self.caches.salt
    }
}
