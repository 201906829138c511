//! Finding the workspace. Once it is entered, the root is the current folder.

use crate::failure::Failure;
use graph_cache::Root;
use graph_cache::store::Store;
use graph_kdl::{Overrides, Pattern};
use graph_plan::layout::ROOT_FILE;
use graph_plan::{Disk, Head, Planner, Purpose, Selection, Workspace};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io};

/// Follows `-C`, and pins the paths in the environment that are relative to where the user is.
pub(crate) fn start_in(folder: Option<&Path>) -> Result<(), Failure> {
    for name in ["GRAPH_CACHE_DIR", "GRAPH_LAB", "RUNNER_LOCK_DIR"] {
        if let Some(path) = env::var_os(name).and_then(|path| std::path::absolute(path).ok()) {
            // SAFETY: there is no other thread yet.
            unsafe { env::set_var(name, path) };
        }
    }
    Store::size_limit()
        .map_err(|error| Failure::usage(error.to_string(), "set it to a size such as `20GB`"))?;
    let enter = |folder: &Path| {
        env::set_current_dir(folder).map_err(|error| {
            Failure::usage(
                format!("cannot enter `{}`: {error}", folder.display()),
                "check the folder after `-C`",
            )
        })
    };
    folder.map_or(Ok(()), enter)
}

/// Moves to the root, and returns the folder that the user is in.
pub(crate) fn enter() -> Result<PathBuf, Failure> {
    let here = env::current_dir()?;
    let root = here
        .ancestors()
        .find(|folder| folder.join(ROOT_FILE).is_file())
        .or_else(|| cargo_workspace(&here));
    let none = || {
        Failure::usage(
            format!(
                "there is no `{ROOT_FILE}` or `Cargo.toml` in `{}` or above it",
                here.display()
            ),
            "`graph init` starts a project",
        )
    };
    let root = root.ok_or_else(none)?;
    if root.to_str().is_none() {
        let problem = format!("the workspace's path {root:?} is not UTF-8");
        return Err(Failure::usage(problem, "rename or move it"));
    }
    env::set_current_dir(root)?;
    Ok(here)
}

/// The root that has been entered.
pub(crate) fn current() -> io::Result<Root> {
    Root::open(Path::new("."))
}

fn cargo_workspace(here: &Path) -> Option<&Path> {
    let manifest = |folder: &Path| folder.join("Cargo.toml");
    let nearest = here.ancestors().find(|folder| manifest(folder).is_file())?;
    let disk = graph_crates::DiskTree(PathBuf::new());
    let root = graph_crates::workspace_manifest(&disk, &manifest(nearest).to_string_lossy());
    // A broken manifest is reported by the planner, with its place.
    let root = root.unwrap_or_else(|error| error.file);
    here.ancestors()
        .find(|folder| manifest(folder) == Path::new(&root))
        .or(Some(nearest))
}

/// Splits `PATTERN… NAME=value…`, and gives a planner for the working tree with those variables.
pub(crate) fn planner_for(words: &[String]) -> Result<(Planner, Vec<Pattern>), Failure> {
    let (patterns, overrides) = patterns_and_overrides(words)?;
    Ok((
        Planner::new(Arc::new(Disk::new(current()?)), overrides),
        patterns,
    ))
}

/// The two sides of the `=` in `NAME=value` or `NAME+=value`.
pub(crate) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(name, _)| !name.contains([':', '/', '(']))
}

pub(crate) fn patterns_and_overrides(
    words: &[String],
) -> Result<(Vec<Pattern>, Overrides), Failure> {
    let (mut patterns, mut overrides) = (Vec::new(), Overrides::new());
    for word in words {
        match assignment(word) {
            Some((name, value)) => overrides.push(name, value),
            None => patterns.push(Pattern::parse(word, None).map_err(|problem| {
                Failure::usage(problem, "a pattern is `//package:name`, `//package:*`, `//package/...` or a target's name")
            })?),
        }
    }
    Ok((patterns, overrides))
}

/// Opens the workspace for a command that only reads, and keeps what that plans for the next.
pub(crate) fn inspect<T>(
    planner: Planner,
    read: impl FnOnce(&Workspace<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let root = current()?;
    let build_db = graph_build::open_database(&root);
    let result = read(&planner.open(&build_db)?);
    graph_build::offer_database(&root, &build_db);
    // The process is about to end, which frees a large plan faster.
    std::mem::forget(planner);
    result
}

/// What `words` makes of each target of the workspace around the current folder.
pub(crate) fn of_every_target(
    words: impl for<'a> Fn(&Head<'a>) -> Vec<&'a str>,
) -> Result<BTreeSet<String>, Failure> {
    enter()?;
    inspect(planner_for(&[])?.0, |workspace| {
        let plan = workspace.plan(&Selection {
            purpose: Purpose::Inspect,
            ..Selection::default()
        })?;
        Ok(plan
            .heads()
            .iter()
            .flat_map(words)
            .map(String::from)
            .collect())
    })
}
