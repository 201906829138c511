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
            programs.extend(["src/lib.rs", "src/main.rs"].map(inside));
            for folder in ["src/bin", "tests"].map(inside) {
                for entry in files.list(&folder) {
                    let place = path::join(&folder, &entry.name);
                    programs.insert(path::join(&place, "main.rs"));
                    programs.extend(place.ends_with(".rs").then_some(place));
                }
            }
            has_library |= is_file(&inside("src/lib.rs"));
        }
        programs.into_iter().filter(is_file).count() + usize::from(has_library)
    }
}
