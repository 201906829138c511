//! Time that is not an action's fault does not count against it.

use crate::project::{Project, Ran};
use crate::waiting::{GATE, Job, appears, eventually, open_gate, reaches_gate};
use rustix::process::{Signal, WaitOptions, kill_process_group, waitpid};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

const TIMEOUT: Duration = Duration::from_secs(5);

#[test]
fn ctrl_z_stops_the_actions_and_their_clocks() {
    let ticking =
        format!("setsid sh -c 'while sleep 0.01; do echo >> {{{{out}}}}/ticks; done' & {GATE}");
    let project = Project::new(&format!(
        r#"
        test "traced" {{ timeout "{TIMEOUT:?}"; sh "{ticking}"; }}
        test "plain" {{ timeout "{TIMEOUT:?}"; sandbox #false; sh "{ticking}"; }}
        test "console" {{
            timeout "{TIMEOUT:?}"; pty "sh" "-c" "{ticking}; echo up"
            script {{ expect "up" timeout="{TIMEOUT:?}"; }}
        }}"#
    ));
    let names = ["traced", "plain", "console"];
    let ticks = || names.map(|it| fs::read(project.path(format!("graph-out/{it}/ticks"))).ok());
    let graph = Job::start(project.command("test -j3"));
    names.iter().for_each(|name| reaches_gate(&project, name));
    eventually("all tick", || ticks().iter().all(Option::is_some));
    for length in [TIMEOUT, Duration::from_millis(100)] {
        kill_process_group(graph.pid(), Signal::TSTP).unwrap();
        let (_, status) = waitpid(Some(graph.pid()), WaitOptions::UNTRACED)
            .unwrap()
            .unwrap();
        assert!(status.stopped());
        let before = ticks();
        thread::sleep(length);
        assert_eq!(ticks(), before);
        kill_process_group(graph.pid(), Signal::CONT).unwrap();
        eventually("all go on", || {
            ticks().iter().zip(&before).all(|(now, then)| now != then)
        });
    }
    names.iter().for_each(|name| open_gate(&project, name));
    graph.end().exits(0);
}

#[test]
fn an_action_does_not_wait_for_the_reader_of_the_output() {
    let project = Project::new(r#"test "chatty" { sh "seq 200000; touch {{out}}/done"; }"#);
    let mut command = project.command("test -v");
    let graph = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    appears(&project, "graph-out/chatty/done");
    let ran = Ran::from(graph.wait_with_output().unwrap()).exits(0);
    let lines = ran
        .stderr
        .lines()
        .filter_map(|it| it.strip_prefix("//:chatty | "));
    assert!(lines.eq((1..=200_000).map(|it| it.to_string())));
}
