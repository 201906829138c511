//! Real line editors, with commands that wrap, scroll or are drawn again at the terminal's width.

use super::images::U_BOOT;
use super::{Run, program, session};

const PROMPT: &str = "root@box:~# ";
const WIDTH: usize = 32;

/// Waits for the first character that is no echo, and then for the prompt.
const ANSWER: &str = r##"expect regex=#"(?<first>\S)"#; expect "PROMPT""##;

/// A command that prints `@`, and makes its row this long.
fn command(printing: &str, prompt: &str, length: usize) -> String {
    let padding = "ab xxxxxxxx 0123 #> z".chars().cycle();
    let padded = printing.chars().chain(padding);
    padded.take(length - prompt.len()).collect()
}

#[track_caller]
fn only_answers_matched(run: Run, count: usize) {
    let run = run.passes();
    assert_eq!(
        run.recorded("main", "first"),
        vec!["@"; count],
        "{}",
        run.log
    );
}

/// Types a command of every length up to a little over two rows, with `around` around each `send`.
fn at_every_length(around: &str) {
    let lengths = WIDTH - 5..=2 * WIDTH + 3;
    let steps: String = (lengths.clone())
        .map(|length| format!("send {:?}", command("echo $A #", PROMPT, length)))
        .map(|send| format!("{}; {ANSWER}\n", around.replace("SEND", &send)))
        .collect();
    let script = format!(
        "tools \"bash\" \"busybox\" \"stty\"\nfail-on \"xxx\"\nscript {{\nexpect \"PROMPT\"\n{steps}}}"
    );
    for (terminal, shell) in [
        // It draws the last row again, moves along it, breaks rows itself, and scrolls sideways.
        ("vt220", "bash --norc -i"),
        ("linux", "bash --norc -i"),
        ("ansi", "bash --norc -i"),
        ("dumb", "bash --norc -i"),
        ("vt220", "busybox ash -i"),
    ] {
        let start = format!(
            "stty cols {WIDTH}; cd $TMPDIR; mkfifo f; export A=@ TERM={terminal} PS1='{PROMPT}'; exec {shell}"
        );
        let run = program(&start, &script.replace("PROMPT", PROMPT));
        only_answers_matched(run, lengths.clone().count());
    }
}

#[test]
fn no_echo_of_a_shell_matches_at_any_length() {
    at_every_length("SEND");
}

#[test]
fn no_echo_matches_when_a_command_is_typed_ahead() {
    // The terminal echoes it while the shell is busy, and the shell does so again after its prompt.
    at_every_length(
        r#"send "echo busy; . ./f"; expect "busy"; SEND; host "sh" "-c" ": > $TMPDIR/f"; expect "PROMPT""#,
    );
}

#[test]
fn no_echo_of_u_boot_matches_at_any_length() {
    let lengths = 74..=86;
    let steps: String = (lengths.clone())
        .map(|length| format!("send {:?}; {ANSWER}\n", command("echo $A #", "=> ", length)))
        .collect();
    let body = format!(
        r#"qemu arch="riscv64" kernel="{U_BOOT}"
        script {{
            expect "autoboot"; send key="space"; expect "PROMPT"; send "setenv A @"; expect "PROMPT"
            {steps}
        }}"#
    );
    only_answers_matched(session(&body.replace("PROMPT", "=> ")), lengths.count());
}

#[test]
fn a_prompt_counts_after_the_screen_is_cleared_or_a_lone_carriage_return() {
    let script =
        r##"tools "bash"; script { expect "go> "; send #"printf '\33[H\33[J'"#; expect "go> "; }"##;
    program("TERM=vt220 PS1='go> ' exec bash --norc -i", script).passes();
    let ends_lines_with_cr =
        r#"stty -opost; printf '> '; read command word; printf '%s\r> ' $word; cat"#;
    let script = r#"script { expect "> "; send "say hello"; expect "hello"; expect "> "; }"#;
    program(ends_lines_with_cr, script).passes();
}

#[test]
fn no_echo_matches_after_a_first_prompt_of_any_form() {
    // The shell starts once both lines have been typed and echoed.
    let script = r#"tools "bash"; script {
        send ": first"; send "false && echo PASSED; echo $A"; host "sh" "-c" ": > $TMPDIR/go"
        expect regex="(?<first>PASSED|@)"
    }"#;
    for prompt in ["board: ", "(dbg) ", "~ ❯ "] {
        let start = format!(
            "until [ -e $TMPDIR/go ]; do sleep 0.01; done; A=@ PS1='{prompt}' exec bash --norc -i"
        );
        only_answers_matched(program(&start, script), 1);
    }
}

#[test]
fn an_answer_that_quotes_the_line_is_no_echo() {
    let script = r#"script { send "ping"; expect "said: ping"; }"#;
    program("read line; echo said: $line", script).passes();
}
