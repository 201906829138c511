//! The parts of the machine that every action may use without declaring them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Readable, and nothing in them may be executed unless it is declared or under [`LIBRARIES`].
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/proc", "/sys",
];

/// Where the dynamic loader lives, and the helpers that tools start, such as `cc1`.
const LIBRARIES: &[&str] = &[
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libx32",
    "/usr/libexec",
    "/usr/local/lib",
    "/usr/local/libexec",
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
pub(crate) struct System {
    folders: BTreeSet<PathBuf>,
    libraries: BTreeSet<PathBuf>,
    /// The root, the user's home and the temporary folder: never the system's, wherever they lie.
    private: Vec<PathBuf>,
}

impl System {
    pub(crate) fn around(root: &Path) -> Self {
        let folders = existing(FOLDERS);
        // Service accounts have homes such as `/` and `/usr/sbin`, which no action can do without.
        let libraries = existing(LIBRARIES);
        let is_essential = |path: &PathBuf| {
            folders
                .iter()
                .chain(&libraries)
                .any(|folder| folder.starts_with(path))
        };
        let private = existing(
            [root.to_owned(), env::temp_dir()]
                .into_iter()
                .chain(env::home_dir()),
        )
        .into_iter()
        .filter(|path| !is_essential(path))
        .collect();
        Self {
            folders,
            libraries,
            private,
        }
    }

    /// What any action may read.
    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let outermost = self
            .folders
            .iter()
            .filter(|folder| !folder.parent().is_some_and(|parent| self.contains(parent)));
        cover(outermost.cloned(), &self.private)
    }

    /// What any action may execute, provided that it may read it.
    pub(crate) fn executable(&self) -> Vec<PathBuf> {
        let mut places = cover([PathBuf::from("/")], &Vec::from_iter(self.folders.clone()));
        places.extend(self.libraries.iter().cloned());
        places.extend_from_slice(&self.private);
        places
    }

    /// The same as `canonicalize`, in one call for most of the 150 utilities.
    pub(crate) fn real_path(&self, path: PathBuf) -> io::Result<PathBuf> {
        let is_in_a_real_folder = path.parent().is_some_and(|it| self.folders.contains(it));
        match is_in_a_real_folder && path.symlink_metadata()?.is_file() {
            true => Ok(path),
            false => path.canonicalize(),
        }
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder)) && !self.is_private(path)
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
