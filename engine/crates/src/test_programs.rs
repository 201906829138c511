//! How many programs `cargo test` runs.

use crate::{CargoWorkspace, FileTree, PathKind, path};
use std::collections::BTreeSet;

impl CargoWorkspace {
    /// The doctests count as one. It is an estimate, from where the sources lie.
    pub fn test_programs(&self, files: &dyn FileTree, roots: &[usize]) -> usize {
        let (mut programs, mut has_library) = (BTreeSet::new(), false);
        let is_file = |file: &String| files.kind(file) == Some(PathKind::File);
        for own in roots.iter().map(|&root| &self.crates[root]) {
            let inside = |name| path::join(&own.folder, name);
            let is_tested = |file: &&String| {
                let others = ["build.rs", "benches", "examples"].map(inside);
                others.iter().all(|it| path::beneath(it, file).is_none())
            };
            let named = own.entries.iter().chain(&own.test_entries);
            programs.extend(named.filter(is_tested).cloned());
            for found in own.found_targets(files) {
                has_library |= found.kind == "lib";
                programs.extend(Some(found.file).filter(|it| is_tested(&it)));
            }
        }
        programs.into_iter().filter(is_file).count() + usize::from(has_library)
    }
}
