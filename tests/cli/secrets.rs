//! Secrets are in nothing that is shown, and in nothing that leaves the checkout.

use crate::project::{GRAPH, Project, Ran, snapshot};
use crate::terminal::Terminal;
use std::path::Path;

const TOKEN: &str = "tok_N0tF0rY0u";
const REPORTS: &str = "--junit reports/j.xml --report reports/r.html --profile reports/p.json";

fn with(project: &Project, token: Option<&str>, arguments: &str) -> Ran {
    let mut graph = project.command(arguments);
    graph
        .env_remove("TOKEN")
        .envs(token.map(|it| ("TOKEN", it)));
    graph.output().unwrap().into()
}

/// Runs a command, which must not show the token.
#[track_caller]
fn discreet(project: &Project, arguments: &str) -> Ran {
    let ran = with(project, Some(TOKEN), arguments);
    let shown = [&*ran.stdout, &ran.stderr].concat();
    assert!(!shown.contains(TOKEN), "{shown}");
    ran
}

#[track_caller]
fn assert_free_of_token(folder: &Path) {
    for (path, (_, bytes)) in snapshot(folder) {
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{path:?}");
    }
}

/// Another checkout with the same targets and the same cache.
fn in_second_checkout(project: &Project, token: &str) -> Ran {
    project.write("../second/graph.kdl", project.read("graph.kdl"));
    with(project, Some(token), "-C ../second build --json").exits(0)
}

#[test]
fn a_colour_code_within_a_value_does_not_get_it_through() {
    let project = Project::new(
        r#"test "a" { secret-env "TOKEN"; sh "printenv TOKEN | grep --color=always tok_; false"; }"#,
    );
    discreet(&project, &format!("test -v {REPORTS}"))
        .exits(1)
        .says("| ***");
    assert_free_of_token(&project.path("reports"));
    assert!(
        !discreet(&project, "log a")
            .says("***")
            .stdout
            .contains("N0tF0r")
    );
}

#[test]
fn a_file_that_is_named_after_a_secret_is_masked_wherever_it_is_named() {
    let project = Project::new(
        r#"
        build "named" { secret-env "TOKEN"; sh "touch {{out}}/$TOKEN.key"; }
        build "stray" { secret-env "TOKEN"; each "*.kdl"; outputs "a"; sh "touch {{out}}/a {{out}}/$TOKEN"; }
        build "odd" { secret-env "TOKEN"; sh "mkfifo {{out}}/$TOKEN"; }
        test "each" { each "{{:named/*.key}}"; run "cat" "{{file}}" "absent"; }
        "#,
    );
    discreet(&project, "build stray")
        .exits(0)
        .says("removed `graph-out/stray/***`");
    discreet(&project, "build odd").exits(1).says("***");
    discreet(&project, &format!("test -v {REPORTS}"))
        .exits(1)
        .says("named/***.key");
    assert_free_of_token(&project.path("reports"));
    for command in ["log odd", "why odd", "why each", "test -n"] {
        discreet(&project, command).exits(0);
    }
}

#[test]
fn a_task_s_streams_are_masked_and_stay_apart() {
    let project = Project::new(
        r#"task "deploy" { secret-env "TOKEN"; sh "echo out $TOKEN; printf 'err %s tok_' $TOKEN >&2"; }"#,
    );
    let ran = discreet(&project, "run deploy").exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("out ***\n", "err *** tok_"));
    discreet(&project, "shell -v deploy -- printenv TOKEN")
        .exits(0)
        .says("***\n");
}

#[test]
fn a_masked_task_still_has_a_terminal() {
    let project = Project::new(
        r#"task "ask" { secret-env "TOKEN"; sh "[ -t 1 ]; printf \"$TOKEN $(stty size <&2)? \"; read it; echo got $it"; }"#,
    );
    let mut command = project.command("run ask");
    command.env("TOKEN", TOKEN);
    let mut terminal = Terminal::start(command, 77);
    terminal.until(&["*** 30 77?"]);
    terminal.press("yes\n");
    assert_eq!(terminal.end(), "*** got");
}

#[test]
fn what_a_reset_prints_is_masked_on_the_screen_and_in_the_lock_folder() {
    let project = Project::new(
        r#"
        resource "board" { reset "sh" "-c" "echo login $TOKEN refused; false"; }
        test "a" { needs "board"; secret-env "TOKEN"; sh "true"; }
        "#,
    );
    discreet(&project, &format!("test {REPORTS}"))
        .exits(3)
        .says("login *** refused");
    discreet(&project, "resources");
    assert_free_of_token(project.outside.path());
}

#[test]
fn a_result_that_rests_on_a_secret_stays_in_its_checkout_unless_it_says_otherwise() {
    let project = Project::new(
        r#"
        build "packed" { secret-env "TOKEN"; sh "printenv TOKEN | gzip > {{out}}/key.gz"; }
        build "opened" { run "gunzip" stdin="{{:packed/key.gz}}" stdout="key"; }
        build "public" { secret-env "TOKEN"; cache #true; run "echo" "hello" stdout="text"; }
        "#,
    );
    discreet(&project, "build").exits(0);
    assert_free_of_token(&project.cache());
    let ran = in_second_checkout(&project, TOKEN);
    let statuses = ["//:packed", "//:opened", "//:public"].map(|it| ran.status(it));
    assert_eq!(statuses, ["built", "built", "cached"]);
    in_second_checkout(&project, "another");
    assert_eq!(project.read("../second/graph-out/opened/key"), "another\n");
}

#[test]
fn a_result_lasts_until_its_secret_is_set_rotated_or_unset() {
    let project = Project::new(
        r#"build "a" { secret-env "TOKEN"; sh "echo \"${TOKEN-unset}\" > {{out}}/a"; }"#,
    );
    for token in [None, Some(TOKEN), Some("rotated"), Some(""), None] {
        with(&project, token, "build").exits(0);
        assert_eq!(
            project.read("graph-out/a/a").trim(),
            token.unwrap_or("unset")
        );
        assert_eq!(with(&project, token, "build --json").executed(), 0);
    }
}

#[test]
fn cargo_keeps_a_secret_from_other_targets_and_follows_its_rotation() {
    let project = Project::new(
        r#"
        crates #false
        build "private" { secret-env "TOKEN"; cargo "build"; }
        build "public" { cargo "build"; }
        "#,
    );
    project
        .write("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'")
        .write("src/main.rs", r#"fn main() { print!(env!("KEY")) }"#)
        .write(
            "build.rs",
            r#"fn main() {
                let key = std::env::var("TOKEN").unwrap_or("none".into());
                println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-env=KEY={key}");
            }"#,
        );
    for (target, token, expected) in [
        ("private", TOKEN, TOKEN),
        ("public", TOKEN, "none"),
        ("private", "rotated", "rotated"),
    ] {
        let ran = with(&project, Some(token), &format!("run {target}"));
        assert_eq!(ran.exits(0).stdout, expected);
    }
    assert_free_of_token(&project.cache());
}

#[test]
fn an_action_finds_no_secret_in_the_process_of_its_build() {
    let project = Project::new(
        r#"
        test "own" { secret-env "TOKEN"; sh "true"; }
        test "diagnostics" { sh "cat /proc/$PPID/environ > {{out}}/parent || true; cat /proc/$$/environ"; }
        "#,
    );
    discreet(&project, "test").exits(0);
    discreet(&project, "log diagnostics").says("PATH=");
    assert_free_of_token(project.outside.path());
}

#[test]
fn an_action_finds_no_secret_in_the_command_line_of_another() {
    let project = Project::new(
        r#"
        test "upload" { secret-env "TOKEN"; sh "true"; }
        test "ps" { sh "cat /proc/[0-9]*/cmdline | tee {{out}}/all || true"; }
        "#,
    );
    // The shell that starts the build stands for a client that has the token as an argument.
    let mut shell = project.program("sh");
    shell.args(["-c", "$0 test ps; exit $?", GRAPH, TOKEN]);
    Ran::from(shell.env("TOKEN", TOKEN).output().unwrap()).exits(0);
    discreet(&project, "log ps").says("cmdline");
    assert_free_of_token(project.outside.path());
}

#[test]
fn a_secret_is_masked_whichever_targets_are_asked_for() {
    let project = Project::new(
        r#"
        resource "board" { reset "sh" "-c" "echo login $TOKEN refused; false"; }
        test "b" { needs "board"; sh "true"; }
        task "info" { sh "printenv TOKEN"; }
        "#,
    );
    project
        .write(
            "targets/other.kdl",
            r#"test "a" { secret-env "TOKEN"; sh "true"; }"#,
        )
        .write("targets/broken.kdl", "{");
    discreet(&project, "run //:info").exits(0).says("***");
    for command in ["resources hold board -- true", "test //:b --junit j.xml"] {
        discreet(&project, command).says("login *** refused");
        assert_free_of_token(project.outside.path());
        project.graph("resources enable board").exits(0);
    }
}

#[test]
fn a_log_names_no_file_after_a_secret_that_has_been_rotated() {
    let project = Project::new(
        r#"
        build "keys" { secret-env "TOKEN"; sh "touch {{out}}/$TOKEN.key"; }
        test "each" { each "{{:keys/*.key}}"; sh "echo hi"; }
        "#,
    );
    discreet(&project, "test").exits(0);
    with(&project, Some("rotated"), "log each").says("keys/***.key");
}

#[test]
fn the_calls_of_a_shared_result_keep_its_secret() {
    let project = Project::new(
        r#"build "a" {
            inputs "configure" "a.c"; writable-inputs; secret-env "TOKEN"; cache #true
            sh "./configure; echo 'cc -DKEY=$TOKEN -c a.c' | sh"
        }"#,
    );
    project
        .write("a.c", "")
        .write_program("configure", "#!/bin/sh\nenv > config.log\n");
    discreet(&project, "build").exits(0);
    discreet(&project, "compdb").says("-DKEY=***");
    assert_free_of_token(&project.cache());
}

#[test]
fn a_console_s_failure_quotes_no_secret() {
    for step in [r#"expect "ok {{key}}""#, r#"expect regex="ok {{key}}""#] {
        let project = Project::new(&format!(
            r#"test "t" {{ secret-env "TOKEN"; pty "printenv" "TOKEN"; script {{ expect regex="(?<key>.+)"; {step}; }}; }}"#
        ));
        with(&project, Some(r#"a"b\c.d"#), "test")
            .exits(1)
            .says(r#""ok ***""#);
    }
}
