//! What a target file takes from outside itself. The caller does the I/O, and so knows what each
//! result depends on.

use crate::{Diagnostic, Document};
use std::collections::BTreeMap;

/// Supplies included files, environment variables and git's values. It is asked only for those
/// that are used.
pub trait Loader {
    /// The file at a path from the root, or `None` if there is none.
    fn document(&self, path: &str) -> Result<Option<&Document>, Vec<Diagnostic>>;

    /// The caller's environment variable, or `None` if it is not set.
    fn env(&self, name: &str) -> Result<Option<String>, String>;

    fn git(&self, value: GitValue) -> Result<String, String>;
}

/// `{{git.commit}}` or `{{git.describe}}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum GitValue {
    Commit,
    Describe,
}

/// Files in memory by their paths, with an empty environment and no repository.
impl Loader for BTreeMap<String, Document> {
    fn document(&self, path: &str) -> Result<Option<&Document>, Vec<Diagnostic>> {
        Ok(self.get(path))
    }

    fn env(&self, _name: &str) -> Result<Option<String>, String> {
        Ok(None)
    }

    fn git(&self, _value: GitValue) -> Result<String, String> {
        Err("there is no repository".into())
    }
}
