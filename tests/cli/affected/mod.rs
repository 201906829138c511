//! `graph affected` and `--since`, in real repositories.

mod against_cargo;
mod axci;
mod crates;
mod git;
mod indirect;
mod manifests;
mod output;
mod targets;

use crate::project::{Project, Ran};
use std::path::Path;

/// A project under git. Its first commit is on `main`, and the tests work on a branch from there.
struct Repo(Project);

impl std::ops::Deref for Repo {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Repo {
    fn new(files: &[(&str, &str)]) -> Self {
        let repo = Self(Project::empty());
        for (path, text) in files {
            repo.write(path, text);
        }
        repo.git("init -q -b main");
        repo
    }

    /// A Cargo workspace. Each crate is a folder, and the end of its manifest.
    fn cargo(root_manifest: &str, crates: &[(&str, &str)]) -> Self {
        let repo = Self::new(&[("Cargo.toml", root_manifest)]);
        for (folder, rest) in crates {
            repo.manifest(folder, rest);
            repo.write(format!("{folder}/src/lib.rs"), "");
        }
        repo
    }

    fn manifest(&self, folder: &str, rest: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.write(
            format!("{folder}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nversion = '1.0.0'\n{rest}\n"),
        );
    }

    #[track_caller]
    fn git(&self, arguments: &str) -> String {
        let mut git = self.program("git");
        git.args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "protocol.file.allow=always",
        ]);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(shlex::split(arguments).unwrap());
        Ran::from(git.output().unwrap()).exits(0).stdout
    }

    fn commit(&self) {
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    /// Makes the files as they are now the base.
    fn start(&self) -> &Self {
        self.git("checkout -q -B main");
        self.commit();
        self.git("checkout -q -B work");
        self
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        self.0.write(path, content);
        self
    }

    fn append(&self, path: &str, text: &str) -> &Self {
        self.write(path, self.read(path) + text);
        self
    }

    #[track_caller]
    fn replace(&self, path: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(path).contains(old));
        self.write(path, self.read(path).replace(old, new));
        self
    }

    fn affected(&self, arguments: &str) -> Ran {
        self.graph(&format!("affected --since main {arguments}"))
    }

    /// What is printed, on one line.
    #[track_caller]
    fn selected(&self, arguments: &str) -> String {
        Vec::from_iter(self.affected(arguments).exits(0).stdout.lines()).join(" ")
    }

    #[track_caller]
    fn crates(&self) -> String {
        self.selected("--crates")
    }

    /// The crates that appending to one file selects, from a new base.
    #[track_caller]
    fn crates_after_editing(&self, path: &str) -> String {
        self.start().append(path, "\n").crates()
    }
}

const WORKSPACE: &str = "[workspace]\nmembers = ['crates/*']\nresolver = '2'\n";

/// `app` depends on `core`, and `other` on nothing.
fn three_crates() -> Repo {
    let app = "[dependencies]\ncore.path = '../core'";
    Repo::cargo(
        WORKSPACE,
        &[
            ("crates/app", app),
            ("crates/core", ""),
            ("crates/other", ""),
        ],
    )
}
