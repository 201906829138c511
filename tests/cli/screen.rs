//! What a build prints where there is no terminal.

use crate::project::{Project, Ran};
use std::process::Stdio;

/// Both streams, without the times.
fn shown(ran: &Ran) -> String {
    let timeless = |line: &str| match line.split_once(" [") {
        Some((word, rest)) if rest.get(6..8) == Some("s]") => {
            format!("{word} [time{}\n", &rest[7..])
        }
        _ => format!("{line}\n"),
    };
    let stderr: String = ran.stderr.lines().map(timeless).collect();
    format!("stderr:\n{stderr}stdout:\n{}", ran.stdout)
}

fn on_github(project: &Project, arguments: &str) -> Ran {
    let mut command = project.command(arguments);
    command
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_WORKSPACE", project.root.parent().unwrap());
    command.output().unwrap().into()
}

fn chain() -> Project {
    let project = Project::new(
        r#"
        let flags "-a"
        build "lib" { sh "echo '   Compiling lib'; echo 'warning: unused' {{flags}}"; }
        test "good" { deps ":lib"; sh "echo chatter"; }
        test "bad" { deps ":good"; sh "echo '   Compiling bad'; echo before; cat notes.txt"; }
        test "after" { deps ":bad"; sh "true"; }
        "#,
    );
    project.write("notes.txt", "\n");
    project
}

#[test]
fn failures_come_last_with_the_command_that_repeats_them() {
    let project = chain();
    let ran = project.graph("test 'flags=-b -c' -C .").exits(1);
    insta::assert_snapshot!(shown(&ran), @r#"
    stderr:
        Built [time] //:lib
    warning: unused -b -c
       Passed [time] //:good
       Failed [time] //:bad

    ──── output of //:bad
    before
    cat: notes.txt: No such file or directory
    error: //:bad: it exited with 1
    help: `notes.txt` is not among its inputs: add `inputs "notes.txt"`
    repeat: graph test //:bad flags='-b -c' -C .

      Stopped [time] 3 actions ran, 1 failed, 1 target not done
    stdout:
    1 passed, 1 failed, 1 skipped
    "#);
    let again = project.graph("test //:bad flags='-b -c' -C .").exits(1);
    again.says("1 action ran, 1 failed, 2 cached");
}

#[test]
fn only_a_task_is_repeated_with_its_arguments() {
    let project = Project::new(r#"task "t" { sh "false"; }; build "b" { sh "false"; }"#);
    project
        .graph("run t -- 'a b'")
        .exits(1)
        .says("repeat: graph run //:t -- 'a b'\n");
    project
        .graph("run b -- -v")
        .exits(1)
        .says("repeat: graph build //:b\n");
}

#[test]
fn nothing_to_do_is_one_line() {
    let project = chain();
    project.build("good");
    insta::assert_snapshot!(shown(&project.graph("test good").exits(0)), @r"
    stderr:
    Up to date: 2 actions cached
    stdout:
    1 passed, 0 failed
    ");
    let none = project.graph("build --tag none").exits(0);
    assert_eq!(none.stderr, "Nothing to do: no target is selected\n");
}

#[test]
fn the_tally_is_alone_on_the_last_line() {
    let project = Project::new(
        r#"
        task "setup" { sh "printf open"; }
        test "t" { deps ":setup"; sh "true"; }
        "#,
    );
    assert_eq!(
        project.graph("test").exits(0).stdout,
        "open\n1 passed, 0 failed\n"
    );
    let ran = project.graph("test --json").exits(0);
    assert!(ran.stderr.ends_with("\n1 passed, 0 failed\n") && ran.json()["ok"] == true);
}

#[test]
fn json_tells_of_an_error_that_stops_the_build() {
    let ran = chain().graph("build --json nowhere").exits(2);
    assert_eq!(ran.json()["ok"], false);
    assert!(ran.json()["error"].as_str().unwrap().contains("nowhere"));
    let project = chain();
    project.write("graph-out", "in the way");
    assert_eq!(project.graph("test --json").exits(3).json()["ok"], false);
}

#[test]
fn a_long_log_is_cut_and_its_controls_are_dropped() {
    let project = Project::new(r#"build "loud" { inputs "log"; sh "cat log; false"; }"#);
    let log: String = (1..=1000)
        .map(|line| format!("\x1b[2J\x1b[31mline {line}\x07\n"))
        .collect();
    project.write("log", &log);
    let ran = project.graph("build").exits(1);
    assert!(!ran.stderr.contains(['\x1b', '\x07']));
    ran.says("\nline 1\n")
        .says("\nline 60\n[800 lines left out: `graph log //:loud` prints all]\nline 861\n")
        .says("\nline 1000\nerror: ");
    assert_eq!(project.graph("log loud").stdout, log);
}

#[test]
fn verbose_shows_commands_and_never_mixes_lines() {
    // Each has half a line out before either ends it.
    let project = Project::new(
        r#"
        build "{{own}}" {
            matrix { own "a" "b"; }
            sandbox #false
            sh "printf {{own}}1; touch {{out}}/half; until [ -e graph-out/a/half -a -e graph-out/b/half ]; do sleep 0.01; done; printf '{{own}}2\\nrest'"
        }
        "#,
    );
    let ran = project.graph("build -v -j2").exits(0);
    for own in ["a", "b"] {
        let mark = format!("//:{own} | ");
        let lines = ran
            .stderr
            .lines()
            .filter_map(|line| line.strip_prefix(&mark));
        assert_eq!(
            lines.collect::<Vec<_>>(),
            [&format!("{own}1{own}2"), "rest"]
        );
    }
    ran.says("//:a $ ");
}

#[test]
fn a_passing_console_test_shows_its_checks() {
    let project = Project::new(
        r#"
        test "t" {
            pty "sh" "-c" "echo 'took 7 ms'; cat"
            script { expect regex="took (?<ms>[0-9]+) ms"; check "ms" max=9; }
        }
        "#,
    );
    insta::assert_snapshot!(shown(&project.graph("test").exits(0)), @r"
    stderr:
       Passed [time] //:t
            count  min  mean  p50  p95  p99  max
        ms      1    7     7    7    7    7    7
     Finished [time] 1 action ran
    stdout:
    1 passed, 0 failed
    ");
}

#[test]
fn closed_pipes_change_no_exit_code() {
    let project = chain();
    for (arguments, code) in [
        ("test good", 0),
        ("test", 1),
        ("test --json", 1),
        ("test -n", 0),
    ] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let status = project
            .command(arguments)
            .stdout(closed())
            .stderr(closed())
            .status();
        assert_eq!(status.unwrap().code(), Some(code), "{arguments}");
    }
}

#[test]
fn github_gets_folds_and_annotations_and_no_command_from_an_action() {
    let project = Project::new(
        r#"
        test "good" { inputs "log"; sh "cat log"; }
        test "bad" { deps ":good"; inputs "log"; sh "cat log; false"; }
        "#,
    );
    project.write(
        "log",
        "::endgroup::\n  ::error::100%\nx\r::add-mask::a\nsee ##[error]b\n",
    );
    insta::assert_snapshot!(shown(&on_github(&project, "test").exits(1)), @r"
    stderr:
    ::group::Passed [time] //:good
    | ::endgroup::
    |   ::error::100%
    | ::add-mask::a
    see ## [error]b
    ::endgroup::
       Failed [time] //:bad

    ──── output of //:bad
    | ::endgroup::
    |   ::error::100%
    | ::add-mask::a
    see ## [error]b
    error: //:bad: it exited with 1
    repeat: graph test //:bad
    ::error title=//%3Abad failed::it exited with 1%0A::endgroup::%0A  ::error::100%25%0A::add-mask::a%0Asee ## [error]b

      Stopped [time] 2 actions ran, 1 failed
    stdout:
    1 passed, 1 failed
    ");
    let ran = on_github(&project, "test --rerun -v").exits(1);
    let commands = ran
        .stderr
        .lines()
        .filter(|line| line.trim_start().starts_with("::"));
    assert_eq!(commands.count(), 1, "{}", ran.stderr);
}

#[test]
fn github_is_deaf_while_a_task_has_the_streams() {
    let project = Project::new(r#"task "t" { sh "echo ::error::x >&2"; }"#);
    let said = on_github(&project, "run t").exits(0).stderr;
    let token = said
        .lines()
        .next()
        .unwrap()
        .strip_prefix("::stop-commands::")
        .unwrap();
    assert!(
        said.ends_with(&format!("::error::x\n\n::{token}::\n")),
        "{said}"
    );
}

#[test]
fn github_gets_a_mistake_on_its_line() {
    let project = Project::new("build \"a\" {\n    sh \"true\"\n    inptus \"x\"\n}\n");
    on_github(&project, "build")
        .exits(2)
        .says("::error file=root/graph.kdl,line=3::");
}
