//! Choosing among boards.

use super::lab;
use crate::project::Project;
use std::fs;

const ARM: &str = r#"
    resource "a" { pools "arm" "shared"; attrs firmware="2.10" serial="tty 0"; paths "yard"; }
    resource "b" { pools "arm"; attrs firmware="2.9"; paths "yard"; }
    resource "c" { pools "arm"; attrs firmware="2.9.0"; paths "yard"; }
"#;

/// `//:t`, which writes the name of its board to the output `board`.
fn with_need(need: &str) -> Project {
    let body = r#"outputs "board"; sh "printf %s {{dut.name}} > {{out}}/board""#;
    lab(
        ARM,
        &format!("test t {{ needs \"arm\" as=\"dut\" {need}; {body}; }}"),
    )
}

fn folders(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(project.path("graph-out/t")).unwrap().flatten();
    let mut names: Vec<_> = entries
        .flat_map(|it| it.file_name().into_string())
        .collect();
    names.sort();
    names
}

#[test]
fn work_goes_round_the_boards() {
    let project = with_need("");
    let mut used = [(); 3].map(|()| {
        project.graph("test").exits(0);
        project.read("graph-out/t/board")
    });
    used.sort();
    assert_eq!(used, ["a", "b", "c"]);
}

#[test]
fn a_target_waits_for_whichever_board_frees_first() {
    let project = with_need("");
    let [_a, b, _c] = ["a", "b", "c"].map(|name| project.flock(name));
    let build = project.start("test").until("is held by");
    drop(b);
    build.exits(0);
    assert_eq!(project.read("graph-out/t/board"), "b");
}

#[test]
fn the_only_board_of_a_waiting_job_goes_to_that_job() {
    let project = lab(ARM, "");
    let [a, b, _c] = ["a", "b", "c"].map(|name| project.flock(name));
    let any = project.ask_for("arm").until("waiting");
    let picky = project.ask_for("shared").until("waiting");
    drop(a);
    let _picky = picky.until("holding a");
    drop(b);
    any.until("holding b");
}

#[test]
fn the_only_board_of_a_later_target_is_tried_last() {
    let targets = r#"
        build any { needs arm; sh "printf %s {{arm.name}} > {{out}}/board"; }
        test picky { needs a; deps ":any"; sh "true"; }
    "#;
    let project = lab(ARM, targets);
    project.graph("resources hold b c -- true").exits(0);
    project.graph("test").exits(0);
    assert_ne!(project.read("graph-out/any/board"), "a");
}

#[test]
fn a_board_needs_the_attributes_that_the_target_uses() {
    let project = lab(
        ARM,
        r#"test t { needs arm as=dut; sh "test {{dut.serial}} = 'tty 0'"; }"#,
    );
    (0..3).for_each(|_| _ = project.graph("test").exits(0));
}

#[test]
fn a_hopeless_request_fails_at_once_and_says_why() {
    let project = with_need(r#"{ where "firmware" min="3"; }"#);
    let why = r#"a: removed by `where "firmware" min="3"` (its firmware is "2.10")"#;
    project.graph("test").exits(3).says(why);
}

#[test]
fn count_runs_on_different_boards_even_one_after_the_other() {
    let project = with_need("count=2");
    let [_a, b] = ["a", "b"].map(|name| project.flock(name));
    let build = project.start("test").until("is held by");
    drop(b);
    build.exits(0);
    assert_eq!(folders(&project), ["b", "c"]);
    assert_eq!(project.read("graph-out/t/c/board"), "c");
}

#[test]
fn one_per_runs_once_for_each_version() {
    let project = with_need(r#"{ one-per "firmware"; }"#);
    project.graph("test").exits(0);
    assert_eq!(folders(&project), ["2.10", "2.9"]);
    assert_eq!(project.read("graph-out/t/2.10/board"), "a");
}

#[test]
fn no_value_goes_untested_because_its_board_is_out_of_use() {
    let one_per = with_need(r#"{ one-per "firmware"; }"#);
    one_per.graph("resources disable b").exits(0);
    one_per.graph("test").exits(0);
    one_per.graph("resources disable c").exits(0);
    (one_per.graph("test").exits(3))
        .says(r#"a board for "2.9", and `arm` has none left"#)
        .says("c: disabled by");

    // The next highest must not take the place of a board that is out of use.
    for need in [
        r#"{ top 1 by="firmware"; one-per "firmware"; }"#,
        r#"count=2 { top 2 by="firmware"; }"#,
    ] {
        let project = with_need(need);
        project.graph("resources disable a").exits(0);
        project.graph("test").exits(3).says("a: disabled by");
    }
}

#[test]
fn a_retry_does_not_pass_over_the_board_that_was_set_aside() {
    let lab_kdl = r#"
        resource a { pools p; attrs fw=1; }
        resource b { pools p; attrs fw=2; reset "false"; }
    "#;
    let project = lab(lab_kdl, r#"test t { needs p { one-per fw; }; sh "true"; }"#);
    (0..2).for_each(|_| _ = project.graph("test").exits(3).says("b: set aside"));
}

#[test]
fn a_task_runs_on_each_board_in_turn() {
    let project = lab(
        ARM,
        r#"task t { needs arm count=3; run "echo" "on" "{{arm.name}}"; }"#,
    );
    project
        .graph("run t")
        .exits(0)
        .says("on a\n")
        .says("on b\n")
        .says("on c\n");
}

#[test]
fn a_failure_on_one_board_names_it_and_sets_nothing_aside() {
    let project = lab(
        ARM,
        r#"test t { needs arm count=3; sh "test {{arm.name}} != b"; }"#,
    );
    (0..4).for_each(|_| {
        _ = project
            .graph("test")
            .exits(1)
            .says("on b, it exited with 1")
    });
    let status = project.graph("resources --json").json();
    let [a, b] = [0, 1].map(|index| &status["resources"][index]);
    assert_eq!(b["set_aside"], false);
    assert!(b["score"]["success"].as_f64() < a["score"]["success"].as_f64());
}

#[test]
fn a_board_that_keeps_failing_to_reset_is_set_aside() {
    let lab_kdl = r#"
        resource "broken" { pools "arm"; reset "sh" "-c" "echo no power; echo >> yard/tries; false"; }
        resource "good" { pools "arm"; }
    "#;
    let project = lab(
        lab_kdl,
        r#"test t { needs arm; sh "test {{arm.name}} = good"; }"#,
    );
    let good = project.flock("good");
    let build = project
        .start("test")
        .until("broken is set aside")
        .until("no power");
    drop(good);
    build.exits(0);
    project.graph("test").exits(0);
    project
        .graph("resources hold broken -- true")
        .exits(3)
        .says("graph resources enable broken");
    project
        .graph("resources hold --as-is broken -- true")
        .exits(0);
    assert_eq!(project.read("yard/tries").len(), 3);
    project.graph("resources enable broken").exits(0);
    project
        .graph("resources hold broken -- true")
        .exits(3)
        .says("no power");
}

#[test]
fn a_reset_that_hangs_or_fails_once_is_tried_again() {
    let lab_kdl = r#"
        resource "hangs" { reset "sleep" "600" timeout="20ms"; }
        resource "moody" { reset "sh" "-c" "! mkdir yard/once"; release "false"; }
    "#;
    let project = lab(lab_kdl, "");
    project
        .graph("resources hold hangs -- true")
        .exits(3)
        .says("took over 20ms");
    project
        .graph("resources hold moody -- true")
        .exits(0)
        .says("the `release` of moody exited with 1");
}

#[test]
fn only_the_holder_may_use_a_board_s_paths() {
    let targets = r#"
        test holder { needs a; sh "echo > yard/file"; }
        test stranger { sh "echo > yard/file"; }
        test greedy { needs a; sh "cat graph.kdl"; }
    "#;
    let project = lab(ARM, targets);
    project.graph("test holder").exits(0);
    project.graph("test stranger").exits(1);
    project.graph("test greedy").exits(1);
}
