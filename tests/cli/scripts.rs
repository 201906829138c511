//! `sh` bodies.

use crate::project::Project;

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
fn an_action_that_takes_every_job_slot_runs_alone() {
    let project = Project::new(
        r#"test "a" {
            each "*.in"
            jobs 2
            sandbox #false
            sh "mkdir busy; sleep 0.1; rmdir busy"
        }"#,
    );
    project
        .write("1.in", "")
        .write("2.in", "")
        .write("3.in", "");
    project.graph("test -j3").exits(0).says("3 passed");
}
