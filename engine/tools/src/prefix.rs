//! What is installed around a program that the system's packages do not account for.

use crate::finder::{Finder, answer, file_name, folder_of, is_system};
use crate::listing::{Tree, entries};
use crate::python::is_python;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Finder<'_> {
    /// Brings the libraries and data beside the `bin` folder of a program's real path.
    pub(crate) fn prefix(&mut self, name: &str, real: &Path, is_script: bool) {
        if is_system(real) {
            return;
        }
        let outermost = |folder: &&Path| file_name(folder) == "node_modules";
        if let Some(modules) = real.ancestors().filter(outermost).last() {
            self.package_folder(&format!("{name}'s node_modules"), modules);
            let lock = modules.join(".package-lock.json");
            self.key_if_present(&format!("{name}'s package lock"), &lock);
            return self.tool.runnable.push(modules.to_owned());
        }
        let Some(prefix) = self.prefix_of(real) else {
            return;
        };
        let data = prefix.join("share").join(name);
        if data.is_dir() {
            self.data_folder(&format!("share/{name}"), &data);
        }
        let mut parts = vec!["lib", "lib64", "libexec", "include"];
        // In the home folder and in ~/.local, `share` holds every application's private data.
        let home = self.home();
        if prefix != home && prefix != home.join(".local") {
            parts.push("share");
        }
        let conda = prefix.join("conda-meta");
        if conda.is_dir() {
            self.package_folder(&format!("{name}'s conda packages"), &conda);
            parts.extend(["etc", "ssl"]);
        } else if is_script {
            self.launched_by(name, &prefix);
        }
        for part in parts {
            self.open_folder(&prefix.join(part));
        }
    }

    /// Keys what a script may be a mere launcher for, since an upgrade leaves a launcher as it was.
    fn launched_by(&mut self, name: &str, prefix: &Path) {
        let mut roots = Vec::new();
        for folder in ["lib", "libexec"].map(|part| prefix.join(part)) {
            if self.root.starts_with(&folder) {
                continue;
            }
            self.watch(&folder);
            for path in entries(&folder) {
                // Other programs' trees can be large, and each file costs every build a `stat`.
                match file_name(&path) {
                    other if is_python(other) => {}
                    own if own == name => roots.push((path, usize::MAX)),
                    _ => roots.push((path, 1)),
                }
            }
        }
        let tree = Tree::of(prefix, roots);
        self.fact(&format!("what {name} launches"), tree.digest().to_string());
        self.tool.watched.extend(tree.watched());
    }

    /// The folder that a program was installed into, unless that is the project's own.
    pub(crate) fn prefix_of(&self, real: &Path) -> Option<PathBuf> {
        let bin = folder_of(real);
        let prefix = folder_of(bin);
        let installed = matches!(file_name(bin), "bin" | "sbin")
            && (!prefix.starts_with(self.root) || prefix.join("conda-meta").is_dir());
        installed.then(|| prefix.to_owned())
    }

    /// Makes a folder readable, unless that would open the workspace or the home folder.
    pub(crate) fn open_folder(&mut self, folder: &Path) {
        if let Ok(real) = fs::canonicalize(folder)
            && !is_system(&real)
            && !self.root.starts_with(&real)
            && !self.home().starts_with(&real)
        {
            self.tool.runnable.push(real);
        }
    }

    pub(crate) fn key_if_present(&mut self, name: &str, file: &Path) {
        self.watch(file);
        if file.is_file() {
            self.key(name, file);
        }
    }

    /// Keys the shared libraries that a program loads from outside the system's folders.
    pub(crate) fn private_libraries(&mut self, real: &Path) {
        if is_system(real) {
            return;
        }
        let mut listing = loaded_by(real, "");
        if listing.contains("not found")
            && let Some(search) = self.variable("LD_LIBRARY_PATH")
        {
            listing = loaded_by(real, &search);
            self.set("LD_LIBRARY_PATH", search);
        }
        for line in listing.lines() {
            let place = line.split_once(" => ").map_or(line, |(_, place)| place);
            if let Some((path, _address)) = place.trim().rsplit_once(" (")
                && let Ok(library) = fs::canonicalize(path)
                && !is_system(&library)
            {
                self.follow(Path::new(path));
                let folders = Path::new(path).ancestors().skip(1);
                for link in folders.filter(|folder| folder.is_symlink()) {
                    self.watch(link);
                }
                self.key(file_name(&library), &library);
            }
        }
    }
}

/// What `ldd` says, which is nothing for a static program.
fn loaded_by(program: &Path, search: &str) -> String {
    let mut ldd = Command::new("/usr/bin/ldd");
    answer(ldd.arg(program).env_clear().env("LD_LIBRARY_PATH", search)).unwrap_or_default()
}
