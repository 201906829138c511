//! What needs a whole process to itself: being killed, killing all children, running under make.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode, Stdio};
use std::{env, io};

use graph_process::{
    Cancel, JobSlots, Limits, ProcessSpec, Scratch, Slot, Sweeper, kill_descendants, sweep_main,
};
use rustix::process::{Pid, Signal, getpid, kill_process_group, set_child_subreaper};

/// Prints on one line the ids of itself, a child and a daemon, none of which would ever exit.
const LINGER: &str = "sleep 600 & echo $$ $! \
    $(env -i setsid /bin/sh -c 'echo $$; exec sleep 600 >&-' &); wait";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.first().map(String::as_str) {
        Some("as-sweeper") => return sweep_main(&args[1..]),
        Some("as-build") => build(&args[1]),
        Some("as-recipe") => recipe(),
        _ => {
            a_killed_build_keeps_its_lock_until_its_actions_are_dead();
            a_dropped_sweeper_frees_the_lock();
            a_make_above_sets_the_limit();
            no_descendant_is_left();
        }
    }
    ExitCode::SUCCESS
}

fn myself(role: &str) -> process::Command {
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.arg(role);
    command
}

fn sweeper_holding(lock: &Path, scratch: &Scratch) -> Sweeper {
    let lock = File::open(lock).unwrap();
    lock.lock().unwrap();
    Sweeper::start(myself("as-sweeper"), scratch, lock.as_fd()).unwrap()
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn build(lock: &str) {
    let scratch = Scratch::new().unwrap();
    let _sweeper = sweeper_holding(lock.as_ref(), &scratch);
    println!("{}", scratch.path().display());
    let command = ProcessSpec {
        program: "/bin/sh".into(),
        args: ["sh", "-c", LINGER].map(String::from).into(),
        env: env::vars().collect(),
        ..ProcessSpec::default()
    };
    let limits = Limits {
        deadline: None,
        cancel: &Cancel::new(),
        jobs: None,
    };
    let mut log = |bytes: &[u8]| io::stdout().write_all(bytes).unwrap();
    Slot::new(&scratch)
        .unwrap()
        .run(&command, None, limits, &mut log)
        .unwrap();
}

fn a_killed_build_keeps_its_lock_until_its_actions_are_dead() {
    let start = |lock: &Path| {
        let mut build = myself("as-build");
        let mut build = build
            .arg(lock)
            .process_group(0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(build.stdout.take().unwrap()).lines();
        let [scratch, pids] = [(); 2].map(|()| lines.next().unwrap().unwrap());
        (build, scratch, pids)
    };
    let locks = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let builds = locks.each_ref().map(|lock| start(lock.path()));

    // The second build shows that the first one's sweeper kills nothing else.
    for (lock, (mut build, scratch, pids)) in locks.iter().zip(builds) {
        let running = || pids.split(' ').map(is_running).collect::<Vec<_>>();
        assert_eq!(running(), [true; 3]);
        kill_process_group(Pid::from_child(&build), Signal::KILL).unwrap();
        build.wait().unwrap();
        lock.as_file().lock().unwrap();
        assert_eq!(running(), [false; 3]);
        assert!(!Path::new(&scratch).exists());
    }
}

fn a_dropped_sweeper_frees_the_lock() {
    let (lock, scratch) = (
        tempfile::NamedTempFile::new().unwrap(),
        Scratch::new().unwrap(),
    );
    let sweeper = sweeper_holding(lock.path(), &scratch);
    assert!(lock.as_file().try_lock().is_err());
    drop(sweeper);
    assert!(lock.as_file().try_lock().is_ok());
}

fn recipe() {
    let slots = JobSlots::new(None).unwrap();
    let tokens: Vec<_> = (0..slots.limit())
        .map(|_| slots.acquire(&Cancel::new()))
        .collect();
    println!("{} slots", tokens.len());
    drop(tokens);
    for number in slots.descriptor_numbers() {
        // SAFETY: `slots` keeps it open, and this only lets a child inherit it.
        unsafe { libc::fcntl(number, libc::F_SETFD, 0) };
    }
    let mut task = process::Command::new("make");
    task.args(["-s", "--no-print-directory", "inner"])
        .env("MAKEFLAGS", slots.make_flags());
    assert!(task.status().unwrap().success());
}

fn a_make_above_sets_the_limit() {
    let dir = tempfile::tempdir().unwrap();
    let makefile = "outer:; +\"$$PROGRAM\" as-recipe\ninner:; echo $(filter -j%,$(MAKEFLAGS))\n";
    fs::write(dir.path().join("Makefile"), makefile).unwrap();
    let mut make = process::Command::new("make");
    make.env_clear()
        .env("PATH", env::var("PATH").unwrap())
        .env("PROGRAM", env::current_exe().unwrap());
    let output = make
        .args(["-s", "-j37"])
        .current_dir(&dir)
        .output()
        .unwrap();
    // make complains if a token is missing at the end, or if it cannot reach the jobserver.
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "37 slots\n-j37\n");
}

#[expect(clippy::zombie_processes, reason = "`kill_descendants` reaps it")]
fn no_descendant_is_left() {
    set_child_subreaper(Some(getpid())).unwrap();
    let mut shell = process::Command::new("/bin/sh");
    let shell = shell
        .args(["-c", LINGER])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let pids = BufReader::new(shell.stdout.unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    kill_descendants();
    let left: Vec<_> = pids
        .split(' ')
        .map(|pid| Path::new("/proc").join(pid).exists())
        .collect();
    assert_eq!(left, [false; 3]);
}
