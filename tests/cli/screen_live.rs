//! What a terminal shows, as an emulator has it.

use crate::project::Project;
use crate::terminal::Terminal;

const GATED: &str = "until [ -e gate ]; do sleep 0.01; done";

#[test]
fn shows_what_runs_and_what_waits_and_leaves_only_the_verdicts() {
    let project = Project::new(&format!(
        r#"
        resource "board"
        test "flash-{{{{n}}}}" {{ matrix {{ n 1 2; }}; needs "board"; sandbox #false; sh "{GATED}"; }}
        "#
    ));
    let mut command = project.command("test -j2");
    command.env_remove("NO_COLOR");
    let mut terminal = Terminal::start(command, 100);
    terminal.until(&["Running", "Waiting", " for board", "] 0/2"]);
    project.write("gate", "");
    assert_eq!(terminal.end(), "Passed Passed Finished 2");
    assert!(String::from_utf8_lossy(&terminal.bytes).contains("\x1b[32m"));
}

#[test]
fn a_narrow_window_without_colour_keeps_no_debris() {
    let name = "a-name-that-is-far-too-long-for-it";
    let project = Project::new(&format!(
        r#"test "{name}" {{ sandbox #false; sh "{GATED}"; }}"#
    ));
    let mut command = project.command("test");
    command.env("NO_COLOR", "1");
    let mut terminal = Terminal::start(command, 30);
    terminal.until(&["Running //:a-name-that", "Building 0/1"]);
    project.write("gate", "");
    assert_eq!(terminal.end(), "Passed Finished 1");
    let bytes = String::from_utf8_lossy(&terminal.bytes);
    let ends = bytes
        .split('\x1b')
        .skip(1)
        .map(|it| it.chars().find(char::is_ascii_alphabetic));
    assert!(ends.flatten().all(|end| end != 'm'), "{bytes:?}");
}

#[test]
fn a_task_has_the_terminal_to_itself() {
    let project = Project::new(&format!(
        r#"
        test "first" {{ sandbox #false; sh "{GATED}"; }}
        task "ask" {{ deps ":first"; sh "printf 'name? '; read name; echo hello $name"; }}
        "#
    ));
    let mut terminal = Terminal::start(project.command("run ask"), 80);
    terminal.until(&["Running"]);
    project.write("gate", "");
    terminal.until(&["name?"]);
    terminal.press("you\n");
    assert_eq!(terminal.end(), "Passed name? hello");
}

#[test]
fn a_console_test_shows_its_last_line_while_it_runs_and_keeps_that_out_of_its_log() {
    let project = Project::new(&format!(
        r#"test "boot" {{
            sandbox #false; secret-env "TOKEN"
            pty "sh" "-c" "until [ -e power ]; do sleep 0.01; done; echo early; printf \"key $TOKEN: \"; {GATED}; echo up"
            script {{ expect "up"; }}
        }}"#
    ));
    let mut command = project.command("test");
    command.env("TOKEN", "hunter2");
    let mut terminal = Terminal::start(command, 100);
    terminal.until(&["//:boot | (nothing printed yet)"]);
    project.write("power", "");
    terminal.until(&["//:boot | key ***:"]);
    project.write("gate", "");
    assert_eq!(terminal.end(), "Passed Finished 1");
    assert!(!project.graph("log boot").stdout.contains("graph:"));
}
