//! A workspace in a temporary folder, with a cache, a lab and a home of its own.

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use tempfile::TempDir;

pub(crate) const GRAPH: &str = env!("CARGO_BIN_EXE_graph");

pub(crate) struct Project {
    /// Holds the root, the cache and whatever else a test needs outside the workspace.
    pub outside: TempDir,
    pub root: PathBuf,
}

pub(crate) struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub(crate) fn new(graph_kdl: &str) -> Self {
        let project = Self::empty();
        project.write("graph.kdl", graph_kdl);
        project
    }

    pub(crate) fn empty() -> Self {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().canonicalize().unwrap().join("root");
        fs::create_dir(&root).unwrap();
        fs::write(outside.path().join("lab.kdl"), "").unwrap();
        Self { outside, root }
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.outside.path().join("cache")
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub(crate) fn write_program(&self, path: impl AsRef<Path>, content: &str) -> &Self {
        self.write(&path, content);
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// A program that starts at the root and shares nothing with the machine's own `graph`.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env("GRAPH_CACHE_DIR", self.cache())
            .env("GRAPH_LAB", self.outside.path().join("lab.kdl"))
            .env("RUNNER_LOCK_DIR", self.outside.path().join("locks"))
            .env("XDG_CONFIG_HOME", self.outside.path().join("config"));
        for name in [
            "MAKEFLAGS",
            "CARGO_MAKEFLAGS",
            "GRAPH_REMOTE",
            "GITHUB_ACTIONS",
            "GITHUB_OUTPUT",
            "GITHUB_STEP_SUMMARY",
        ] {
            command.env_remove(name);
        }
        command
    }

    /// Runs a script at the root, which must succeed.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> Ran {
        let output = self.program("sh").args(["-ec", script]).output();
        Ran::from(output.unwrap()).exits(0)
    }

    /// `graph` with these arguments, split as a shell would.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(GRAPH);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub(crate) fn graph(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Builds, which must succeed, and returns how many actions ran.
    #[track_caller]
    pub(crate) fn build(&self, arguments: &str) -> u64 {
        let ran = self.graph(&format!("build --json {arguments}")).exits(0);
        // It is shown if the test fails, and may say why a result was not cached.
        eprint!("{}", ran.stderr);
        ran.executed()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that the text is on standard output or standard error.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    /// How many calls ran, and how many were cached.
    pub(crate) fn calls(&self) -> [u64; 2] {
        ["executed", "cached"].map(|it| self.json()["calls"][it].as_u64().unwrap())
    }

    pub(crate) fn executed(&self) -> u64 {
        self.json()["executed"].as_u64().unwrap()
    }

    /// A target's status in `--json`.
    #[track_caller]
    pub(crate) fn status(&self, label: &str) -> String {
        let json = self.json();
        let target = json["targets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|target| target["label"] == label);
        target.unwrap()["status"].as_str().unwrap().to_owned()
    }
}

/// Everything beneath a folder: for each path, what it is and its bytes or its link's target.
pub(crate) fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (&'static str, Vec<u8>)> {
    let (mut found, mut open) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(parent) = open.pop() {
        for path in fs::read_dir(parent)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let file = path.symlink_metadata().unwrap();
            let content = if file.is_symlink() {
                (
                    "link",
                    path.read_link()
                        .unwrap()
                        .into_os_string()
                        .into_encoded_bytes(),
                )
            } else if file.is_dir() {
                open.push(path.clone());
                ("folder", Vec::new())
            } else {
                (
                    if file.permissions().mode() & 0o100 == 0 {
                        "file"
                    } else {
                        "program"
                    },
                    fs::read(&path).unwrap(),
                )
            };
            found.insert(path.strip_prefix(folder).unwrap().to_owned(), content);
        }
    }
    found
}
