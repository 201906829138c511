//! Consoles as nodes of the graph: keys, outputs, tasks and preparation.

use super::images::printing;
use super::{program, session_with};
use crate::project::{GRAPH, Project, Ran};

#[test]
fn a_guest_boots_again_only_when_its_image_changes() {
    let body = r#"qemu arch="riscv64" kernel="k"; fail-on "panic"; script { expect "up"; }"#;
    let project = session_with(body, &[("k", &printing("riscv64", "up\n"))])
        .passes()
        .project;
    assert_eq!(project.build("t"), 0);
    project.write("k", printing("riscv64", "up\npanic\n"));
    project.graph("test t").exits(1).says("matched: panic");
}

#[test]
fn each_file_has_its_own_verdict_and_log() {
    let project = Project::new(
        r#"test "t" { each "cases/*"; pty "cat" "{{file}}"; script { expect "ok"; }; }"#,
    );
    project
        .write("cases/a", "a ok\n")
        .write("cases/b", "b ok\n");
    assert_eq!(project.build("t"), 2);
    project.write("cases/b", "b ok again\n");
    assert_eq!(project.build("t"), 1);
    assert_eq!(project.read("graph-out/t/cases/a/console.log"), "a ok\n");
    assert_eq!(
        project.read("graph-out/t/cases/b/console.log"),
        "b ok again\n"
    );
}

#[test]
fn secrets_stay_out_of_what_a_session_leaves() {
    let project = Project::new(
        r#"test "t" {
            secret-env "TOKEN"
            pty "sh" "-c" "echo token=$TOKEN"
            script { expect regex="token=(?<token>.+)"; }
        }"#,
    );
    Ran::from(
        project
            .command("test t")
            .env("TOKEN", "hunter2000")
            .output()
            .unwrap(),
    )
    .exits(0);
    assert_eq!(project.read("graph-out/t/console.log"), "token=***\n");
    assert!(
        project
            .read("graph-out/t/results.json")
            .contains(r#""***""#)
    );
}

#[test]
fn nothing_outlives_the_script() {
    let guest = "set -m; trap '' HUP; sleep 600 & echo pid=$!; wait";
    let run = program(guest, r#"script { expect regex="pid=(?<pid>.+)"; }"#).passes();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", run.recorded("main", "pid")[0]));
    assert!(stat.is_err() || stat.unwrap().contains(") Z "));
}

/// The person is played by a second `graph`, whose script types at the first.
#[test]
fn a_task_hands_over_the_console_and_restores_the_terminal() {
    let task = Project::new(
        r#"task "talk" { pty "sh" "-c" "trap 'echo caught' INT; echo hello; while :; do read line && echo got $line; done"; }"#,
    );
    let person = format!(
        "export GRAPH_CACHE_DIR={}; cd {}; before=$(stty -g); {GRAPH} run talk; echo left with $?; [ $before = $(stty -g) ]",
        task.cache().display(),
        task.root.display()
    );
    let script = r#"sandbox #false
        script {
            expect "Ctrl-] leaves"; expect "hello"
            send "one"; expect "got one"
            send key="ctrl-c"; expect "caught"
            send key="ctrl-]"; expect "left with 0"
            expect-exit 0
        }"#;
    program(&person, script).passes();
}

#[test]
fn the_preparation_template_fetches_configures_builds_and_boots() {
    // `x` unpacks it.
    let kernel = std::path::absolute("target/linux/vmlinuz").unwrap();
    let kernel = kernel.to_str().unwrap();
    let project = Project::empty();
    let sum = Ran::from(project.program("sha256sum").arg(kernel).output().unwrap())
        .exits(0)
        .stdout;
    let call = format!(
        r#"guest name="linux" url="file://{kernel}" sha256="{}" hostname="demo""#,
        &sum[..64]
    );
    project.write(
        "graph.kdl",
        [include_str!("../../../guests/prepare.kdl"), &call].concat(),
    );
    project.write(
        "guests/linux/init",
        include_str!("../../../guests/linux/init"),
    );
    assert_eq!(project.build("linux"), 4);
    assert!(
        project
            .read("graph-out/linux/console.log")
            .ends_with("demo# ")
    );
}
