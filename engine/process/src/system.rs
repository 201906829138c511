//! The parts of the machine that every action may use without declaring them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Any action may read and execute what is in them.
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/proc", "/sys",
];

pub(crate) const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// The system's folders, as seen from one workspace. All paths are canonical.
pub struct SystemFolders {
    folders: BTreeSet<PathBuf>,
    /// The root, the user's home and the temporary folder: never the system's, wherever they lie.
    private: Vec<PathBuf>,
}

impl SystemFolders {
    pub fn around(root: &Path) -> Self {
        let folders = existing(FOLDERS);
        // Service accounts have homes such as `/` and `/usr/sbin`, which no action can do without.
        let is_essential = |path: &PathBuf| folders.iter().any(|folder| folder.starts_with(path));
        let private = existing(
            [root.to_owned(), env::temp_dir()]
                .into_iter()
                .chain(env::home_dir()),
        )
        .into_iter()
        .filter(|path| !is_essential(path))
        .collect();
        Self { folders, private }
    }

    /// What any action may read.
    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let outermost = self
            .folders
            .iter()
            .filter(|folder| !folder.parent().is_some_and(|parent| self.contains(parent)));
        cover(outermost.cloned(), &self.private)
    }

    /// Whether any action may read this canonical path.
    pub fn contains(&self, path: &Path) -> bool {
        // `/lib` and its like are often links into `/usr`.
        let is_listed = || FOLDERS.iter().any(|folder| path.as_os_str() == *folder);
        (self.folders.iter().any(|folder| path.starts_with(folder)) || is_listed())
            && !self.is_private(path)
    }

    /// The folder of POSIX semaphores and shared memory, less anything private in it.
    pub(crate) fn shared_memory(&self) -> Option<PathBuf> {
        let folder = fs::canonicalize("/dev/shm").ok()?;
        let is_shared = !self.private.iter().any(|path| path.starts_with(&folder));
        is_shared.then_some(folder)
    }

    fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|folder| path.starts_with(folder))
    }
}

fn existing(paths: impl IntoIterator<Item: AsRef<Path>>) -> BTreeSet<PathBuf> {
    paths.into_iter().flat_map(fs::canonicalize).collect()
}

/// The fewest paths that cover `folders` but none of `holes`. Landlock can only allow, so a
/// folder with a hole in it is replaced by its entries.
fn cover(folders: impl IntoIterator<Item = PathBuf>, holes: &[PathBuf]) -> Vec<PathBuf> {
    let mut pending = Vec::from_iter(folders);
    let mut covered = Vec::new();
    while let Some(path) = pending.pop() {
        if !holes.iter().any(|hole| hole.starts_with(&path)) {
            covered.push(path);
        } else if !holes.contains(&path) {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            // A rule on a symlink would hold for what it points at, which may be in a hole.
            pending.extend(
                entries
                    .map(|entry| entry.path())
                    .filter(|path| !path.is_symlink()),
            );
        }
    }
    covered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_is_left_out_and_its_neighbours_are_not() {
        let dir = tempfile::tempdir().unwrap();
        let at = |path: &str| dir.path().join(path);
        for folder in ["bin", "src/app/secret", "src/linux"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        std::os::unix::fs::symlink("src/app", at("shortcut")).unwrap();
        let mut covered = cover([at("")], &[at("src/app")]);
        covered.sort();
        assert_eq!(covered, [at("bin"), at("src/linux")]);
    }
}
