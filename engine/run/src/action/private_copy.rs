//! `writable-inputs`: a private copy of an action's inputs, for it to run in.

use super::Launch;
use super::execute::Run;
use crate::error::{Context, Halt};
use crate::removal::{clear_way, remove};
use crate::target::Input;
use graph_cache::Digest;
use graph_cache::store::copy_file;
use graph_kdl::Files;
use graph_plan::Glob;
use graph_plan::layout::{beneath, join, split};
use graph_process::Access;
use rustc_hash::FxHashSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io, iter};

/// Holds the copies.
pub(super) const COPIES: &str = "graph-out/.graph/work/";
/// Names the folders that set a copy deep enough for its inputs that start with `..`.
const BELOW: &str = ".graph-below";
/// Every copy has this age, so that a make inside sees the same on every machine: 2020-01-01.
const AGE: Duration = Duration::from_secs(1_577_836_800);

/// Removed when dropped.
pub(super) struct PrivateCopy(PathBuf);

impl Drop for PrivateCopy {
    fn drop(&mut self) {
        _ = remove(&self.0);
    }
}

/// Makes the copy if the action asks for one, and points the launch at it.
pub(super) fn make(
    run: &Run<'_, '_>,
    launch: &mut Launch,
    access: &mut Access,
) -> Result<Option<PrivateCopy>, Halt> {
    if !run.opened.target.recipe.writable_inputs {
        return Ok(None);
    }
    // The action's own `{{out}}`, or its part of that for one of several boards.
    let out = access.write[0].to_string_lossy().into_owned();
    let name = Digest::of_value(&(&out, &run.action.file)).to_string();
    let copy = PrivateCopy(run.round.root.join(COPIES).join(&name[..16]));
    // What has an absolute path is read where it is.
    let inputs = run.inputs().map(|input| &input.path);
    let paths = inputs
        .chain(&run.opened.sources.readable)
        .map(String::as_str);
    let paths: Vec<&str> = paths.filter(|path| !path.starts_with('/')).collect();
    let mut cwd = copy.0.clone();
    cwd.extend(iter::repeat_n(
        BELOW,
        paths.iter().map(|path| levels_up(path)).max().unwrap_or(0),
    ));
    let placed = placed(run)?;
    remove(&copy.0)
        .and_then(|()| fill(run, &cwd, paths, &placed, &out))
        .cannot("make a private copy of the inputs")?;
    launch.cwd = Some(cwd);
    access.write.push(copy.0.clone());
    Ok(Some(copy))
}

/// How far above the root a path starts.
fn levels_up(path: &str) -> usize {
    path.split('/').take_while(|name| *name == "..").count()
}

/// Copies `paths` to where they lie from `cwd`, and links to `out` there.
fn fill(
    run: &Run<'_, '_>,
    cwd: &Path,
    paths: Vec<&str>,
    placed: &[(String, String)],
    out: &str,
) -> io::Result<()> {
    fs::create_dir_all(cwd)?;
    // A copied symlink may lead anywhere, so nothing is put behind one.
    let make_folder = |folder: &str| {
        clear_way(cwd, folder)?;
        fs::create_dir_all(cwd.join(folder))
    };
    // A placed file is copied only to its place, since it is often a large image.
    let is_placed: FxHashSet<&str> = placed.iter().map(|(from, _)| &**from).collect();
    let (linked, copied): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| is_placed.contains(path));
    let mut copies: Vec<_> = copied.into_iter().map(|path| (path, path)).collect();
    copies.extend(placed.iter().map(|(from, to)| (&**from, &**to)));
    for neighbours in copies.chunk_by(|a, b| split(a.1).0 == split(b.1).0) {
        make_folder(split(neighbours[0].1).0)?;
        for (from, to) in neighbours {
            place(run, from, &cwd.join(to))?;
        }
    }
    for path in linked.into_iter().chain([out]) {
        let link = cwd.join(path);
        make_folder(split(path).0)?;
        if link.symlink_metadata().is_err() {
            symlink(run.round.root.join(path), link)?;
        }
    }
    let mut whole = run.opened.whole_folders.iter();
    whole.try_for_each(|(_, folder)| make_folder(folder))
}

/// Each input with an `at=`, and where it goes.
pub(super) fn placed(run: &Run<'_, '_>) -> Result<Vec<(String, String)>, Halt> {
    let (mut places, file) = (Vec::new(), run.action.file.as_deref());
    for input in &run.opened.target.recipe.inputs {
        let Some(at) = &input.at else { continue };
        let patterns = match &input.files {
            Files::Sources(text) => vec![Glob::for_file(text, file.unwrap_or_default())],
            Files::Outputs { label, glob } => {
                let within = glob
                    .as_ref()
                    .map(|glob| Glob::for_file(glob, file.unwrap_or_default()))
                    .unwrap_or_default();
                let folders = run
                    .opened
                    .outputs_named(run.round, &label.value, None, file)
                    .words;
                folders
                    .iter()
                    .map(|folder| join(&Glob::escape(folder), &within))
                    .collect()
            }
        };
        for pattern in patterns {
            let glob = Glob::new(&pattern, &graph_kdl::Span::default())?;
            for Input { path, .. } in run.inputs().filter(|input| glob.matches(&input.path)) {
                places.push((
                    path.clone(),
                    join(at, beneath(glob.base(), path).unwrap_or_default()),
                ));
            }
        }
    }
    Ok(places)
}

fn place(run: &Run<'_, '_>, from: &str, to: &Path) -> io::Result<()> {
    remove(to)?;
    let Ok(own) = fs::symlink_metadata(from) else {
        return Ok(());
    };
    let is_source_file = || run.opened.sources.find(from).is_some() && Path::new(from).is_file();
    if own.is_dir() {
        fs::create_dir(to)
    } else if own.is_symlink() && !is_source_file() {
        symlink(fs::read_link(from)?, to)
    } else {
        copy_input(from, to)
    }
}

pub(crate) fn copy_input(from: &str, to: &Path) -> io::Result<()> {
    copy_file(Path::new(from), to)?.set_modified(SystemTime::UNIX_EPOCH + AGE)
}
