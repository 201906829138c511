//! Finds a lock file that was deleted while another program holds it.
//!
//! A hook or the `flock` command sets no marker, so its open file is the only sign of its hold.
//! `/proc` shows that to root and to the same user.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The variables that tell one CI job from another.
pub(super) const JOB_VARIABLES: [&str; 3] = ["RUNNER_NAME", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"];

/// Opens the file that `folder` had under this name, if it is still locked.
pub(super) fn open_if_locked(folder: &Path, name: &str) -> Option<File> {
    let deleted = fs::canonicalize(folder)
        .ok()?
        .join(format!("{name} (deleted)"));
    let entries =
        |path: &Path| (fs::read_dir(path).into_iter().flatten().flatten()).map(|it| it.path());
    entries(Path::new("/proc")).find_map(|process| {
        let is_deleted = |fd: &_| fs::read_link(fd).is_ok_and(|target| target == deleted);
        let mut files = (entries(&process.join("fd")).filter(is_deleted)).flat_map(File::open);
        let locked = files.find(|file| file.try_lock().map(|()| file.unlock()).is_err())?;
        // The line by which a job knows its own hook has been deleted too.
        (!is_of_this_job(&process)).then_some(locked)
    })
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
