//! The settings that name files.

use crate::project::Project;
use std::fs;

#[test]
fn an_optional_input_may_come_and_go() {
    let project = Project::new(
        r#"build "a" {
            each "*.in"
            inputs ".config" "{{stem}}.args" optional=#true
            run "cat" "{{file}}" "{{inputs}}" stdout="{{stem}}"
        }"#,
    );
    project.write("x.in", "x").write(".gitignore", ".config");
    let built = || (project.build(""), project.read("graph-out/a/x"));
    assert_eq!(built(), (1, "x".into()));
    project.write(".config", "c").write("x.args", "a");
    assert_eq!(built(), (1, "xca".into()));
    fs::remove_file(project.path(".config")).unwrap();
    assert_eq!(built(), (1, "xa".into()));
    project.graph("check").exits(0).says("no errors\n");
}

#[test]
fn each_takes_lists_and_gives_some_files_their_own_values() {
    let project = Project::new(
        r#"
        let sources "main.c" "lib/*.c"
        build "a" {
            each "{{sources}}" "arch/*.S" "!lib/table.c"
            inputs "lib/table.c"
            let program "echo"
            let program "cat" for="arch/*"
            let words "{{file}}"
            let words "{{words}}" "lib/table.c" for="**/*.S"
            let words "unused" for="lob/*"
            run "{{program}}" "{{words}}" stdout="{{stem}}"
        }
        build "all" { run "cat" "{{:a/*}}" stdout="all"; }
        "#,
    );
    for file in [
        "main.c",
        "other.c",
        "lib/list.c",
        "lib/table.c",
        "arch/boot.S",
    ] {
        project.write(file, format!("[{file}]"));
    }
    assert_eq!(project.build(""), 4);
    assert_eq!(
        project.read("graph-out/all/all"),
        "[arch/boot.S][lib/table.c]lib/list.c\nmain.c\n"
    );
    let checked = project.graph("check").exits(0);
    checked.says("\"lob/*\"` matches no file").says("1 warning");
}

#[test]
fn commands_start_in_cwd_and_every_path_still_leads_to_its_file() {
    let project = Project::new(
        r#"
        build "made" { run "echo" "made" stdout="sub/made"; }
        build "a" {
            each "lib/deep/*.in" "top.in"
            inputs "shared"
            cwd "lib/deep"
            env RESULT="{{out}}/{{stem}}"
            outputs "{{stem}}"
            run "./join" "{{file}}" "{{inputs}}" "{{:made/sub/made}}" "-" stdin="shared" stdout="{{stem}}"
            sh "basename \"$PWD\" >>\"$RESULT\""
        }
        build "private" { inputs "lib"; writable-inputs; cwd "lib/deep"; sh "mv x.in {{out}}/x"; }
        build "in-out" { inputs "shared"; cwd "{{out}}"; run "cp" "{{inputs}}" "copy"; }
        build "in-other" { cwd "{{:made}}/sub"; run "cp" "made" "{{out}}"; }
        test "in-dir" { each "lib/**/*.in"; cwd "{{dir}}"; run "test" "{{file}}" "=" "./x.in"; }
        task "task" { cwd "lib"; run "pwd"; }
        build "nowhere" { tags "manual"; cwd "absent"; run "true"; }
        "#,
    );
    project
        .write("lib/deep/x.in", "x ")
        .write("top.in", "top ")
        .write("shared", "s ")
        .write_program("lib/deep/join", "#!/bin/sh\ncat \"$@\"");
    project.build("//... in-dir");
    for (output, content) in [
        ("a/x", "x s made\ns deep\n"),
        ("a/top", "top s made\ns deep\n"),
        ("private/x", "x "),
        ("in-out/copy", "s "),
        ("in-other/made", "made\n"),
    ] {
        assert_eq!(project.read(format!("graph-out/{output}")), content);
    }
    project.write_program("lib/deep/join", "#!/bin/sh\necho new");
    assert_eq!(project.build("a"), 2);
    project.graph("task").exits(0).says("root/lib\n");
    project.graph("nowhere").exits(1).says("`absent`");
}

#[test]
fn an_optional_output_is_kept_if_it_appears_and_may_be_an_optional_input() {
    let project = Project::new(
        r#"
        build "a" {
            each "*.in"
            outputs "{{stem}}.o"
            outputs "notes/{{stem}}" optional=#true
            sh "touch {{out}}/{{stem}}.o; if [ -s {{file}} ]; then cp {{file}} {{out}}/notes/{{stem}}; fi"
        }
        build "b" {
            inputs "{{:a/notes/x}}" "{{:a/notes/y}}" optional=#true
            inputs "{{:a/notes/y}}" at="placed" optional=#true
            sh "cat /dev/null {{inputs}} >{{out}}/all; if [ -e placed ]; then cat placed >>{{out}}/all; fi"
        }
        "#,
    );
    for (x, y, all) in [
        ("x", "", "x"),
        ("", "y", "yy"),
        ("", "", ""),
        ("x", "", "x"),
    ] {
        project.write("x.in", x).write("y.in", y).build("a b");
        assert_eq!(project.read("graph-out/b/all"), all);
        assert_eq!(project.path("graph-out/a/notes/y").exists(), y == "y");
    }
}

#[test]
fn each_mixes_sources_with_outputs_and_a_files_own_value_runs_only_that_file() {
    let declare = |flag| {
        format!(
            r#"
            build "made" {{ sh "touch {{{{out}}}}/b.c {{{{out}}}}/not.c"; }}
            build "a" {{
                each "*.c" "{{{{:made/*.c}}}}" "!**/not.c"
                let flags "{flag}" for="**/b.c"
                run "echo" "{{{{flags}}}}" stdout="{{{{stem}}}}"
            }}"#
        )
    };
    let project = Project::new(&declare("-g"));
    assert_eq!(project.write("a.c", "").build("a"), 3);
    assert_eq!(project.write("graph.kdl", declare("-O0")).build("a"), 1);
    assert_eq!(project.read("graph-out/a/b"), "-O0\n");
}

#[test]
fn a_test_whose_each_matches_nothing_fails_every_time() {
    let project = Project::new(
        r#"
        build "none" { each "cases/*.in"; outputs "{{stem}}"; run "false"; }
        test "sources" { each "cases/*.in"; run "true"; }
        test "outputs" { each "{{:none/*}}"; run "true"; }
        test "other" { run "true"; }
        "#,
    );
    for _ in 0..2 {
        let ran = project.graph("test -k").exits(1);
        ran.says("`each` matches no file")
            .says("1 passed, 2 failed");
    }
}
