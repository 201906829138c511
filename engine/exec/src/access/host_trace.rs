//! The part of a trace that lies outside an action's inputs.

use super::Access;
use graph_cache::{Digest, Stamps};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub struct HostTrace {
    /// Sorted.
    pub accesses: Vec<(Access, Digest)>,
    /// The digest of the accesses alone, and with their states.
    pub list: Digest,
    pub state: Digest,
    /// While these hold, so do the states.
    #[serde(skip)]
    pub stamps: Stamps,
}

impl Default for HostTrace {
    fn default() -> Self {
        Self::new(Vec::new(), Stamps::default())
    }
}

impl HostTrace {
    pub fn new(accesses: Vec<(Access, Digest)>, stamps: Stamps) -> Self {
        let list = Digest::of_value(&Vec::from_iter(accesses.iter().map(|(access, _)| access)));
        Self {
            list,
            state: Digest::of_value(&accesses),
            accesses,
            stamps,
        }
    }

    /// The union of several. The error is an access that they saw in two states.
    pub fn merged(all: &[Arc<Self>]) -> Result<Arc<Self>, Access> {
        if let [only] = all {
            return Ok(only.clone());
        }
        let mut accesses = FxHashMap::default();
        for (access, state) in all.iter().flat_map(|it| &it.accesses) {
            if accesses
                .insert(access, *state)
                .is_some_and(|other| other != *state)
            {
                return Err(access.clone());
            }
        }
        let mut accesses =
            Vec::from_iter(accesses.into_iter().map(|(it, state)| (it.clone(), state)));
        accesses.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let stamps = Stamps::union(all.iter().map(|it| it.stamps.list()));
        Ok(Self::new(accesses, stamps).into())
    }
}
