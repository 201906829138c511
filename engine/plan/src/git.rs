//! Runs git, and asks it for `{{git.commit}}` and `{{git.describe}}`.

use graph_kdl::GitValue;
use ignore::WalkBuilder;
use std::process::Command;

/// Where git's files are. Its hooks are started with some of these set.
pub const LOCATIONS: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// The value in the working tree, or at a commit. The error is git's own.
pub(crate) fn value(value: GitValue, commit: Option<&str>) -> Result<String, String> {
    match value {
        GitValue::Commit => ask(&["rev-parse", "--verify", commit.unwrap_or("HEAD")]),
        GitValue::Describe => ask(&[
            "describe",
            "--tags",
            "--always",
            commit.unwrap_or("--dirty"),
        ]),
    }
}

/// The files that a commit, a checkout or a new tag changes.
pub(crate) fn state_files() -> Vec<String> {
    let names = ["HEAD", "logs/HEAD", "refs/tags", "packed-refs"];
    let args = names.into_iter().flat_map(|name| ["--git-path", name]);
    let paths = ask(&Vec::from_iter(["rev-parse"].into_iter().chain(args)));
    let mut paths = Vec::from_iter(paths.unwrap_or_default().lines().map(str::to_owned));
    // A tag's name may have slashes.
    let tags = paths.iter().filter(|it| it.ends_with("refs/tags"));
    let beneath = tags.flat_map(|it| {
        WalkBuilder::new(it)
            .standard_filters(false)
            .build()
            .flatten()
    });
    let folders = beneath.filter(|it| it.file_type().is_some_and(|it| it.is_dir()));
    let folders = Vec::from_iter(folders.map(|it| it.path().to_string_lossy().into_owned()));
    paths.extend(folders);
    paths
}

fn ask(args: &[&str]) -> Result<String, String> {
    let said = run(Command::new("git").args(args)).map_err(|error| {
        let first = error.lines().next().unwrap_or_default();
        let why = first.trim_start_matches("fatal: ");
        format!("`git {}` failed: {why}", args[0])
    });
    Ok(said?.trim().to_owned())
}

/// What it printed, or else its complaint.
pub fn run(git: &mut Command) -> Result<String, String> {
    let output = git.output();
    let output = output.map_err(|error| format!("cannot start git: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(String::from_utf8_lossy(&output.stderr)
            .trim()
            .replace('\t', "  ")),
    }
}
