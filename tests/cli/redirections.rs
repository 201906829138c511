//! `stdin=`, `stdout=` and `>`, which `graph` may open in a process's place.

use crate::project::Project;

#[test]
fn stdin_comes_from_the_private_copy() {
    let project = Project::new(
        r#"
        build "edited" { inputs "in"; writable-inputs; sh "printf new > in"; run "cat" stdin="in" stdout="text"; }
        build "placed" { inputs "in" at="sub/it's"; run "cat" stdin="sub/it's" stdout="text"; }
        "#,
    );
    project.write("in", "old").build("");
    assert_eq!(project.read("graph-out/edited/text"), "new");
    assert_eq!(project.read("graph-out/placed/text"), "old");
}

#[test]
fn stdin_reaches_no_undeclared_file_through_an_earlier_steps_link() {
    let project = Project::new(
        r#"
        build "own" { sh "echo own > {{out}}/first"; run "cat" stdin="{{out}}/first" stdout="text"; }
        build "linked" { sh "ln -s ../../undeclared {{out}}/first"; run "cat" stdin="{{out}}/first" stdout="text"; }
        "#,
    );
    let ran = project.write("undeclared", "").graph("build -k --json");
    assert_eq!(ran.exits(1).status("//:linked"), "failed");
    assert_eq!(project.read("graph-out/own/text"), "own\n");
}

#[test]
fn a_script_writes_through_an_earlier_steps_link_as_a_shell_would() {
    let project = Project::new(
        r#"build "text" { inputs "in"; sh "ln -s real {{out}}/link"; sh "cat in > {{out}}/link"; }"#,
    );
    project.write("in", "text").build("");
    assert_eq!(project.read("graph-out/text/real"), "text");
}

#[test]
fn a_fifo_in_place_of_an_output_does_not_hang_the_build() {
    let project = Project::new(
        r#"
        build "script" { timeout "300ms"; sh "mkfifo {{out}}/pipe"; sh "cat /dev/null > {{out}}/pipe"; }
        build "program" { sh "mkfifo {{out}}/pipe"; run "cat" stdout="pipe"; }
        "#,
    );
    project
        .graph("build -k")
        .exits(1)
        .says("timed out")
        .says("cannot open `graph-out/program/pipe`");
}

#[test]
fn a_task_names_the_stdin_that_it_cannot_open() {
    let project = Project::new(r#"task "show" { run "cat" stdin="{{out}}/absent"; }"#);
    project
        .graph("run show")
        .exits(1)
        .says("cannot open `graph-out/show/absent`");
}
