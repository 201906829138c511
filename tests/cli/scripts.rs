//! `sh` bodies.

use crate::project::Project;
use crate::waiting::SLOT_STATE;

#[test]
fn a_pipe_in_a_comment_does_not_change_what_a_script_means() {
    let script = r#"exec >{{out}}/said; echo {a,b} 'x\ty' $'z'; echo -e x; v=$(false; echo on) || echo "$v""#;
    let project = Project::new(&format!(
        "build a {{ sh ##\"{script} \"##; }}\nbuild b {{ sh ##\"{script} # |\"##; }}"
    ));
    project.build("");
    let said = project.read("graph-out/a/said");
    assert!(said.contains("x\ty"));
    assert_eq!(said, project.read("graph-out/b/said"));
}

#[test]
fn a_pipeline_that_fails_through_sigpipe_says_so() {
    let project = Project::new(
        r#"
        build "cut" { sh "yes '' | head -1"; }
        task "task" { sh "yes '' | head -1"; }
        build "cured" { sh "{ yes '' || true; } | head -1"; }
        "#,
    );
    for target in ["cut", "task"] {
        project
            .graph(target)
            .exits(1)
            .says("SIGPIPE")
            .says("|| true");
    }
    project.build("cured");
}

#[test]
fn a_task_finds_a_tool_that_is_named_by_its_path() {
    let project = Project::new(r#"task "a" { tools "bin/greet"; sh "greet"; run "greet"; }"#);
    project.write_program("bin/greet", "#!/bin/sh\necho hello");
    project.graph("a").exits(0).says("hello\nhello");
}

#[test]
fn an_action_takes_as_many_job_slots_as_it_counts_for() {
    for (limit, state) in [(1, "taken\n"), (2, "taken\n"), (3, "free\n")] {
        let project = Project::new(&format!(
            r#"build "a" {{ jobs 2; sh "({SLOT_STATE}) > {{{{out}}}}/state"; }}"#
        ));
        project.graph(&format!("build -j{limit}")).exits(0);
        assert_eq!(project.read("graph-out/a/state"), state, "-j{limit}");
    }
}

#[test]
fn actions_that_each_need_most_job_slots_take_turns() {
    let project = Project::new(r#"test "a" { each "*.in"; jobs 2; run "true"; }"#);
    project
        .write("1.in", "")
        .write("2.in", "")
        .write("3.in", "");
    project.graph("test -j3").exits(0).says("3 passed");
}
