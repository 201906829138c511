//! The targets that Cargo finds by where their sources lie. It knows nothing of what git ignores.

use crate::{Crate, DirEntry, FileTree, PathKind, path};

/// The kinds of target that a crate may have many of, each with the folder where Cargo looks.
pub(crate) const TARGET_FOLDERS: [(&str, &str); 4] = [
    ("bin", "src/bin"),
    ("test", "tests"),
    ("bench", "benches"),
    ("example", "examples"),
];

/// A file that is a target unless its manifest says otherwise.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct FoundTarget {
    /// As the manifest's tables have it, or `build` for the build script.
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    pub file: String,
}

impl FoundTarget {
    /// Whether it is a test, a benchmark or an example.
    pub fn is_for_tests(&self) -> bool {
        !matches!(self.kind, "lib" | "bin" | "build")
    }
}

impl Crate {
    /// It goes by listings and by where symlinks lead, so an edit to a source is nothing to it.
    pub fn found_targets(&self, files: &dyn FileTree) -> Vec<FoundTarget> {
        let list_all = |folder: &str| {
            let mut entries = files.list_all(folder);
            entries.retain(|it| {
                it.kind != PathKind::Symlink || files.kind(&path::join(folder, &it.name)).is_some()
            });
            entries
        };
        let top = list_all(&self.folder);
        let has = |entries: &[DirEntry], name: &str| entries.iter().any(|it| it.name == name);
        let list = |around: &[DirEntry], folder: &str| match has(around, path::name(folder)) {
            true => list_all(&path::join(&self.folder, folder)),
            false => Vec::new(),
        };
        let src = list(&top, "src");
        let around = |place: &str| if place.contains('/') { &src } else { &top };
        let mut found = Vec::new();
        let mut add = |kind, name: &str, file: &str| {
            let (name, file) = (name.into(), path::join(&self.folder, file));
            found.push(FoundTarget { kind, name, file });
        };
        for (kind, file) in [
            ("build", "build.rs"),
            ("lib", "src/lib.rs"),
            ("bin", "src/main.rs"),
        ] {
            if has(around(file), path::name(file)) {
                add(kind, &self.name, file);
            }
        }
        for (kind, folder) in TARGET_FOLDERS {
            let entries = list(around(folder), folder);
            for entry in entries.iter().filter(|it| !it.name.starts_with('.')) {
                let place = path::join(folder, &entry.name);
                if entry.kind == PathKind::Folder {
                    if has(&list(&entries, &place), "main.rs") {
                        add(kind, &entry.name, &path::join(&place, "main.rs"));
                    }
                } else if let Some(name) = entry.name.strip_suffix(".rs") {
                    add(kind, name, &place);
                }
            }
        }
        found
    }
}
