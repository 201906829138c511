//! Time that is not an action's fault does not count against it.

use crate::project::{Project, Ran};
use crate::waiting::{GATE, Job, appears, eventually, with_enough_time};
use rustix::process::{Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

#[test]
fn ctrl_z_stops_the_actions_and_their_clocks() {
    with_enough_time(|seconds| outlasts_a_pause(Duration::from_secs(seconds)));
}

/// Whether actions with this timeout pass, though they are paused for just as long.
fn outlasts_a_pause(timeout: Duration) -> bool {
    let ticking =
        format!("setsid sh -c 'while sleep 0.01; do echo >> {{{{out}}}}/ticks; done' & {GATE}");
    let project = Project::new(&format!(
        r#"
        test "traced" {{ timeout "{timeout:?}"; sh "{ticking}"; }}
        test "plain" {{ timeout "{timeout:?}"; sandbox #false; sh "{ticking}"; }}
        test "console" {{
            timeout "{timeout:?}"; pty "sh" "-c" "{ticking}; echo up"
            script {{ expect "up" timeout="{timeout:?}"; }}
        }}"#
    ));
    let outs = ["traced", "plain", "console"].map(|it| project.path(format!("graph-out/{it}")));
    let ticks = || outs.each_ref().map(|out| fs::read(out.join("ticks")).ok());
    let graph = Job::start(project.command("test -j3"));
    let reports = |what| waitid(WaitId::Pid(graph.pid()), what | WaitIdOptions::NOWAIT).unwrap();
    let has_ended = || reports(WaitIdOptions::EXITED | WaitIdOptions::NOHANG).is_some();
    let all_tick_after = |before: [Option<Vec<u8>>; 3]| {
        eventually("all tick", || {
            has_ended() || ticks().iter().zip(&before).all(|(now, then)| now != then)
        });
    };
    all_tick_after([None, None, None]);
    for length in [timeout, Duration::from_millis(100)] {
        kill_process_group(graph.pid(), Signal::TSTP).unwrap();
        reports(WaitIdOptions::EXITED | WaitIdOptions::STOPPED);
        let before = ticks();
        thread::sleep(length);
        assert_eq!(ticks(), before);
        kill_process_group(graph.pid(), Signal::CONT).unwrap();
        all_tick_after(before);
    }
    outs.iter()
        .for_each(|out| _ = fs::write(out.join("gate"), ""));
    let ran = graph.end();
    let has_timed_out = ran.stderr.contains("timed out");
    ran.exits(has_timed_out.into());
    !has_timed_out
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
