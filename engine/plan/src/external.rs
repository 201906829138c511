//! What target files take from outside themselves: included files, the environment and git.
//!
//! No stamp can vouch for the last two. A saved package lists the values that it used, and holds
//! for as long as asking again gives the same.

use crate::{Tree, git};
use graph_cache::Digest;
use graph_kdl::GitValue;
use serde::{Deserialize, Serialize};
use std::env::{self, VarError};

/// A value that no file holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum External {
    Env(String),
    Git(GitValue),
}

/// `None` if it is not set.
pub(crate) type ExternalValue = Result<Option<String>, String>;

impl External {
    pub(crate) fn read(&self, tree: &dyn Tree) -> ExternalValue {
        match self {
            Self::Git(value) => git::value(*value, tree.commit()).map(Some),
            Self::Env(name) => match env::var(name) {
                Ok(value) => Ok(Some(value)),
                Err(VarError::NotPresent) => Ok(None),
                Err(_) => Err(format!("the environment variable `{name}` is not UTF-8")),
            },
        }
    }
}

/// The external values that a query used, each with its digest.
#[salsa::accumulator]
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UsedValues(pub External, pub Digest);

/// What a saved result depends on, beside the stamps that are saved with it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ExternalDependencies {
    pub values: Vec<UsedValues>,
    pub includes: Vec<String>,
}

impl ExternalDependencies {
    pub(crate) fn new(used: Vec<&UsedValues>, includes: impl IntoIterator<Item = String>) -> Self {
        let distinct = rustc_hash::FxHashSet::from_iter(used);
        Self {
            values: distinct.into_iter().cloned().collect(),
            includes: includes.into_iter().collect(),
        }
    }
}
