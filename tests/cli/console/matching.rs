//! When output counts as a match, and how input is typed.

use super::{program, session};
use crate::waiting::with_enough_time;

/// Defines `pause`, which waits for a key, so that what follows arrives in a read of its own.
const PAUSE: &str = "stty -echo -icanon; pause() { dd bs=1 count=1 >/dev/null 2>&1; }";

/// A lane that ends each `pause` once the text before it has been read.
fn resuming_after(texts: &[&str]) -> String {
    let steps = texts
        .iter()
        .map(|it| format!(r#"expect {it:?}; send key="space";"#));
    format!(
        r#"parallel exit="none" {{ lane "resume" {{ {} }}; }}"#,
        steps.collect::<String>()
    )
}

#[test]
fn exiting_without_the_expected_text_fails() {
    program("echo booting", r#"script { expect "passed"; }"#).fails_with(&[
        "pty exited with 0 too early",
        r#"step 1: expect "passed""#,
        "| booting",
    ]);
}

#[test]
fn a_panic_after_the_expected_text_fails() {
    let script = r#"fail-on regex="(?i)panicked at"; script { expect "passed"; }"#;
    for guest in [
        r"printf 'passed\nPanicked at x.rs\n'; cat",
        "echo passed; seq 3000; echo Panicked at x.rs",
        "echo passed; printf 'Panicked at x.rs'; cat",
    ] {
        program(guest, script).fails_with(&["fail-on", "matched: Panicked at x.rs"]);
    }
}

#[test]
fn fail_on_ends_the_wait_and_does_not_fire_on_half_a_word() {
    let resume = resuming_after(&["panic"]);
    let script =
        format!(r##"fail-on regex=#"\bpanic\b"#; script {{ {resume}; expect "never"; }}"##);
    let guest = format!("{PAUSE}; printf panic; pause; echo _handler set; echo a real panic; cat");
    program(&guest, &script).fails_with(&["matched: a real panic"]);
}

#[test]
fn the_echo_of_a_command_satisfies_nothing() {
    let steps = r#"send "true DONE panic; exit"; expect "DONE""#;
    // The terminal echoes for the first, a line editor for the second. Typed ahead, both may.
    for shell in ["sh -i", "bash --norc -i"] {
        let run = |prompt: &str| {
            let script =
                format!(r#"tools "bash"; fail-on "panic"; script {{ {prompt} {steps}; }}"#);
            program(&format!("export PS1='go> '; {shell}"), &script)
        };
        run(r#"expect "go> ";"#).fails_with(&["too early", "only the echo"]);
        // The echo may then have the prompt in its middle, and so lack the text.
        run("").fails_with(&["too early"]);
    }
}

#[test]
fn an_echo_that_comes_late_satisfies_nothing() {
    let guest = r#"stty -echo -icanon; printf 'go> '; read line; echo "$line""#;
    let script = r#"script { expect "go> "; send "say DONE"; expect "DONE"; }"#;
    program(guest, script).fails_with(&["too early", "only the echo"]);
    program(
        guest,
        &script.replace(r#"DONE"; e"#, r#"DONE" echo=#false; e"#),
    )
    .passes();
}

#[test]
fn an_answer_that_repeats_the_command_counts() {
    let script = r#"script { send "one"; send "two 二"; expect "one"; expect "two 二"; }"#;
    program("cat", script).passes();
    program(r#"while read line; do echo "got $line"; done"#, script).passes();
    let hidden = r#"script { expect "ready"; send "one"; expect "one"; }"#;
    program("stty -echo; echo ready; cat", hidden).passes();
}

#[test]
fn prompts_match_however_they_are_dressed() {
    let guest = r"printf '\033[1;32mfirst\033[0m>> '; pause
        printf '\nsec'; pause; printf 'ond\r'; pause
        printf '=\344\270'; pause; printf '\211$ '; pause";
    let script = r##"script {
        RESUME
        expect "first>> "; send key="space"
        expect regex=#"^second\r"#; send key="space"
        expect regex=#"^=(?<name>.)\$ $"#; send key="space"
        expect-exit 0
    }"##;
    let script = script.replace("RESUME", &resuming_after(&["sec", "="]));
    let run = program(&format!("{PAUSE}; {guest}"), &script).passes();
    assert_eq!(run.recorded("main", "name"), ["三"]);
}

#[test]
fn half_a_line_is_not_matched_early() {
    let guest = format!("{PAUSE}; printf n=12; pause; printf '34\nok'; pause; echo ' not'");
    let resume = resuming_after(&["n=12", "ok"]);
    let script =
        format!(r##"script {{ {resume}; expect regex=#"n=(?<n>\d+)"#; expect regex="^ok$"; }}"##);
    let run = program(&guest, &script).fails_with(&["too early", r#"step 3: expect regex="^ok$""#]);
    assert_eq!(run.recorded("main", "n"), ["1234"]);
}

#[test]
fn typing_waits_for_each_echo() {
    // A UART that holds one character: of all that has arrived, it keeps the first.
    let uart = r#"stty -echo -icanon -icrnl; echo ready
        while key=$(sleep 0.02; dd bs=99 count=1 2>/dev/null | cut -c1); [ "$key" != "$(printf '\r')" ]
        do printf %s "$key"; line=$line$key; done
        echo; echo "heard [$line]""#;
    let script = r#"script { expect "ready"; send "usertests"; expect "heard [usertests]"; }"#;
    program(uart, script).passes();
}

#[test]
fn a_hang_names_the_step_and_shows_the_last_lines() {
    for limit in [
        r#"timeout "LIMIT"; script { expect "mounting /"; expect "login"; }"#,
        r#"script { expect "mounting /"; expect "login" timeout="LIMIT"; }"#,
    ] {
        let shown = [r#"step 2: expect "login""#, "| mounting /"];
        times_out("echo mounting /; cat", limit, &shown);
    }
}

/// The program must have the time to print what the failure shows.
fn times_out(guest: &str, rest: &str, shown: &[&str]) {
    with_enough_time(|seconds| {
        let run = program(guest, &rest.replace("LIMIT", &format!("{seconds}s")));
        let run = run.fails_with(&[&format!("timed out after {seconds}s")]);
        shown.iter().all(|text| run.ran.stderr.contains(text))
    });
}

#[test]
fn a_flood_times_out_and_is_not_kept_in_memory() {
    times_out(
        "while :; do echo flood; done",
        r#"timeout "LIMIT"; script { expect "never"; }"#,
        &["| flood"],
    );
    // The parent of the program is the process that reads it.
    let guest = "head -c 70000000 /dev/zero | tr '\\0' x; echo; grep VmHWM /proc/$PPID/status";
    let run = program(
        guest,
        r##"script { expect regex=#"^VmHWM:[ \t]*(?<kb>\d+)"#; check "kb" max=50000; }"##,
    )
    .passes();
    assert!(run.log.len() < 40 << 20 && run.log.contains("left out]\nVmHWM"));
}

#[test]
fn keys_and_exit_codes() {
    let guest = "trap 'exit 7' INT; sh -c 'echo ready; exec cat'";
    let script = r#"script { expect "ready"; send key="ctrl-c"; expect-exit 7; }"#;
    program(guest, script).passes();
    program(guest, &script.replace('7', "0")).fails_with(&["pty exited with 7", "expect-exit 0"]);
    session(r#"pty "true""#).passes();
    session(r#"pty "false""#).fails_with(&["exited with 1"]);
}
