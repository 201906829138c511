//! `graph resources`.

use super::{Running, lab};
use crate::project::GRAPH;
use rustix::process::Signal;

const ARM: &str = r#"
    resource "a" { pools "arm"; attrs firmware="2.10"; }
    resource "b" { pools "arm"; attrs firmware="2.8"; }
    resource "c" { pools "arm"; allow "no-such-group"; }
"#;

#[test]
fn the_status_shows_holders_and_queues() {
    let project = lab(
        ARM,
        r#"resource licence slots=2; test t { needs a; sh "true"; }"#,
    );
    let holder = project.ask_for("a").until("holding");
    let _build = project.start("test").until("is held by");
    (project.graph("resources").exits(0))
        .says("a: in use [arm]")
        .says(&format!("pid {}) for ", holder.child.id()))
        .says("1. //:t (")
        .says("licence: free, 2 slots");
}

#[test]
fn hold_passes_on_input_folder_and_status_and_needs_no_workspace() {
    let project = lab(ARM, "");
    for folder in [
        project.path("yard"),
        project.outside.path().canonicalize().unwrap(),
    ] {
        let mut hold = project
            .command("resources hold b -- sh -c 'cat; echo $GRAPH_RESOURCE $GRAPH_ATTR_FIRMWARE $(pwd -P); exit 5'");
        hold.current_dir(&folder);
        assert!(
            Running::new(hold)
                .exits(5)
                .contains(&format!("b 2.8 {}\n", folder.display()))
        );
    }
    project
        .graph("resources hold b -- no-such-program")
        .exits(2)
        .says("cannot start");
    project
        .graph("resources hold armm -- true")
        .exits(2)
        .says("did you mean `arm`?");
    project
        .graph("resources hold c -- true")
        .exits(3)
        .says("`allow` admits no-such-group");
}

#[test]
fn a_held_command_reads_the_terminal_and_decides_what_ctrl_c_means() {
    let target = format!(
        r#"test t {{
            sandbox #false
            pass-env "RUNNER_LOCK_DIR" "GRAPH_LAB"
            pty "{GRAPH}" "resources" "hold" "a" "--" "sh" "ask"
            script {{
                expect "name? "
                send "you"
                expect "hello you"
                send key="ctrl-c"
                expect-exit 9
            }}
        }}"#
    );
    let project = lab(ARM, &target);
    let ask = "trap 'exit 9' INT; printf 'name? '; read x < /dev/tty; echo hello $x; while :; do sleep 0.05; done";
    project.write("ask", ask).graph("test").exits(0);
}

#[test]
fn a_hold_for_a_time_ends_by_itself_even_if_graph_is_suspended() {
    let project = lab(ARM, "");
    project.graph("resources hold a --for 1h -- true").exits(0);
    let mut hold = project.start("resources hold a --for 300ms -- sleep 600");
    hold.after("holding a");
    hold.signal(Signal::STOP);
    project.start("resources hold a -- true").exits(0);
    hold.signal(Signal::CONT);
    assert!(hold.exits(3).contains("the hold has ended after its 300ms"));
}

#[test]
fn a_lab_file_that_is_named_must_exist() {
    let project = lab(ARM, r#"resource a; test t { needs a; sh "true"; }"#);
    std::fs::remove_file(project.path("../lab.kdl")).unwrap();
    for command in ["resources", "resources hold a -- true"] {
        (project.graph(command).exits(2)).says("lab.kdl`, which $GRAPH_LAB names");
    }
    project.graph("test").exits(3).says("$GRAPH_LAB");
    let mut unnamed = project.command("test");
    unnamed.env_remove("GRAPH_LAB");
    Running::new(unnamed).exits(0);
}

#[test]
fn disable_and_enable_reach_those_who_wait() {
    let project = lab(ARM, "");
    project
        .graph("resources disable b --reason 'new card'")
        .exits(0);
    project.graph("resources").says("new card");
    project
        .graph("resources hold b -- true")
        .exits(3)
        .says("new card");
    project.graph("resources enable b").exits(0);
    let [_a, b] = ["a", "b"].map(|name| project.flock(name));
    let [only_a, any] = ["a", "arm"].map(|name| project.ask_for(name).until("waiting"));
    project.graph("resources disable a").exits(0);
    assert!(only_a.exits(3).contains("a: disabled by"));
    drop(b);
    any.until("holding b");
    project
        .graph("resources disable c")
        .exits(2)
        .says("not open to");
}

#[test]
fn explain_shows_each_stage() {
    let target = r#"test t { needs arm as=dut { where firmware min="2.9"; }; sh "true"; }"#;
    (lab(ARM, target).graph("resources explain t").exits(0))
        .says("1. Candidates: a, b\n  c: `allow` admits")
        .says("2. After the filters: a\n  b: removed by `where \"firmware\" min=\"2.9\"`")
        .says("3. Ranked:\n  a: band 9, score 0.98");
}

#[test]
fn the_lab_file_wins_and_its_mistakes_have_a_place() {
    let workspace =
        r#"resource a { attrs from=workspace; }; test t { needs a; sh "test {{a.from}} = host"; }"#;
    let project = lab(
        "\u{feff}resource a {\r\n  attrs from=host\r\n}\r\n",
        workspace,
    );
    project.graph("test").exits(0);
    project.write("../lab.kdl", "resource a slot=2");
    project
        .graph("resources")
        .exits(2)
        .says("lab.kdl:1")
        .says("did you mean `slots`?");
    project.graph("test").exits(3).says("lab.kdl` is wrong");
}
