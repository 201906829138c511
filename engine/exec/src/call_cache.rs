//! What a cache has to do to answer calls.

use crate::{Access, HostView, Trace};
use graph_cache::Digest;
use graph_cache::store::{Entry, Store};
use std::io;

/// Where the results of calls are kept.
pub trait CallCache: Sync {
    /// For the contents of new results.
    fn store(&self) -> &Store;

    /// The result for this command and the present states, with the store of its contents, or else why there is none.
    fn find(
        &self,
        command: &Digest,
        is_test: bool,
        states: &mut States<'_>,
    ) -> Result<(Hit, &Store), String>;

    /// Whether anything that earlier builds have left may be used.
    fn looks_up(&self) -> bool;

    /// Keeps a result, whose key is that of `trace`. Its contents are in the store.
    fn put(&self, command: &Digest, trace: &Trace, entry: Entry) -> io::Result<()>;

    /// Stands for all else that every key holds.
    fn salt(&self) -> Digest;
}

/// How things are now, for one action or call.
pub struct States<'s> {
    pub host: HostView<'s>,
    /// The state of an access that is not the host's.
    pub own: &'s mut dyn FnMut(&Access) -> Digest,
}

pub struct Hit {
    pub trace: Trace,
    pub entry: Entry,
}
