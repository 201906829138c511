//! Boards, between real processes.

mod cleaned;
mod commands;
mod crashes;
mod hosts;
mod locks;
mod pools;
mod stress;

use crate::project::{GRAPH, Project};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

/// Only a test that has already failed waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const NOBODY: u32 = 65534;

/// A project, and the lab of its host. Every user may write to its folder `yard`.
fn lab(lab_kdl: &str, graph_kdl: &str) -> Project {
    let project = Project::new(graph_kdl);
    project.write("../lab.kdl", lab_kdl);
    fs::create_dir(project.path("yard")).unwrap();
    fs::set_permissions(project.path("yard"), Permissions::from_mode(0o777)).unwrap();
    project
}

impl Project {
    fn lock_path(&self, name: &str) -> PathBuf {
        let folder = self.outside.path().join("locks");
        fs::create_dir_all(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o1777)).unwrap();
        folder.join(name)
    }

    /// Takes a lock as a runner's hook does.
    fn flock(&self, name: &str) -> Flock {
        let file = File::create(self.lock_path(&format!("{name}.lock"))).unwrap();
        file.lock().unwrap();
        Flock(file)
    }

    fn is_free(&self, name: &str) -> bool {
        let mut flock = self.program("flock");
        flock.arg("-n").arg(self.lock_path(&format!("{name}.lock")));
        flock.arg("true").status().unwrap().success()
    }

    fn start(&self, arguments: &str) -> Running {
        Running::new(self.command(arguments))
    }

    /// Asks for boards, and keeps them until its input ends.
    fn ask_for(&self, names: &str) -> Running {
        self.start(&format!("resources hold {names} -- cat"))
    }

    /// `graph` as another user, or as this one where the tests may not change users.
    fn as_another_user(&self, arguments: &str) -> Command {
        let may_change = Command::new("true")
            .uid(NOBODY)
            .current_dir(self.outside.path().parent().unwrap())
            .status()
            .is_ok();
        if !may_change {
            return self.command(arguments);
        }
        let copy = self.outside.path().join("graph");
        let open = |path| fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        open(self.outside.path().to_owned());
        // By another process, so that no child of this one inherits a descriptor that writes to it.
        let mut install = Command::new("install");
        assert!(copy.exists() || install.arg(GRAPH).arg(&copy).status().unwrap().success());
        self.lock_path("");
        let mut command = self.program(copy.to_str().unwrap());
        command.args(shlex::split(arguments).unwrap());
        command
            .uid(NOBODY)
            .gid(NOBODY)
            .env("TMPDIR", self.path("yard"));
        command
    }
}

/// Unlocks explicitly, as another test's child may briefly share the descriptor.
struct Flock(File);

impl Drop for Flock {
    fn drop(&mut self) {
        self.0.unlock().unwrap();
    }
}

/// A process in a group of its own, whose output is followed line by line.
struct Running {
    child: Child,
    lines: Mutex<Receiver<String>>,
    seen: String,
}

impl Running {
    fn new(mut command: Command) -> Self {
        let (output, writer) = io::pipe().unwrap();
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        let mut read = BufReader::new(output).lines().map_while(Result::ok);
        std::thread::spawn(move || read.try_for_each(|line| sender.send(line)));
        Self {
            child,
            lines: Mutex::new(lines),
            seen: String::new(),
        }
    }

    #[track_caller]
    fn next_line(&mut self) -> Option<String> {
        match self.lines.get_mut().unwrap().recv_timeout(PATIENCE) {
            Err(RecvTimeoutError::Timeout) => panic!("it is stuck after:\n{}", self.seen),
            line => line.ok().inspect(|line| self.seen += &format!("{line}\n")),
        }
    }

    /// The rest of the next line that holds this text.
    #[track_caller]
    fn after(&mut self, text: &str) -> String {
        let Some(rest) = self.try_after(text) else {
            panic!("no {text:?} in:\n{}", self.seen)
        };
        rest
    }

    #[track_caller]
    fn try_after(&mut self, text: &str) -> Option<String> {
        while let Some(line) = self.next_line() {
            if let Some((_, rest)) = line.split_once(text) {
                return Some(rest.to_owned());
            }
        }
        None
    }

    #[track_caller]
    fn until(mut self, text: &str) -> Self {
        self.after(text);
        self
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ends its input, and returns all that it printed.
    #[track_caller]
    fn exits(mut self, code: i32) -> String {
        drop(self.child.stdin.take());
        while self.next_line().is_some() {}
        assert_eq!(
            self.child.wait().unwrap().code(),
            Some(code),
            "{}",
            self.seen
        );
        std::mem::take(&mut self.seen)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap()).unwrap()
}

/// The child that was started with this argument.
fn child_of(parent: Pid, argument: &str) -> Option<Pid> {
    let is_it = |process: &String| {
        let read = |name| fs::read_to_string(format!("/proc/{process}/{name}")).unwrap_or_default();
        read("stat").split(' ').nth(3) == Some(&parent.to_string())
            && read("cmdline").contains(&format!("\0{argument}\0"))
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut names = processes.flat_map(|it| it.file_name().into_string());
    names.find(is_it).map(|name| pid(&name))
}
