//! One small C project, through every layer.

use crate::project::Project;

fn c_project() -> Project {
    let project = Project::new(
        r#"
        default "//:app"
        let cflags "-O2" "-Wall"
        build "objects" {
            each "src/*.c"
            inputs "include/**/*.h"
            outputs "{{stem}}.o"
            depfile "{{stem}}.d"
            run "cc" "{{cflags}}" "-Iinclude" "-MD" "-c" "{{file}}" "-o" "{{out}}/{{stem}}.o"
        }
        build "app" {
            run "cc" "{{:objects/*.o}}" "-o" "{{out}}/app"
        }
        test "version" {
            sh "{{:app/app}} | grep '^app 1'"
        }
        task "install" {
            sh "install -D {{:app/app}} \"$1\""
        }
        "#,
    );
    project
        .write("include/version.h", "#define VERSION 1\n")
        .write("include/unused.h", "")
        .write("src/version.c", "#include \"version.h\"\nint version(void) { return VERSION; }\n")
        .write("src/main.c", "#include <stdio.h>\nint version(void);\nint main() { printf(\"app %d\\n\", version()); }\n");
    project
}

#[test]
fn only_what_an_edit_reaches_runs_again() {
    let project = c_project();
    assert_eq!(project.build(""), 3);
    assert_eq!(project.build(""), 0);
    project
        .write("include/unused.h", "// edited")
        .write("include/new.h", "");
    assert_eq!(project.build(""), 0);
    project.write("include/version.h", "#define VERSION 1 // same object\n");
    assert_eq!(project.build(""), 1);
    project.write("include/version.h", "#define VERSION 2\n");
    project
        .graph("why objects")
        .exits(0)
        .says("include/version.h changed");
    assert_eq!(project.build(""), 2);
    assert_eq!(project.graph("run app").exits(0).stdout, "app 2\n");
    project
        .graph("why app cflags=-O0")
        .exits(0)
        .says("the variable `cflags` changed");
}

#[test]
fn a_pass_is_cached_and_a_failure_is_not() {
    let project = c_project();
    project.graph("test").exits(0).says("1 passed, 0 failed");
    assert_eq!(
        project.graph("test --json").exits(0).status("//:version"),
        "cached"
    );
    project.write("include/version.h", "#define VERSION 2\n");
    project.graph("test").exits(1).says("0 passed, 1 failed");
    assert_eq!(project.graph("test --json").exits(1).executed(), 1);
}

#[test]
fn the_cache_brings_back_what_clean_removed() {
    let project = c_project();
    project.build("");
    project.graph("clean").exits(0);
    assert!(!project.path("graph-out").exists());
    assert_eq!(project.build(""), 0);
    assert!(project.cache().exists() && !project.path("graph-out/objects/main.o").exists());
    project.graph("run install -- bin/app").exits(0);
    assert_eq!(
        project.program("./bin/app").output().unwrap().stdout,
        b"app 1\n"
    );
}

#[test]
fn an_undeclared_file_or_tool_fails_with_the_line_to_add() {
    let project = Project::new(
        r#"
        build "read" { run "tools/show.sh" stdout="shown"; }
        build "start" { sh "cargo-clippy --version"; }
        "#,
    );
    project
        .write_program("tools/show.sh", "#!/bin/sh\ncat 'my notes.txt'\n")
        .write("my notes.txt", "hello");
    project
        .graph("build read")
        .exits(1)
        .says(r#"add `inputs "my notes.txt"`"#);
    project
        .graph("build start")
        .exits(1)
        .says(r#"add `tools "cargo-clippy"`"#);
    project.write(
        "graph.kdl",
        project
            .read("graph.kdl")
            .replace("run ", "inputs \"my notes.txt\"; run "),
    );
    project.build("read");
    assert_eq!(project.read("graph-out/read/shown"), "hello");
}
