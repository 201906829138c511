//! Several commands at once in one checkout.

use crate::project::{GRAPH, Project};
use crate::waiting::{GATE, Job, appears, open_gate, reaches_gate};
use rustix::process::{Signal, kill_process};
use std::thread;

const IMAGE: &str = r#"let mode "debug"; build "image" { run "echo" "{{mode}}" stdout="image"; }"#;
const HELD: &str = "touch held; until [ -e go ]; do sleep 0.01; done";

fn start(project: &Project, arguments: &str) -> Job {
    Job::start(project.command(arguments))
}

#[test]
fn only_builds_of_one_target_wait_for_each_other_and_then_they_share_its_result() {
    let project = Project::new(&format!(
        r#"{IMAGE}
        build "slow" {{ sh "{GATE}; cp {{{{:image/image}}}} {{{{out}}}}"; }}
        build "quick" {{ run "cat" "{{{{:image/image}}}}" stdout="copy"; }}"#
    ));
    let first = start(&project, "build slow --json");
    reaches_gate(&project, "slow");
    assert_eq!(
        start(&project, "build quick --json")
            .end()
            .exits(0)
            .executed(),
        1
    );
    let second = start(&project, "build slow --json");
    second.says("waiting for another graph");
    open_gate(&project, "slow");
    assert_eq!(first.end().exits(0).executed(), 2);
    assert_eq!(second.end().exits(0).executed(), 0);
    assert_eq!(project.build(""), 0);
}

#[test]
fn a_task_and_a_program_keep_the_outputs_that_were_built_for_them() {
    for user in [
        format!(r#"task "flash" {{ sh "{HELD}; cat {{{{:image/image}}}}"; }}"#),
        r#"build "flash" { deps ":image"; inputs "flash"; run "cp" "flash" "{{out}}"; }"#
            .to_owned(),
    ] {
        let project = Project::new(&format!("{IMAGE}\n{user}"));
        project.write_program(
            "flash",
            &format!("#!/bin/sh\n{HELD}; cat graph-out/image/image"),
        );
        let flash = start(&project, "run flash mode=release");
        appears(&project, "held");
        start(&project, "build image mode=release").end().exits(0);
        let other = start(&project, "build image");
        other.says("waiting for another graph");
        project.write("go", "");
        assert_eq!(flash.end().exits(0).stdout, "release\n");
        other.end().exits(0);
        assert_eq!(project.read("graph-out/image/image"), "debug\n");
    }
}

#[test]
fn clean_waits_for_a_build_and_a_killed_build_holds_up_nobody() {
    let project = Project::new(&format!(r#"build "slow" {{ sh "{GATE}"; }}"#));
    let build = start(&project, "build");
    reaches_gate(&project, "slow");
    let clean = start(&project, "clean");
    clean.says("waiting for another graph");
    drop(build);
    clean.end().exits(0);
    assert!(!project.path("graph-out").exists());
}

#[test]
fn builds_with_different_variables_never_mix_their_outputs_or_wait_for_ever() {
    let project = Project::new(&format!(
        r#"{IMAGE}
        build "side-{{{{n}}}}" {{ matrix {{ n 1 2; }}; run "cat" "{{{{:image/image}}}}" stdout="copy"; }}
        build "each" {{ each "{{{{:side-1/copy}}}}"; run "cat" "{{{{file}}}}" "{{{{:image/image}}}}" stdout="two"; }}
        build "both" {{ run "cat" "{{{{:each/**/two}}}}" "{{{{:side-2/copy}}}}" "{{{{:image/image}}}}" stdout="all"; }}
        task "show" {{ run "cat" "{{{{:both/all}}}}" "{{{{:image/image}}}}"; }}"#
    ));
    thread::scope(|scope| {
        for (name, jobs) in [("a", 1), ("b", 1), ("c", 4)] {
            let project = &project;
            scope.spawn(move || {
                for round in [1, 2, 3, 1, 2, 3, 4, 4] {
                    let ran =
                        start(project, &format!("run -j{jobs} show mode={name}{round}")).end();
                    assert_eq!(ran.exits(0).stdout, format!("{name}{round}\n").repeat(5));
                }
            });
        }
    });
    project.build("both");
    assert_eq!(project.read("graph-out/both/all"), "debug\n".repeat(4));
}

#[test]
fn a_task_without_outputs_runs_beside_itself() {
    let project = Project::new(
        r#"task "meet" { sh "touch $1; until [ -e a -a -e b ]; do sleep 0.01; done"; }"#,
    );
    for job in ["a", "b"].map(|name| start(&project, &format!("run meet -- {name}"))) {
        job.end().exits(0);
    }
}

#[test]
fn a_task_ends_without_a_second_look_at_what_it_has_used() {
    let project = Project::new(&format!(
        r#"{IMAGE}
        task "once" {{ deps ":image"; sh "echo ran; {GRAPH} build image mode=other"; }}"#
    ));
    assert_eq!(project.graph("run once").exits(0).stdout, "ran\n");
    assert_eq!(project.read("graph-out/image/image"), "other\n");
}

#[test]
fn a_shell_that_waits_for_its_target_holds_up_no_build() {
    let project = Project::new(&format!(
        r#"{IMAGE}
        build "slow" {{ deps ":image"; sh "{GATE}"; }}"#
    ));
    let build = start(&project, "build slow");
    reaches_gate(&project, "slow");
    let shell = start(&project, "shell slow -- cat graph-out/image/image");
    shell.says("waiting for another graph");
    kill_process(shell.pid(), Signal::STOP).unwrap();
    open_gate(&project, "slow");
    build.end().exits(0);
    start(&project, "build image mode=other").end().exits(0);
    kill_process(shell.pid(), Signal::CONT).unwrap();
    assert_eq!(shell.end().exits(0).stdout, "debug\n");
}
