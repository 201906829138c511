//! A board is free only when all that used it is dead and `release` has run.

use super::{Running, child_of, lab, pid};
use crate::project::Project;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// `release` notes whether any process of the last run still has `yard/alive`.
const LAB: &str = r#"
    resource "a" {
        paths "yard"
        reset "sh" "-c" "echo reset >> yard/journal"
        release "sh" "-c" "flock -n yard/alive echo released >> yard/journal"
    }
"#;

/// Leaves a child that has a session of its own, no environment, and no mind for signals.
const TARGETS: &str = r#"
    let stray "exec 8> yard/alive; flock 8; trap '' INT TERM; setsid env -i sleep 600 &"
    tools "flock" "setsid"
    test stays { needs a; run "sh" "-c" "{{stray}} echo $PPID > yard/parent; sleep 600"; }
    test leaves { needs a; run "sh" "-c" "{{stray}}"; }
    task attended { needs a; run "sh" "-c" "{{stray}} echo $PPID > yard/parent; sleep 600"; }
"#;

/// Returns once the action runs, with its supervisor.
fn running(project: &Project, label: &str) -> (Running, Pid) {
    let mut listen = project.program("sh");
    listen.args(["-c", "mkfifo yard/parent; echo made; cat yard/parent"]);
    let mut listener = Running::new(listen).until("made");
    let build = project.start(&format!("build {label}"));
    let graph = pid(&listener.after(""));
    (build, child_of(graph, "boards").unwrap())
}

/// The next holder, already in the queue. It fails if a process of the last one is alive.
fn next_holder(project: &Project) -> Running {
    project
        .start("resources hold a -- flock -n yard/alive true")
        .until("waiting")
}

fn survives(end: impl Fn(Running, Pid)) {
    for label in ["stays", "attended"] {
        let project = lab(LAB, TARGETS);
        let (build, supervisor) = running(&project, label);
        let next = next_holder(&project);
        end(build, supervisor);
        next.exits(0);
        assert_eq!(project.read("yard/journal"), "reset\nreleased\n".repeat(2));
    }
}

#[test]
fn a_cancelled_holder() {
    survives(|build, _| {
        build.signal(Signal::TERM);
        build.exits(128 + 15);
    });
}

#[test]
fn kill_9_of_graph() {
    survives(|build, _| build.signal(Signal::KILL));
}

#[test]
fn kill_9_of_the_whole_process_group() {
    survives(|build, _| kill_process_group(Pid::from_child(&build.child), Signal::KILL).unwrap());
}

#[test]
fn kill_9_of_the_supervisor() {
    survives(|build, supervisor| {
        kill_process(supervisor, Signal::KILL).unwrap();
        assert!(
            build
                .exits(3)
                .contains("supervisor of its board was killed")
        );
    });
}

#[test]
fn after_kill_9_of_supervisor_and_sweeper_the_next_holder_clears_up() {
    let project = lab(LAB, TARGETS);
    let (_build, supervisor) = running(&project, "stays");
    let next = next_holder(&project);
    for process in [child_of(supervisor, "sweep").unwrap(), supervisor] {
        kill_process(process, Signal::KILL).unwrap();
    }
    next.exits(0);
    assert_eq!(project.read("yard/journal"), "reset\nreset\nreleased\n");
}

#[test]
fn a_child_that_is_left_behind_is_ended() {
    let project = lab(LAB, TARGETS);
    project.graph("test leaves").exits(0);
    assert_eq!(project.read("yard/journal"), "reset\nreleased\n");
    assert!(project.is_free("a"));
}

#[test]
fn nothing_that_runs_has_a_descriptor_of_the_lock_folder() {
    let list = r#""sh" "-c" "ls -l /proc/self/fd/ >> yard/open""#;
    let lab_kdl = format!("resource a {{ paths yard; reset {list}; release {list}; }}");
    let targets = format!("test t {{ needs a; run {list}; }}\ntask k {{ needs a; run {list}; }}");
    let project = lab(&lab_kdl, &targets);
    project.graph("build t k").exits(0);
    let open = project.read("yard/open");
    assert_eq!(open.matches("yard/open").count(), 6, "{open}");
    assert!(
        !open.contains("/locks") && !open.contains("socket:"),
        "{open}"
    );
}

#[test]
fn an_interrupted_wait_leaves_the_queue() {
    let project = lab(LAB, TARGETS);
    let _busy = project.flock("a");
    for command in ["test leaves", "build attended", "resources hold a -- true"] {
        let waiter = project.start(command).until("is held by");
        waiter.signal(Signal::TERM);
        waiter.exits(128 + 15);
        let status = project.graph("resources --json").json();
        assert_eq!(status["resources"][0]["queue"], serde_json::json!([]));
    }
    assert!(!project.path("yard/journal").exists());
}

#[test]
fn what_reset_starts_lasts_as_long_as_the_hold() {
    let lab_kdl = r#"resource a { reset "sh" "-c" "exec 8> yard/alive; flock 8; sleep 600 &"; }"#;
    let project = lab(lab_kdl, "");
    project
        .graph("resources hold a -- flock -n -E 7 yard/alive true")
        .exits(7);
    let mut afterwards = project.program("flock");
    assert!(
        afterwards
            .args(["-n", "yard/alive", "true"])
            .status()
            .unwrap()
            .success()
    );
}
