//! Which files in `graph-out` are those of builds, and may be removed.
//!
//! All are, in a folder that a build has made. But it may be shared with others: a symlink, a mount
//! point, or a folder that had files before. Then each output folder is claimed before its first use.

use crate::checkout::state;
use graph_cache::Root;
use graph_plan::layout::{OUT, STATE, ancestors, beneath};
use graph_process::{refuse_mount_point, remove_output};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Mirrors a shared `graph-out`, with an empty file for each claim.
const CLAIMS: &str = "claims";
/// Builds have used the folder without claiming, so the folders of targets are taken to be theirs.
const UNCLAIMED: &str = "unclaimed";
const IGNORE_FILE: &str = ".gitignore";
/// Marks a folder that is not shared, also after its state has been removed.
const OWN_RULES: &str = "# `graph clean` removes this folder.\n*\n";

fn is_elsewhere(out: &Path) -> bool {
    out.is_symlink() || refuse_mount_point(out).is_err()
}

pub(crate) fn create_state(root: &Root) -> io::Result<()> {
    let out = root.join(OUT);
    // A link into a scratch area outlives its folder.
    if let Ok(folder) = fs::read_link(&out) {
        fs::create_dir_all(root.join(folder))?;
    }
    begin(root)?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state(root, "private"))
}

/// Before the first build in a `graph-out`, which may not be there yet.
fn begin(root: &Root) -> io::Result<()> {
    let out = root.join(OUT);
    fs::create_dir_all(&out)?;
    // In this order, since another build may be beginning too.
    let has_others = fs::read_dir(&out)?.next().is_some() && !root.join(STATE).exists();
    let is_own = fs::read(out.join(IGNORE_FILE)).is_ok_and(|it| it == OWN_RULES.as_bytes());
    if has_others && out.is_symlink() {
        let cure = "is a symlink to a folder with other files in it: link it to an empty one";
        return Err(io::Error::other(format!("`{OUT}` {cure}")));
    }
    let claims = state(root, CLAIMS);
    if !is_own && (has_others || is_elsewhere(&out)) {
        fs::create_dir_all(&claims)?;
    }
    fs::create_dir_all(root.join(STATE))?;
    match File::create_new(out.join(IGNORE_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file if claims.exists() => {
            File::create(claims.join(IGNORE_FILE))?;
            file?.write_all(b"*\n")
        }
        file => file?.write_all(OWN_RULES.as_bytes()),
    }
}

pub(crate) fn is_shared(root: &Root) -> bool {
    state(root, CLAIMS).exists() || is_elsewhere(&root.join(OUT))
}

/// Makes a target's folder in a shared `graph-out` one that builds may empty, unless someone else
/// has it.
pub(crate) fn claim(root: &Root, folder: &str) -> io::Result<()> {
    let (out, claims) = (root.join(OUT), state(root, CLAIMS));
    let name = beneath(OUT, folder).expect("outputs lie there");
    if ancestors(name)
        .chain([name])
        .any(|it| claims.join(it).is_file())
    {
        return Ok(());
    } else if !claims.exists() {
        File::create(state(root, UNCLAIMED))?;
    }
    // A package may have had this name.
    remove_claimed(&claims.join(name), &out.join(name))?;
    let found = |path: &str| out.join(path).symlink_metadata().ok();
    let is_taken = found(name).is_some() && !state(root, UNCLAIMED).exists();
    let mut in_the_way = ancestors(name).filter(|it| found(it).is_some_and(|it| !it.is_dir()));
    if let Some(path) = in_the_way.next().or(is_taken.then_some(name)) {
        return Err(io::Error::other(format!(
            "no build has made `{OUT}/{path}`: move it out of the way"
        )));
    }
    let claim = claims.join(name);
    claim.parent().map(fs::create_dir_all).transpose()?;
    File::create(claim).map(drop)
}

/// Removes all that builds have made, but for their state.
pub(crate) fn remove_all(root: &Root, declared: impl FnOnce() -> Vec<String>) -> io::Result<()> {
    let (out, claims) = (root.join(OUT), state(root, CLAIMS));
    if !is_shared(root) {
        return fs::read_dir(&out)?.try_for_each(|entry| match entry?.path() {
            path if path == root.join(STATE) => Ok(()),
            path => remove_output(&path),
        });
    }
    if !claims.exists() || state(root, UNCLAIMED).exists() {
        for folder in declared()
            .into_iter()
            .chain([format!("{OUT}/{IGNORE_FILE}")])
        {
            // What is in the way of one stays.
            _ = claim(root, &folder);
        }
    }
    remove_beneath(&claims, &out)
}

fn remove_beneath(claims: &Path, folder: &Path) -> io::Result<()> {
    fs::read_dir(claims)?.try_for_each(|entry| {
        let name = entry?.file_name();
        remove_claimed(&claims.join(&name), &folder.join(name))
    })
}

/// Removes a target's folder, or what is claimed in a package's, and then the claim.
fn remove_claimed(claim: &Path, path: &Path) -> io::Result<()> {
    if claim.is_file() {
        remove_output(path)?;
    } else if claim.is_dir() && path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        refuse_mount_point(path)?;
        remove_beneath(claim, path)?;
        _ = fs::remove_dir(path);
    }
    remove_output(claim)
}
