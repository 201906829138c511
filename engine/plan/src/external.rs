//! What target files take from outside themselves: included files, the environment and git.
//!
//! No stamp can vouch for the last two. A saved package lists the values that it used, and holds
//! for as long as asking again gives the same.

use crate::gateway::{Db, Key};
use crate::{PlanError, Planner, Tree, git};
use graph_cache::Digest;
use graph_kdl::{Diagnostic, Document, GitValue, LOCAL_FILE, Loader, Span};
use serde::{Deserialize, Serialize};
use std::env::{self, VarError};

/// A value that no file holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum External {
    Env(String),
    Git(GitValue),
}

/// `None` if it is not set.
pub(crate) type Value = Result<Option<String>, String>;

impl External {
    pub(crate) fn read(&self, tree: &dyn Tree) -> Value {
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

impl Planner {
    pub(crate) fn note_includes(&self, found: &ExternalDependencies) {
        if !found.includes.is_empty() {
            self.includes.lock().extend(found.includes.iter().cloned());
        }
    }

    /// Whether the values are as they were.
    pub(crate) fn confirm(&self, saved: &ExternalDependencies) -> bool {
        self.note_includes(saved);
        saved.values.iter().all(|UsedValues(external, digest)| {
            let now = match external {
                External::Env(_) => external.read(&*self.tree),
                // The database keeps the answer, so git runs once for all packages.
                External::Git(_) => self.database().peek(external),
            };
            Digest::of_value(&now) == *digest
        })
    }

    /// The `let`s of `graph.local.kdl` that the command line leaves in effect, as `name=value`.
    pub fn local_variables(&self) -> Vec<String> {
        let bytes = self.tree.read(LOCAL_FILE).ok().flatten();
        let document = bytes.and_then(|bytes| graph_kdl::parse(LOCAL_FILE, &bytes).ok());
        let lets = document.iter().flat_map(Document::variables);
        let in_effect = lets.filter(|(name, _)| !self.overrides.replaces(name));
        in_effect
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    /// The paths that the target files read so far include.
    pub fn included_files(&self) -> Vec<String> {
        self.includes.lock().iter().cloned().collect()
    }
}

/// A parsed file, or `None` if there is none.
#[salsa::tracked]
pub(crate) fn document<'db>(
    db: &'db dyn Db,
    path: Key<'db>,
) -> Result<Option<Document>, PlanError> {
    parse(db, path.text(db))
}

/// The same, for a file that is read once, and too large to keep.
pub(crate) fn parse(db: &dyn Db, path: &str) -> Result<Option<Document>, PlanError> {
    let parsed = db.file(path)?.map(|bytes| graph_kdl::parse(path, &bytes));
    Ok(parsed.transpose()?)
}

/// Answers the language's questions through the gateway.
pub(crate) struct Gateway<'db>(pub &'db dyn Db);

impl Loader for Gateway<'_> {
    fn document(&self, path: &str) -> Result<Option<&Document>, Vec<Diagnostic>> {
        match document(self.0, Key::new(self.0, path)) {
            Ok(document) => Ok(document.as_ref()),
            Err(PlanError::Invalid(mistakes)) => Err(mistakes.clone()),
            Err(error) => Err(vec![Diagnostic::new(error.to_string(), &Span::default())]),
        }
    }

    fn env(&self, name: &str) -> Result<Option<String>, String> {
        self.0.external(&External::Env(name.into()))
    }

    fn git(&self, value: GitValue) -> Result<String, String> {
        let value = self.0.external(&External::Git(value))?;
        Ok(value.unwrap_or_default())
    }
}
