//! What is installed around a program that the system's packages do not account for.

use crate::finder::{Finder, answer, file_name, folder_of, is_system};

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Finder<'_> {
    /// Brings the libraries and data beside the `bin` folder of a program's real path.
    pub(crate) fn prefix(&mut self, name: &str, real: &Path) {
        if is_system(real) {
            return;
        }
        let outermost = |folder: &&Path| file_name(folder) == "node_modules";
        if let Some(modules) = real.ancestors().filter(outermost).last() {
            return self.tool.readable.push(modules.to_owned());
        }
        let Some(prefix) = self.prefix_of(real) else {
            return;
        };
        self.open_folder(&prefix.join("share").join(name));
        let mut parts = vec!["lib", "lib64", "libexec", "include"];
        // In the home folder and in ~/.local, `share` holds every application's private data.
        let home = self.home();
        if prefix != home && prefix != home.join(".local") {
            parts.push("share");
        }
        if prefix.join("conda-meta").is_dir() {
            parts.extend(["etc", "ssl"]);
        }
        for part in parts {
            self.open_folder(&prefix.join(part));
        }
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
        self.watch(folder);
        if let Ok(real) = fs::canonicalize(folder)
            && !is_system(&real)
            && !self.root.starts_with(&real)
            && !self.home().starts_with(&real)
        {
            self.tool.readable.push(real);
        }
    }

    pub(crate) fn add_file_if_present(&mut self, file: &Path) {
        self.watch(file);
        if file.is_file() {
            self.add_file(file);
        }
    }

    /// Adds the shared libraries that a program loads from outside the system's folders.
    pub(crate) fn private_libraries(&mut self, real: &Path) {
        if is_system(real) {
            return;
        }
        let mut listing = self.loaded_by(real, "");
        if listing.contains("not found")
            && let Some(search) = self.variable("LD_LIBRARY_PATH")
        {
            listing = self.loaded_by(real, &search);
            self.set("LD_LIBRARY_PATH", search);
        }
        for line in listing.lines() {
            let place = line.split_once(" => ").map_or(line, |(_, place)| place);
            if let Some((path, _address)) = place.trim().rsplit_once(" (")
                && let Ok(library) = fs::canonicalize(path)
                && !is_system(&library)
            {
                self.follow(Path::new(path));
                self.add_file(&library);
            }
        }
    }

    /// What `ldd` says, which is nothing for a static program. Watches where the loader searched.
    fn loaded_by(&mut self, program: &Path, search: &str) -> String {
        let mut ldd = Command::new("/usr/bin/ldd");
        ldd.arg(program).env_clear().env("LD_LIBRARY_PATH", search);
        let text = answer(ldd.env("LD_DEBUG", "libs")).unwrap_or_default();
        // The loader's remarks start with the process's number.
        let (remarks, listing): (Vec<_>, Vec<_>) = text.lines().partition(|it| it.contains(":\t"));
        let tried = remarks
            .iter()
            .filter_map(|it| it.split_once("trying file="));
        let folders = BTreeSet::from_iter(tried.map(|it| folder_of(Path::new(it.1))));
        (folders.into_iter().filter(|it| !is_system(it))).for_each(|it| self.watch(it));
        listing.join("\n")
    }
}
