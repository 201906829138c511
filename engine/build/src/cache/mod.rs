//! The lookup, in two steps. A command gives the lists of accesses that its runs have had. The
//! present states of one list give a key, and the key a result.

mod calls;
mod shared;

pub(crate) use calls::ActionCalls;

use crate::once::Once;
use crate::remote::RemoteClient;
use crate::state::{HOST_STAMPS, HOST_TRACE, shared as saved};
use graph_cache::store::Store;
use graph_cache::{BuildDatabase, Digest, Packed, Stamps, encode};
use graph_exec::{Access, Hit, HostTrace, HostView, States, Trace};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::{env, io};

/// How many lists are kept for one command, for as many branches or machines.
const KEPT_LISTS: usize = 16;

/// Each with its state.
type Accesses = Vec<(Access, Digest)>;

/// The accesses of one earlier run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct List {
    own: Vec<Access>,
    /// Names the note that lists the rest.
    host: Digest,
    /// A few bytes of each of its own states when it was last used, to explain a miss.
    last: Vec<[u8; 4]>,
}

/// Why there is no result.
#[derive(Default)]
pub(crate) struct Miss {
    /// The first of the newest list's own accesses that has changed.
    pub changed: Option<Access>,
    pub is_known: bool,
    /// A run of this command could not be traced.
    pub is_untraceable: bool,
}

pub(crate) struct Caches<'a> {
    shared: Cache<'a>,
    /// For the results that may hold a secret.
    private: Cache<'a>,
    database: &'a BuildDatabase,
    /// What every key holds.
    pub salt: Digest,
    saved: Mutex<FxHashSet<(&'static str, Digest)>>,
    unions: Once<Vec<Digest>, Digest>,
}

/// A store, and perhaps a server behind it.
pub(crate) struct Cache<'a> {
    pub store: &'a Arc<Store>,
    pub remote: Option<&'a RemoteClient>,
    /// The lists of the host's accesses that the store is known to have.
    lists: Mutex<FxHashMap<Digest, Arc<[Access]>>>,
    /// By the list, the view and the host's generation.
    evaluated: Mutex<FxHashMap<(Digest, Digest, u64), Arc<HostTrace>>>,
    /// The lists that the server has been given.
    uploaded: Mutex<FxHashSet<Digest>>,
}

impl<'a> Caches<'a> {
    pub(crate) fn new(
        shared: &'a Arc<Store>,
        private: &'a Arc<Store>,
        remote: Option<&'a RemoteClient>,
        database: &'a BuildDatabase,
        system_name: Option<&str>,
    ) -> Self {
        Self {
            shared: Cache::new(shared, remote),
            private: Cache::new(private, None),
            database,
            salt: salt(system_name),
            saved: Mutex::default(),
            unions: Once::default(),
        }
    }

    pub(crate) fn of(&self, is_private: bool) -> &Cache<'a> {
        if is_private {
            &self.private
        } else {
            &self.shared
        }
    }

    fn save_once(&self, sort: &'static str, name: &Digest, value: &impl Serialize) {
        if self.saved.lock().insert((sort, *name))
            && saved::<()>(self.database, sort, name).is_none()
        {
            self.database.put::<()>((sort, &name.to_string()), value);
        }
    }

    /// Keeps a trace in the build database, where a later build finds it by its state.
    pub(crate) fn save_trace(&self, trace: &HostTrace) {
        self.save_once(HOST_TRACE, &trace.state, &(trace.list, &trace.accesses));
    }

    /// What a saved trace was, and how it is now.
    pub(crate) fn saved_trace(
        &self,
        state: &Digest,
        view: HostView<'_>,
    ) -> Option<(Accesses, Arc<HostTrace>)> {
        let (list, then): (Digest, Vec<(Access, Digest)>) =
            saved(self.database, HOST_TRACE, state)?;
        let now = self.shared.evaluate(&list, view, || {
            Some(then.iter().map(|it| it.0.clone()).collect())
        })?;
        Some((then, now))
    }

    /// How a saved trace is now, if it has not changed.
    pub(crate) fn unchanged_trace(
        &self,
        state: &Digest,
        view: HostView<'_>,
    ) -> Option<Arc<HostTrace>> {
        let list: Digest = saved(self.database, HOST_TRACE, state)?;
        let accesses = || {
            Some(
                self.saved_accesses(state)?
                    .into_iter()
                    .map(|it| it.0)
                    .collect(),
            )
        };
        self.shared
            .evaluate(&list, view, accesses)
            .filter(|now| now.state == *state)
    }

    fn saved_accesses(&self, state: &Digest) -> Option<Vec<(Access, Digest)>> {
        saved::<(Digest, _)>(self.database, HOST_TRACE, state).map(|it| it.1)
    }

    /// Saves the stamps of these traces together with those that `earlier` names, and names them all.
    pub(crate) fn save_stamps(
        &self,
        earlier: Option<&Digest>,
        traces: &[Arc<HostTrace>],
    ) -> Digest {
        if let (Some(earlier), []) = (earlier, traces) {
            return *earlier;
        }
        let parts = traces
            .iter()
            .map(|it| Digest::of_value(&it.stamps.list()))
            .chain(earlier.copied());
        self.unions.get(parts.collect(), || {
            let earlier = earlier.and_then(|name| saved(self.database, HOST_STAMPS, name));
            let stamps = Stamps::union(traces.iter().map(|it| it.stamps.list()).chain(earlier));
            let bytes = encode(&stamps.list());
            let name = Digest::of(&bytes);
            self.save_once(
                HOST_STAMPS,
                &name,
                &Packed(&bytes).unpack::<graph_cache::StampList<'_>>(),
            );
            name
        })
    }
}

/// What every key holds of the machine.
pub(crate) fn salt(system_name: Option<&str>) -> Digest {
    Digest::of_value(&(
        system_name,
        env::consts::ARCH,
        graph_process::landlock_is_enforced(),
        graph_process::usual_limits(),
    ))
}

fn short(state: &Digest) -> [u8; 4] {
    *state.0.first_chunk().expect("a digest is longer")
}

impl List {
    fn of(trace: &Trace) -> Self {
        let (own, last) = trace
            .own
            .iter()
            .map(|(access, state)| (access.clone(), short(state)))
            .unzip();
        Self {
            own,
            host: trace.host.list,
            last,
        }
    }

    /// `earlier` with these lists before them. `None` if that changes nothing.
    fn put_first(mut lists: Vec<Self>, earlier: &[u8]) -> Option<Vec<u8>> {
        let mut known: Vec<Self> = postcard::from_bytes(earlier).unwrap_or_default();
        known.retain(|old| {
            lists
                .iter()
                .all(|new| (&new.own, new.host) != (&old.own, old.host))
        });
        lists.extend(known);
        lists.truncate(KEPT_LISTS);
        Some(encode(&lists)).filter(|note| note != earlier)
    }
}

impl<'a> Cache<'a> {
    fn new(store: &'a Arc<Store>, remote: Option<&'a RemoteClient>) -> Self {
        Self {
            store,
            remote,
            lists: Mutex::default(),
            evaluated: Mutex::default(),
            uploaded: Mutex::default(),
        }
    }

    /// The result in the store for this command and the present states.
    pub(crate) fn find(&self, command: &Digest, states: &mut States<'_>) -> Result<Hit, Miss> {
        let mut miss = Miss::default();
        for list in self.lists_of(command) {
            let trace = self.trace_of(&list, states, |name| self.host_list(name));
            if let Some(trace) = &trace {
                if let Some(entry) = self.store.get(&trace.key(command)) {
                    return Ok(Hit {
                        trace: trace.clone(),
                        entry,
                    });
                } else if !miss.is_known {
                    let mut pairs = trace.own.iter().zip(&list.last);
                    miss.changed = pairs
                        .find(|((_, now), then)| short(now) != **then)
                        .map(|(it, _)| it.0.clone());
                }
            }
            miss.is_known = true;
            miss.is_untraceable |= list.own.contains(&Access::Untraceable);
        }
        Err(miss)
    }

    fn lists_of(&self, command: &Digest) -> Vec<List> {
        postcard::from_bytes(&self.store.note(command).unwrap_or_default()).unwrap_or_default()
    }

    fn host_list(&self, name: &Digest) -> Option<Vec<Access>> {
        let known = self.lists.lock().get(name).map(|it| it.to_vec());
        known.or_else(|| {
            let list: Vec<Access> = postcard::from_bytes(&self.store.note(name)?).ok()?;
            self.lists.lock().insert(*name, list.clone().into());
            Some(list)
        })
    }

    fn trace_of(
        &self,
        list: &List,
        states: &mut States<'_>,
        host_list: impl FnOnce(&Digest) -> Option<Vec<Access>>,
    ) -> Option<Trace> {
        let host = self.evaluate(&list.host, states.host, || host_list(&list.host))?;
        Some(Trace {
            own: list
                .own
                .iter()
                .map(|access| (access.clone(), (states.own)(access)))
                .collect(),
            host,
        })
    }

    /// Each list of the host's accesses is evaluated once in a build.
    fn evaluate(
        &self,
        list: &Digest,
        view: HostView<'_>,
        accesses: impl FnOnce() -> Option<Vec<Access>>,
    ) -> Option<Arc<HostTrace>> {
        let name = (*list, view.digest(), view.host.generation());
        let known = self.evaluated.lock().get(&name).cloned();
        known.or_else(|| {
            let trace = Arc::new(view.evaluate(accesses()?));
            if !trace.stamps.list().any(|(_, stamp)| stamp.is_young()) {
                self.evaluated.lock().insert(name, trace.clone());
            }
            Some(trace)
        })
    }

    /// Makes a result that is in the store one that [`Self::find`] can find.
    pub(crate) fn add(&self, command: &Digest, trace: &Trace) -> io::Result<()> {
        let host = &trace.host;
        if !self.lists.lock().contains_key(&host.list) && self.host_list(&host.list).is_none() {
            let list: Arc<[Access]> = host.accesses.iter().map(|it| it.0.clone()).collect();
            self.store.put_note(&host.list, &encode(&list))?;
            self.lists.lock().insert(host.list, list);
        }
        let note = List::put_first(
            vec![List::of(trace)],
            &self.store.note(command).unwrap_or_default(),
        );
        note.map_or(Ok(()), |note| self.store.put_note(command, &note))
    }

    /// Removes each result that a lookup would find now, and gives their keys.
    pub(crate) fn forget(&self, command: &Digest, states: &mut States<'_>) -> Vec<Digest> {
        let lists = self.lists_of(command).into_iter();
        let traces = lists.filter_map(|it| self.trace_of(&it, states, |name| self.host_list(name)));
        let mut keys = Vec::from_iter(traces.map(|it| it.key(command)));
        keys.retain(|key| self.store.get(key).is_some());
        keys.iter().for_each(|key| self.store.forget(key));
        self.forget_on_server(command, states);
        keys
    }
}
