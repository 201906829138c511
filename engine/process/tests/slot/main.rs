//! Real processes, run in slots.

mod confining;
mod ending;
mod running;
mod sharing_jobs;

use std::path::{Path, PathBuf};
use std::{env, fs};

use graph_process::{Cancel, Confinement, Exit, Limits, ProcessSpec, Scratch, Slot};
use tempfile::TempDir;

/// A workspace and a slot to run commands in it.
struct Fixture {
    root: TempDir,
    slot: Slot,
    _scratch: Scratch,
}

impl Fixture {
    fn new() -> Self {
        let scratch = Scratch::new().unwrap();
        Self {
            root: tempfile::tempdir().unwrap(),
            slot: Slot::new(&scratch).unwrap(),
            _scratch: scratch,
        }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn shell(&self, script: &str) -> ProcessSpec {
        let temp = self.slot.temp_dir().to_str().unwrap().to_owned();
        ProcessSpec {
            program: "/bin/sh".into(),
            args: ["sh", "-ec", script].map(String::from).into(),
            env: vec![("PATH".into(), search_path()), ("TMPDIR".into(), temp)],
            cwd: Some(self.root.path().into()),
            ..ProcessSpec::default()
        }
    }

    fn run_within(
        &mut self,
        command: &ProcessSpec,
        confinement: Option<&Confinement>,
        limits: Limits,
    ) -> (Exit, String) {
        let mut log = Vec::new();
        let exit = self
            .slot
            .run(command, confinement, limits, &mut |bytes| log.extend(bytes));
        (exit.unwrap(), String::from_utf8(log).unwrap())
    }

    fn run(&mut self, command: &ProcessSpec, confinement: Option<&Confinement>) -> (Exit, String) {
        self.run_within(command, confinement, until(&Cancel::new()))
    }

    /// The output of a script that must succeed.
    #[track_caller]
    fn output(&mut self, script: &str, confinement: Option<&Confinement>) -> String {
        let (exit, log) = self.run(&self.shell(script), confinement);
        assert!(matches!(exit, Exit::Code(0)), "{script}: {exit:?}: {log}");
        log
    }
}

fn until(cancel: &Cancel) -> Limits<'_> {
    Limits {
        deadline: None,
        cancel,
        jobs: None,
    }
}

/// The system's own programs come first: under `graph`, `PATH` holds only links to them.
fn search_path() -> String {
    format!("/usr/bin:/bin:{}", env::var("PATH").unwrap())
}

/// True of zombies too.
fn exists(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim()).exists()
}
