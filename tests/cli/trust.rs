//! Results that must be the same from the cache as from a clean build, in less obvious ways.

use crate::project::{GRAPH, Project, Ran};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

#[test]
fn an_empty_folder_in_an_input_folder_counts() {
    let project = Project::new(
        r#"
        build "here" { inputs "fs"; sh "find fs | sort > {{out}}/list; echo {{inputs}} > {{out}}/inputs"; }
        build "copy" { inputs "fs"; writable-inputs; sh "find fs | sort > {{out}}/list"; }
        "#,
    );
    project.write("fs/init", "").build("");
    fs::create_dir(project.path("fs/proc")).unwrap();
    assert_eq!([project.build(""), project.build("")], [2, 0]);
    for list in ["graph-out/here/list", "graph-out/copy/list"] {
        assert_eq!(project.read(list), "fs\nfs/init\nfs/proc\n");
    }
    assert_eq!(project.read("graph-out/here/inputs"), "fs/init\n");
}

#[test]
fn a_depfile_hides_no_new_source_and_no_namesake_of_a_system_header() {
    let project = Project::new(
        r#"build "all" {
            inputs "src/*"
            tools "cc"
            depfile "all.d"
            sh "cc -Isrc -MM src/*.c > {{out}}/all.d; cc -Isrc -E -P src/*.c > {{out}}/all.i"
        }"#,
    );
    project.write("src/a.c", "#include <time.h>\n").build("");
    project.write("src/unused.h", "").build("");
    assert_eq!(project.write("src/unused.h", "edited").build(""), 0);
    for file in ["b.c", "time.h"] {
        let text = format!("from {file}");
        assert_eq!(project.write(format!("src/{file}"), &text).build(""), 1);
        assert!(project.read("graph-out/all/all.i").contains(&text));
    }
}

#[test]
fn a_new_file_of_an_each_leaves_the_others_cached() {
    let project = Project::new(
        r#"build "all" {
            each "src/*.c"
            inputs "src/*"
            depfile "{{stem}}.d"
            run "cc" "-MM" "{{file}}" stdout="{{stem}}.d"
        }"#,
    );
    project.write("src/a.c", "").build("");
    assert_eq!(project.write("src/b.c", "").build(""), 1);
}

#[test]
fn a_depfile_with_several_boards_refuses() {
    let kdl = r#"test "t" { needs "arm" count=2; depfile "t.d"; sh "true"; }"#;
    let ran = Project::new(kdl).graph("check");
    ran.exits(2).says("a depfile of its own");
}

#[test]
fn a_dependency_with_no_outputs_has_an_empty_folder() {
    let project = Project::new(
        r#"
        build "none" { sh "true"; }
        build "one" { sh "touch {{out}}/file"; }
        build "user" { inputs "in"; sh "cat in {{:one/file}}; ls {{:none}} > {{out}}/list"; }
        "#,
    );
    project.write("in", "1").build("user");
    project.write("graph-out/none/stray", "");
    assert_eq!(project.write("in", "2").build("user"), 1);
    assert_eq!(project.read("graph-out/user/list"), "");
    project.graph("clean").exits(0);
    assert_eq!(project.write("in", "3").build("user"), 1);
}

#[test]
fn a_program_or_a_task_finds_all_that_it_depends_on() {
    let project = Project::new(
        r##"
        build "data" { sh "echo found > {{out}}/file"; }
        build "app" { sh #"printf '#!/bin/sh\ncat %s' {{:data/file}} > {{out}}/app; chmod +x {{out}}/app"#; }
        task "start" { run "{{:app/app}}"; }
        "##,
    );
    project.build("app");
    for command in ["run app", "run start"] {
        project.graph("clean").exits(0);
        assert_eq!(project.graph(command).exits(0).stdout, "found\n");
    }
}

#[test]
fn an_output_that_names_its_checkout_is_given_only_to_one_at_that_path() {
    // The large one has the path astride two reads.
    let kdl = r#"
        build "link" { sh "ln -s $PWD/graph.kdl {{out}}/link"; }
        build "text" { sh "pwd > {{out}}/text"; }
        build "large" { sh "{ head -c 262140 /dev/zero; pwd; } > {{out}}/large"; }
        build "plain" { sh "echo plain > {{out}}/plain"; }
    "#;
    let project = Project::new(kdl);
    assert_eq!(project.build(""), 4);
    project.graph("clean").exits(0);
    assert_eq!(project.build(""), 0);

    let moved = project.path("").with_file_name("moved");
    fs::rename(project.path(""), &moved).unwrap();
    fs::create_dir(project.path("")).unwrap();
    assert_eq!(project.build("-C ../moved"), 3);
    let large = fs::read_to_string(moved.join("graph-out/large/large")).unwrap();
    assert!(large.ends_with("/moved\n"));
}

#[test]
fn a_secret_in_an_output_stays_a_secret_of_what_reads_it() {
    let project = Project::new(
        r#"
        build "login" { secret-env "TOKEN"; sh "echo $TOKEN > {{out}}/token"; }
        build "copy" { sh "cp {{:login/token}} {{out}}"; }
        build "print" { sh "cat {{:copy/token}}"; }
        "#,
    );
    for token in ["hunter2-first", "hunter2-second"] {
        let mut build = project.command("build");
        let ran = Ran::from(build.env("TOKEN", token).output().unwrap());
        assert!(!ran.exits(0).says("***").stderr.contains("hunter2"));
        assert_eq!(project.read("graph-out/copy/token").trim(), token);
    }
    let mut grep = project.program("grep");
    grep.args(["-rq", "hunter2", "graph-out/.graph/database"]);
    assert_eq!(grep.arg(project.cache()).status().unwrap().code(), Some(1));
}

#[test]
fn the_roots_path_may_hold_a_colon() {
    let mut project = Project::empty();
    project.root.push("12:00");
    let kdl = r#"build "a" { tools "cc"; sh "cc --version | cat > {{out}}/a"; }"#;
    assert_eq!(project.write("graph.kdl", kdl).build(""), 1);
}

#[test]
fn a_write_beside_the_sources_is_told_its_cure() {
    let ran = Project::new(r#"build "a" { sh "touch new"; }"#).graph("build");
    ran.exits(1).says("needs `writable-inputs`");
}

#[test]
fn unconfined_namespace_a_full_disk_is_no_fault_of_the_action() {
    for quiet in ["", " 2>/dev/null"] {
        let script = ["head -c 2000000 /dev/zero > {{out}}/a", quiet].concat();
        let project = Project::new(&format!(r#"build "a" {{ sh "{script}"; }}"#));
        let mut small_disk = project.program("bwrap");
        small_disk.args(["--dev-bind", "/", "/", "--size", "1000000", "--tmpfs"]);
        small_disk.arg(project.path("graph-out")).arg(GRAPH);
        let ran = Ran::from(small_disk.output().unwrap());
        ran.exits(3).says("the disk is full");
    }
}

#[test]
fn an_empty_depfile_narrows_nothing() {
    let project = Project::new(
        r#"build "a" { inputs "*.h"; depfile "a.d"; sh "cat *.h > {{out}}/a; touch {{out}}/a.d"; }"#,
    );
    for (file, text) in [("a.h", "1"), ("a.h", "2"), ("b.h", "3")] {
        assert_eq!(project.write(file, text).build(""), 1);
    }
    assert_eq!(project.read("graph-out/a/a"), "23");
    assert_eq!(project.build(""), 0);
}

#[test]
fn members_that_change_groups_run_what_tells_the_groups_apart() {
    let project = Project::new(
        r#"
        let early "a"
        let late "b"
        build "a" { sh "printf a > {{out}}/text"; }
        build "b" { sh "printf b > {{out}}/text"; }
        group "first" { deps "{{early}}"; }
        group "second" { deps "{{late}}"; }
        build "joined" { sh "cat {{:first/text}} {{:second/text}} > {{out}}/text"; }
        "#,
    );
    project.build("joined");
    assert_eq!(project.build("joined early=b late=a"), 1);
    assert_eq!(project.read("graph-out/joined/text"), "ba");
}

#[test]
fn a_private_copy_holds_the_inputs_above_the_root() {
    let project = Project::new(
        r#"build "text" {
            inputs "../above" "own"; writable-inputs
            sh "cat own >> ../above; cp ../above {{out}}"
        }"#,
    );
    project
        .write("../above", "above ")
        .write("own", "own")
        .build("");
    assert_eq!(project.read("graph-out/text/above"), "above own");
    assert_eq!(project.read("../above"), "above ");
}

#[test]
fn graphs_nested_too_deeply_are_told_so() {
    // The length of the path ends it on a kernel that does not.
    let project = Project::new(&format!(
        r#"build "deeper" {{
            tools {GRAPH:?}; inputs "graph.kdl"
            sh "test ${{#PWD}} -lt 500; cp graph.kdl {{{{out}}}}; cd {{{{out}}}}; graph build"
        }}"#
    ));
    project.graph("build").exits(1).says("nested too deeply");
}

#[test]
fn a_name_that_looks_like_a_glob_is_placed_like_any_other() {
    let project = Project::new(
        r#"build "pages" {
            each "app/*/page"
            inputs "{{dir}}/title" at="title"
            inputs "{{dir}}/parts/*" at="parts"
            outputs "{{file}}"
            sh "cat title parts/body > {{out}}/{{file}}"
        }"#,
    );
    let folders = ["app/plain", "app/[id]", "app/{a,b}*?", "app/back\\slash"];
    for folder in folders {
        project
            .write(format!("{folder}/page"), "")
            .write(format!("{folder}/title"), folder)
            .write(format!("{folder}/parts/body"), "!");
    }
    project.build("");
    for folder in folders {
        assert_eq!(
            project.read(format!("graph-out/pages/{folder}/page")),
            format!("{folder}!")
        );
    }
}

#[test]
fn a_file_that_leaves_the_list_of_inputs_but_stays_an_input_runs_again() {
    let project = Project::new(
        r#"build "list" { inputs "*.txt"; run "echo" "{{inputs}}" stdin="b.txt" stdout="text"; }"#,
    );
    project.write("a.txt", "").write("b.txt", "").build("");
    project.write(".gitignore", "b.txt").build("");
    assert_eq!(project.read("graph-out/list/text"), "a.txt\n");
}

#[test]
fn a_passed_variable_that_is_not_text_is_not_dropped() {
    let project = Project::new(r#"build "text" { pass-env "WORD"; sh "echo $WORD"; }"#);
    let mut command = project.command("build");
    let output = command.env("WORD", OsStr::from_bytes(b"caf\xe9")).output();
    Ran::from(output.unwrap())
        .exits(3)
        .says("`WORD` is not UTF-8");
}
