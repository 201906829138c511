//! Finds a lock file that was deleted while another program holds it.
//!
//! A hook or the `flock` command sets no marker, so its open file is the only sign of its hold.
//! `/proc` shows that to root and to the same user.

use super::shared_dir::{self, SharedDir};
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// The variables that tell one CI job from another.
pub(super) const JOB_VARIABLES: [&str; 3] = ["RUNNER_NAME", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"];

/// The files that `folder` once had under this name, and that a process still has open.
///
/// Searching `/proc` is slow. So a note in `notes` names the present file once no older one is
/// left, and spares the search until that file is replaced too. What `/proc` shows depends on who
/// asks, so each user has a note.
pub(super) fn still_open(folder: &Path, name: &str, notes: &SharedDir) -> Vec<File> {
    let note = format!("{name}.{}.newest", rustix::process::geteuid().as_raw());
    let present = identity(&folder.join(name));
    let noted = notes.open_file(&note, OFlags::RDONLY).ok();
    if present.is_some() && present == noted.as_ref().and_then(shared_dir::text) {
        return Vec::new();
    }
    let found = search(folder, name);
    if let (Some(present), []) = (present, &found[..]) {
        let file = notes.open_or_create(&note, OFlags::WRONLY);
        let _ = file.and_then(|file| file.write_all_at(present.as_bytes(), 0));
    }
    // The line by which a job knows its own hook has been deleted too.
    let of_others = found.into_iter().filter(|it| !is_of_this_job(&it.0));
    of_others.map(|it| it.1).collect()
}

/// Always of the same length. An inode's number alone is soon used again.
fn identity(path: &Path) -> Option<String> {
    let file = fs::symlink_metadata(path).ok()?;
    let made = file.created().or_else(|_| file.modified()).ok()?;
    let nanoseconds = made.duration_since(UNIX_EPOCH).ok()?.as_nanos();
    Some(format!("{:020} {nanoseconds:030}", file.ino()))
}

/// Each with its process's folder in `/proc`.
fn search(folder: &Path, name: &str) -> Vec<(PathBuf, File)> {
    let Ok(folder) = fs::canonicalize(folder) else {
        return Vec::new();
    };
    let deleted = folder.join(format!("{name} (deleted)"));
    let is_deleted = |fd: &_| fs::read_link(fd).is_ok_and(|target| target == deleted);
    let entries =
        |path: &Path| (fs::read_dir(path).into_iter().flatten().flatten()).map(|it| it.path());
    let of_process = |process: PathBuf| {
        let files = (entries(&process.join("fd")).filter(is_deleted)).flat_map(File::open);
        files.map(move |file| (process.clone(), file))
    };
    entries(Path::new("/proc")).flat_map(of_process).collect()
}

fn is_of_this_job(process: &Path) -> bool {
    let environment = fs::read(process.join("environ")).unwrap_or_default();
    JOB_VARIABLES.iter().all(|name| {
        std::env::var_os(name).is_some_and(|value| {
            let entry = [name.as_bytes(), b"=", value.as_bytes()].concat();
            environment.split(|&byte| byte == 0).any(|it| it == entry)
        })
    })
}
