//! The `git` program. Nothing here writes to the repository.

mod blobs;
mod merge_base;
mod status;

pub(crate) use blobs::Blobs;
pub(crate) use status::{GitStatus, Mode};

use graph_crates::path::join;
use graph_plan::PlanError;
use graph_plan::git::{LOCATIONS, run};
use std::env;
use std::process::{Command, Stdio};

/// These outrank the user's settings, in submodules too.
const SETTINGS: [&str; 8] = [
    // With any of these set otherwise, git may pass over a change.
    "core.checkStat=default",
    "core.trustctime=true",
    "core.ignoreStat=false",
    "core.fsmonitor=",
    "core.ignoreCase=false",
    "status.showUntrackedFiles=normal",
    // A new mtime alone is no change.
    "diff.autoRefreshIndex=true",
    // A split index would be written to the repository.
    "core.splitIndex=false",
];

pub(crate) struct Repository {
    /// The absolute path of its working tree.
    pub top: String,
    /// The root's path from `top`.
    pub prefix: String,
    git_folder: String,
    index: String,
    is_shallow: bool,
}

fn git_in(folder: &str) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .env("GIT_OPTIONAL_LOCKS", "0")
        .stdin(Stdio::null());
    git
}

fn failed(complaint: impl std::fmt::Display) -> PlanError {
    PlanError::Infrastructure(format!("cannot ask git what changed: {complaint}"))
}

impl Repository {
    /// The one around the current folder.
    pub(crate) fn find() -> Result<Self, PlanError> {
        let mut git = git_in(".");
        // By itself, this would make the current folder the top, which the root need not be.
        if env::var_os("GIT_WORK_TREE").is_none() {
            git.env_remove("GIT_DIR");
        }
        Self::ask(git)
    }

    fn submodule(&self, git_path: &str) -> Result<Self, PlanError> {
        let mut git = git_in(&self.on_disk(git_path));
        for name in LOCATIONS {
            git.env_remove(name);
        }
        // As git itself enters a submodule.
        git.env("GIT_DIR", ".git");
        Self::ask(git)
    }

    fn ask(mut git: Command) -> Result<Self, PlanError> {
        git.args([
            "rev-parse",
            "--is-shallow-repository",
            "--show-toplevel",
            "--show-prefix",
        ]);
        git.args(["--path-format=absolute", "--git-dir", "--git-path", "index"]);
        let answers = run(&mut git).map_err(failed)?;
        let [shallow, top, prefix, git_folder, index] = Vec::from_iter(answers.lines())[..] else {
            return Err(failed(
                "it is older than 2.31, or the repository's path holds a line break",
            ));
        };
        Ok(Self {
            top: top.into(),
            prefix: prefix.trim_end_matches('/').into(),
            git_folder: git_folder.into(),
            index: index.into(),
            is_shallow: shallow == "true",
        })
    }

    pub(crate) fn on_disk(&self, git_path: &str) -> String {
        join(&self.top, git_path)
    }

    pub(crate) fn has_submodule_files(&self, git_path: &str) -> bool {
        std::fs::exists(join(&self.on_disk(git_path), ".git")).unwrap_or(false)
    }

    fn git(&self, args: &[&str]) -> Command {
        let mut git = git_in(&self.top);
        let locations = [&self.git_folder, &self.top, &self.index];
        git.args(args).envs(LOCATIONS.iter().zip(locations));
        git
    }
}
