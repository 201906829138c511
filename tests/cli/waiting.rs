//! Commands that run beside a test, and waiting for what they do.

use crate::project::{Project, Ran};
use rustix::process::Pid;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// For a script: says that it has come so far, and waits for [`open_gate`].
pub(crate) const GATE: &str = "touch {{out}}/reached; until [ -e {{out}}/gate ]; do sleep 0.01; done; rm {{out}}/gate {{out}}/reached";

/// For bash: prints `free` if another job could start now, and else `taken`. It takes no token.
pub(crate) const SLOT_STATE: &str =
    "pipe=${CARGO_MAKEFLAGS##*=}; read -t 0 -u ${pipe%,*} && echo free || echo taken";

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed().as_secs() < 120,
            "it never came true: {what}"
        );
        thread::sleep(Duration::from_millis(5));
    }
}

/// For a test that needs something to happen before a timeout. `is_in_time` gets the seconds, and
/// says whether they were enough. A slow machine then only gets more.
#[track_caller]
pub(crate) fn with_enough_time(is_in_time: impl FnMut(u64) -> bool) {
    let was_enough = [2, 6, 18, 54].into_iter().any(is_in_time);
    assert!(was_enough, "no timeout was long enough");
}

#[track_caller]
pub(crate) fn appears(project: &Project, path: &str) {
    eventually(path, || project.path(path).exists());
}

#[track_caller]
pub(crate) fn reaches_gate(project: &Project, name: &str) {
    appears(project, &format!("graph-out/{name}/reached"));
}

#[track_caller]
pub(crate) fn open_gate(project: &Project, name: &str) {
    reaches_gate(project, name);
    project.write(format!("graph-out/{name}/gate"), "");
}

/// A command in a process group of its own, as a shell starts a job.
pub(crate) struct Job {
    child: Child,
    streams: TempDir,
}

impl Job {
    pub(crate) fn start(mut command: Command) -> Self {
        let streams = tempfile::tempdir().unwrap();
        let file = |name| File::create(streams.path().join(name)).unwrap();
        command.stdout(file("out")).stderr(file("err"));
        let child = command.process_group(0).spawn().unwrap();
        Self { child, streams }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(stream)).unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) {
        eventually(text, || self.read("err").contains(text));
    }

    #[track_caller]
    pub(crate) fn end(mut self) -> Ran {
        eventually("it ends", || self.child.try_wait().unwrap().is_some());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.read("out"),
            stderr: self.read("err"),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            _ = rustix::process::kill_process_group(self.pid(), rustix::process::Signal::KILL);
            _ = self.child.wait();
            eprintln!("{}", self.read("err"));
        }
    }
}
