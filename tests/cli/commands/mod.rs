//! The command line as a whole, and the small commands.

mod compdb;
mod completions;
mod fmt;
mod init;

use crate::project::{Project, Ran};
use std::fs;

const TARGETS: &str = r#"
default "//:app"
build "app" { about "The program,\nlinked"; run "echo" stdout="app"; }
test "tests" { tags "slow" "manual"; run "true"; }
task "内核" { about "Wide"; run "true"; }
"#;

#[test]
fn list_shows_every_target_with_its_kind_and_purpose() {
    let project = Project::new(TARGETS);
    project.write("targets/a/b.kdl", "group \"all\" { deps \"//:app\"; }");
    insta::assert_snapshot!(project.graph("list").exits(0).stdout, @r"
    //:app     build  The program, linked [default]
    //:tests   test   [slow, manual]
    //:内核    task   Wide
    //a/b:all  group
    ");
    assert_eq!(project.graph("list //a/...").stdout, "//a/b:all  group\n");
    let slow = project.graph("list --tag slow --json").json();
    assert_eq!(slow["targets"].as_array().unwrap().len(), 1);
    assert_eq!(slow["targets"][0]["label"], "//:tests");
}

#[test]
fn a_first_word_that_is_a_target_builds_though_it_is_close_to_a_command() {
    let project = Project::new(TARGETS);
    assert_eq!(
        project.graph("tests --json").exits(0).status("//:tests"),
        "built"
    );
    project
        .graph("tests nothing")
        .exits(2)
        .says("no target is named `nothing`");
}

#[test]
fn options_before_a_command_are_its_own() {
    let project = Project::new(TARGETS);
    fs::create_dir(project.path("build")).unwrap();
    project.graph("-C build -n build app").exits(0);
    assert!(!project.path("graph-out/app").exists());
    project.graph("-n clean").exits(2);
}

#[test]
fn a_command_that_only_reads_keeps_its_plans_where_a_build_has_been() {
    let project = Project::new(TARGETS);
    project.write("targets/other.kdl", "build \"elsewhere\" { run \"true\"; }");
    project.build("");
    let is_saved = || {
        let database = fs::read(project.path("graph-out/.graph/database")).unwrap();
        String::from_utf8_lossy(&database).contains("elsewhere")
    };
    assert!(!is_saved());
    project.graph("list").exits(0);
    assert!(is_saved());
    assert_eq!(project.build(""), 0);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let project = Project::new(TARGETS);
    for command in [
        "list",
        "list --json",
        "query //... --format json",
        "completions zsh",
        "-h",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran: Ran = project
            .command(command)
            .stdout(writer)
            .output()
            .unwrap()
            .into();
        assert_eq!(ran.exits(0).stderr, "", "{command}");
    }
}

/// Each command's words and help.
fn helps() -> Vec<(String, String)> {
    let (project, mut open, mut helps) = (Project::empty(), vec![String::new()], Vec::new());
    while let Some(command) = open.pop() {
        let help = project.graph(&format!("{command} --help")).exits(0).stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        open.extend(
            names
                .filter(|name| *name != "help")
                .map(|name| format!("{command} {name}")),
        );
        helps.push((command, help));
    }
    helps
}

#[test]
fn every_command_has_an_example_and_is_in_the_manual_with_all_its_options() {
    let manual = fs::read_to_string("docs/commands.md").unwrap();
    let mut faults = Vec::new();
    for (command, help) in helps() {
        faults.extend((!help.contains("\nExample")).then(|| format!("graph{command}: no example")));
        let options = help
            .lines()
            .filter(|line| line.trim_start().starts_with('-'));
        let options =
            options.filter_map(|line| line.split_whitespace().find(|it| it.starts_with("--")));
        let name = format!("`graph{command}");
        let missing = options
            .chain([&*name])
            .filter(|word| !manual.contains(word));
        faults.extend(missing.map(|word| format!("{word} is not in the manual")));
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn a_bare_j_takes_no_target_for_its_number() {
    let project = Project::new(r#"build "a" { sh "true"; }; build "b" { sh "false"; }"#);
    for arguments in [
        "-j a",
        "a -j",
        "-kj a",
        "-j build a",
        "build --jobs a",
        "-j 2 a",
    ] {
        project.graph(arguments).exits(0);
    }
    project.graph("-j 0 a").exits(2).says("--jobs");
}

#[test]
fn run_hands_nothing_to_a_shell_and_runs_no_test() {
    let project = Project::new(
        r#"
        build "kernel" { sh "echo 'touch started' > {{out}}/kernel; chmod +x {{out}}/kernel"; }
        test "unit" { sh "touch {{out}}/ran"; }
        "#,
    );
    project
        .graph("run kernel")
        .exits(3)
        .says("no program for this machine");
    project
        .graph("run unit")
        .exits(2)
        .says("graph test //:unit");
    assert!(!project.path("started").exists() && !project.path("graph-out/unit/ran").exists());
}

#[test]
fn a_closed_standard_error_keeps_the_exit_code() {
    let project = Project::new("build {");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = project.command("check").stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(2));
}

#[test]
fn a_help_begins_with_the_summary_that_its_parent_lists() {
    let helps = helps();
    for (command, help) in helps.iter().filter(|(command, _)| !command.is_empty()) {
        let name = command.split_whitespace().last().unwrap();
        let summary = help.lines().next().unwrap();
        let mut lines = helps.iter().flat_map(|(_, help)| help.lines());
        assert!(
            lines.any(|line| line.trim().strip_prefix(name).map(str::trim) == Some(summary)),
            "{command}: {summary}"
        );
    }
}

#[test]
fn no_jobs_at_all_is_refused_in_plain_words() {
    let project = Project::new(TARGETS);
    project.graph("build -j0").exits(2).says("from 1");
}
