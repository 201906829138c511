//! Where a variable's value comes from, and what runs again when it changes.

use crate::project::{Project, Ran};
use std::fs;

const ECHO: &str = r#"build "a" { run "echo" "{{cc}}" "{{flags}}" stdout="said"; }"#;

#[test]
fn the_command_line_wins_over_the_local_file_and_that_over_the_environment() {
    let project = Project::new(r#"let cc "cc" env="MY_CC""#);
    let package = format!("let flags \"-O2\" list=#true env=\"MY_FLAGS\"\n{ECHO}");
    project.write("targets/p.kdl", package);
    let said = |env: &[(&str, &str)], arguments: &str| {
        let mut command = project.command(&format!("//p:a {arguments}"));
        let ran = Ran::from(command.envs(env.iter().copied()).output().unwrap()).exits(0);
        (project.read("graph-out/p/a/said"), ran.stderr)
    };
    let clang = [("MY_CC", "clang")];
    assert_eq!(said(&[], "").0, "cc -O2\n");
    assert_eq!(said(&clang, "").0, "clang -O2\n");
    assert_eq!(said(&[("MY_FLAGS", "-a  '{{b}}'")], "").0, "cc -a {{b}}\n");
    assert_eq!(said(&[("MY_FLAGS", "")], "").0, "cc\n");
    assert_eq!(said(&[], "").0, "cc -O2\n");

    project.write("graph.local.kdl", "\u{feff}let cc \"tcc\"\r\n");
    let (output, screen) = said(&clang, "");
    assert!(output == "tcc -O2\n" && screen.contains("graph.local.kdl: cc=tcc"));
    let (output, screen) = said(&clang, "cc=gcc");
    assert!(output == "gcc -O2\n" && !screen.contains("graph.local.kdl"));
    project.write("graph.local.kdl", "let flag \"-g\"");
    let wrong = project.graph("//p:a").exits(2);
    wrong
        .says("graph.local.kdl:1")
        .says("did you mean `flags`?");
    fs::remove_file(project.path("graph.local.kdl")).unwrap();
    assert_eq!(said(&[], "").0, "cc -O2\n");
}

#[test]
fn an_addition_comes_once_and_last() {
    let project = Project::new("let cc \"cc\"\nlet flags \"-O2\"");
    let package = format!("let flags \"{{{{flags}}}}\" \"-p\"\n{ECHO}");
    project.write("targets/p.kdl", package);
    project.write("graph.local.kdl", r#"let flags "{{flags}}" "-l""#);
    for (arguments, said) in [
        ("flags+=-g flags+='-x -y'", "cc -O2 -p -l -g -x -y\n"),
        ("flags+=-lost flags=-O0 flags+=-g", "cc -O0 -g\n"),
    ] {
        project.build(&format!("//p:a {arguments}"));
        assert_eq!(project.read("graph-out/p/a/said"), said);
    }
    project
        .graph("flag+=-g")
        .exits(2)
        .says("no variable `flag`");
}

#[test]
fn an_edit_to_an_included_file_reaches_the_packages_that_use_it() {
    let project = Project::new(r#"include "rules/cc.kdl""#);
    let rules = |flags| format!("let flags {flags}\ntemplate \"echo\" {{ {ECHO}; }}");
    project
        .write("rules/cc.kdl", r#"let cc  "cc""#)
        .write("rules/echo.kdl", rules("-a"))
        .write("targets/p.kdl", "include \"rules/echo.kdl\"\necho");
    assert_eq!((project.build(""), project.build("")), (1, 0));
    project.write("rules/echo.kdl", rules("-b"));
    assert_eq!(project.build(""), 1);
    project.write("rules/cc.kdl", r#"let cc  "tcc""#);
    assert_eq!(project.build(""), 1);
    assert_eq!(project.read("graph-out/p/a/said"), "tcc -b\n");
    project.graph("fmt --check").exits(1).says("rules/cc.kdl");
    project.write("rules/echo.kdl", "let {");
    project.graph("").exits(2).says("rules/echo.kdl:1");
}

#[test]
fn only_the_users_of_gits_values_run_again() {
    let project = Project::new(
        r#"
        let version "{{git.describe}}"
        build "plain" { run "echo" stdout="said"; }
        build "version" { run "echo" "{{version}}" stdout="{{version}}.txt"; }
        build "commit" { run "echo" "{{git.commit}}" stdout="said"; }
        resource "board" { attrs commit="of-the-board"; }
        build "board" { needs "board" as="git"; run "echo" "{{git.commit}}" stdout="said"; }
        "#,
    );
    let git = |arguments: &str| {
        let mut git = project.program("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null");
        let ran = Ran::from(git.args(arguments.split(' ')).output().unwrap());
        ran.exits(0).stdout
    };
    git("init -q -b main");
    let no_commit = project.graph("version").exits(2);
    no_commit.says("`{{git.describe}}` has no value");
    assert_eq!(project.build("plain board version version=1"), 3);
    assert_eq!(project.read("graph-out/board/said"), "of-the-board\n");

    project.write("notes.md", "one");
    git("add graph.kdl notes.md");
    git("commit -qm first");
    git("tag v1");
    assert_eq!((project.build(""), project.build("")), (2, 0));
    assert_eq!(project.read("graph-out/commit/said"), git("rev-parse HEAD"));
    assert_eq!(project.graph("affected --since v1").exits(0).stdout, "");
    project.write("notes.md", "two");
    assert_eq!(project.build(""), 1);
    assert_eq!(project.read("graph-out/version/v1-dirty.txt"), "v1-dirty\n");
    git("commit -qam second");
    assert_eq!(project.build(""), 2);
    let affected = project.graph("affected --since v1 version=1").exits(0);
    assert_eq!(affected.stdout, "//:commit\n");
}
