//! Passes that a later failure has disproved. Other checkouts still have them in their states.

use graph_cache::store::Store;
use graph_cache::{Digest, encode};
use std::time::SystemTime;

/// The note for a key or its command, or else the one for the latest of all.
fn note(key: Option<&Digest>) -> Digest {
    Digest::of_value(&("withdrawn 1", key))
}

pub(crate) fn add(store: &Store, key: &Digest) {
    let event = encode(&(key, SystemTime::now()));
    for name in [Some(key), None] {
        _ = store.put_note(&note(name), &event);
    }
}

pub(crate) fn contains(store: &Store, key: &Digest) -> bool {
    store.note(&note(Some(key))).is_some()
}

/// It changes with each one, so a build with nothing to do need not ask about any.
pub(crate) fn latest(store: &Store) -> Option<Vec<u8>> {
    store.note(&note(None))
}
