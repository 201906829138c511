//! What happens while an action runs: edits, signals and stray children.

use crate::project::{GRAPH, Project, Ran};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

/// A build whose action has stopped at its `PAUSE`, and said this.
struct Paused {
    graph: Child,
    line: TcpStream,
    said: String,
}

/// In the script, `PAUSE` calls the test and waits for its answer.
fn pausing(script: &str) -> (Project, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let pause = format!(
        "bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}; echo $0 >&3; read <&3'",
        listener.local_addr().unwrap().port()
    );
    let project = Project::new(&format!(
        "build \"a\" {{ inputs \"in\"; network; sh {:?}; }}",
        script.replace("PAUSE", &pause)
    ));
    project.write("in", "old");
    (project, listener)
}

fn pause(project: &Project, listener: &TcpListener) -> Paused {
    pause_command(project.command("build --json"), listener)
}

fn pause_command(mut command: Command, listener: &TcpListener) -> Paused {
    let graph = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (line, mut said) = (listener.accept().unwrap().0, String::new());
    BufReader::new(&line).read_line(&mut said).unwrap();
    Paused { graph, line, said }
}

impl Paused {
    fn resume(mut self) -> Ran {
        self.line.write_all(b"\n").unwrap();
        self.graph.wait_with_output().unwrap().into()
    }

    fn announced(&self) -> Pid {
        Pid::from_raw(self.said.trim().parse().unwrap()).unwrap()
    }
}

#[test]
fn an_input_edited_while_its_action_runs_is_stored_under_neither_content() {
    for (during, after) in [("new", "new"), ("new", "old"), ("old", "old")] {
        let (project, listener) = pausing("PAUSE; cp in {{out}}/out");
        let paused = pause(&project, &listener);
        project.write("in", "passing").write("in", during);
        paused.resume().exits(0).says("`in` changed while it ran");
        project.write("in", after);
        assert_eq!(pause(&project, &listener).resume().exits(0).executed(), 1);
        assert_eq!(project.read("graph-out/a/out"), after);
    }
}

#[test]
fn a_signal_ends_every_child_and_caches_nothing() {
    for signal in [Signal::INT, Signal::TERM] {
        let (project, listener) = pausing("touch {{out}}/half; setsid sleep 600 & PAUSE $!");
        project.write(
            "graph.kdl",
            project
                .read("graph.kdl")
                .replace("network", "network; tools \"setsid\""),
        );
        let paused = pause(&project, &listener);
        let daemon = paused.announced();
        kill_process(Pid::from_child(&paused.graph), signal).unwrap();
        let ran = Ran::from(paused.graph.wait_with_output().unwrap()).exits(128 + signal.as_raw());
        assert_eq!(ran.status("//:a"), "cancelled");
        assert!(test_kill_process(daemon).is_err() && !project.path("graph-out/a/half").exists());
        assert_eq!(pause(&project, &listener).resume().exits(0).executed(), 1);
    }
}

#[test]
fn under_nohup_a_hang_up_ends_nothing() {
    let (project, listener) = pausing("PAUSE");
    let mut nohup = project.program("nohup");
    nohup.args([GRAPH, "build"]);
    let paused = pause_command(nohup, &listener);
    kill_process(Pid::from_child(&paused.graph), Signal::HUP).unwrap();
    paused.resume().exits(0);
}

#[test]
fn a_background_child_that_holds_the_pipe_is_ended_and_not_waited_for() {
    let (project, listener) = pausing("sleep 600 & PAUSE $!");
    let paused = pause(&project, &listener);
    let child = paused.announced();
    paused.resume().exits(0);
    assert!(test_kill_process(child).is_err());
}

#[test]
fn after_kill_9_no_orphan_writes_into_the_next_build() {
    let (project, listener) = pausing("PAUSE; echo once >> {{out}}/out");
    let mut first = pause(&project, &listener);
    first.graph.kill().unwrap();
    first.graph.wait().unwrap();
    let second = pause(&project, &listener);
    // The line closes only when the first action is dead.
    assert_eq!(BufReader::new(&first.line).lines().count(), 0);
    second.resume().exits(0);
    assert_eq!(project.read("graph-out/a/out"), "once\n");
}

#[test]
fn a_manifest_edited_while_its_target_waits_is_not_kept_under_its_old_meaning() {
    let (project, listener) = pausing("PAUSE");
    let app = r#"crates #false; build "app" { deps ":a"; cargo "build"; }"#;
    let manifest = "[package]\nname = 'app'\nedition = '2024'\n";
    project
        .write("graph.kdl", format!("{}\n{app}", project.read("graph.kdl")))
        .write("Cargo.toml", manifest)
        .write(
            "src/main.rs",
            "fn main() { assert!(cfg!(debug_assertions)) }",
        );
    project.shell("cargo generate-lockfile --offline");
    let paused = pause(&project, &listener);
    let edited = format!("{manifest}[profile.dev]\ndebug-assertions = false");
    project.write("Cargo.toml", edited);
    paused.resume().exits(0).says("`Cargo.toml` changed");
    project.write("Cargo.toml", manifest).build("app");
    project.shell("graph-out/app/app");
}

#[test]
fn what_is_found_while_an_input_is_away_is_kept_by_no_action_and_no_call() {
    for probe in ["echo src/*", "test -e src/b && echo yes || echo no"] {
        let (project, listener) = pausing("PAUSE; sh configure > {{out}}/result");
        let kdl = project.read("graph.kdl");
        project
            .write("graph.kdl", kdl.replace(r#""in""#, r#""src" "configure""#))
            .write("configure", probe)
            .write("src/a", "")
            .write("src/b", "");
        let paused = pause(&project, &listener);
        project.shell("rm src/b");
        paused.resume().exits(0).says("changed while it ran");
        let away = project.read("graph-out/a/result");
        project.write("src/b", "");
        pause(&project, &listener).resume().exits(0);
        assert_ne!(project.read("graph-out/a/result"), away, "{probe}");
    }
}
