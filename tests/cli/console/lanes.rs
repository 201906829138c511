//! Lanes, recorded values and checks.

use super::{program, session};

/// Answers each line with `<line>`, and does not echo.
const ANSWERS: &str = r#"stty -echo; echo ready; while read line; do echo "<$line>"; done"#;

fn steps(steps: &str) -> super::Run {
    program(
        ANSWERS,
        &format!("script {{\n expect \"ready\"\n {steps}\n}}"),
    )
}

#[test]
fn lanes_run_together_and_each_in_order() {
    // Neither lane can end unless the other runs in between.
    let run = steps(
        r#"parallel {
            lane "a" { send "1"; expect "<2>"; }
            lane "b" { expect "<1>"; parallel { lane "c" { send "2"; expect regex="<(?<last>3)>"; }; }; }
            lane "a" { send "3"; }
        }
        send "after {{last}}"; expect regex="<(?<next>.*)>""#,
    );
    let run = run.passes();
    assert_eq!(run.recorded("b/c", "last"), ["3"]);
    assert_eq!(run.recorded("main", "next"), ["after 3"]);
}

#[test]
fn any_and_none_leave_lanes_running_until_wait_all() {
    let script = r#"parallel exit="any" { lane "quick" { send "1"; }; lane "slow" { expect regex="<(?<n>2)>"; }; }
        parallel exit="none" { lane "slow" { expect regex="<(?<n>3)>"; }; }
        send "2"; expect "<2>"; send "3"; wait-all"#;
    assert_eq!(steps(script).passes().recorded("slow", "n"), ["2", "3"]);

    let stuck = r#"parallel exit="none" { lane "stuck" { expect "never"; }; }; send key="ctrl-d"; expect-exit 0"#;
    steps(stuck).passes();
    steps(&format!("{stuck}; wait-all")).fails_with(&["too early", "of lane stuck"]);
}

#[test]
fn a_recorded_value_feeds_later_steps_as_plain_text() {
    let run = steps(
        r#"set word="a"
        repeat 3 { send "{{word}}."; expect regex="<(?<word>.*)>"; }
        send "axxx"; send "{{word}} it"; expect regex="<{{word}} ?(?<rest>.*)>"
        host "test" "{{word}}" "=" "a...""#,
    );
    let run = run.passes();
    assert_eq!(run.recorded("main", "word"), ["a.", "a..", "a..."]);
    assert_eq!(run.recorded("main", "rest"), ["it"]);
    steps(r#"host "false""#).fails_with(&["exited with 1", "host false"]);
}

#[test]
fn checks_judge_all_that_a_background_lane_recorded() {
    let checked = |check: &str| {
        let script = r##"script {
            parallel exit="none" { lane "watch" { repeat { expect regex=#"^(?<us>\d+)$"#; }; }; }
            expect "done"
            CHECK
        }"##;
        program("seq 200; echo done", &script.replace("CHECK", check))
    };
    let run = checked(r#"check "us" stat="p99" max=198; check "us" stat="count" min=200"#).passes();
    let stats = serde_json::json!({"count": 200.0, "min": 1.0, "mean": 100.5, "p50": 100.0, "p95": 190.0, "p99": 198.0, "max": 200.0});
    assert_eq!(run.results["stats"]["us"], stats);
    checked(r#"check "us" stat="p99" max=197"#).fails_with(&[
        "p99 of us is 198, above the limit of 197",
        "p95",
        "100.5",
    ]);
    checked(r#"check "us" min=2"#).fails_with(&["min of us is 1, below the limit of 2"]);
    checked(r#"check "ms" max=1"#).fails_with(&["nothing was recorded as `ms`"]);
    steps(r#"send "fast"; expect regex="<(?<us>.*)>"; check "us""#)
        .fails_with(&["is not a number"]);
}

#[test]
fn a_script_that_never_waits_still_times_out() {
    let spin = r#"timeout "1s"; script { repeat 1000000000000 { set n="1"; }; }"#;
    program("cat", spin).fails_with(&["timed out after 1s"]);
}

#[test]
fn several_consoles_share_a_script_and_a_log() {
    let run = session(
        r#"pty "sh" "-c" "echo key=42; cat" name="a"
        pty "sh" "-c" "read key; echo oops, got $((key + 1))" name="b"
        fail-on "oops" on="a"
        script {
            expect regex="key=(?<key>.*)" on="a"
            parallel { lane "other" on="b" { send "{{key}}"; expect "got 43"; }; }
        }"#,
    );
    assert_eq!(run.passes().log, "a| key=42\nb| 42\nb| oops, got 43\n");
}

#[test]
fn a_check_does_not_pass_on_what_a_flood_left_of_its_values() {
    let script = r##"script {
        expect-exit 0
        expect regex=#"us=(?<us>\d+)"#
        check "us" max=500
    }"##;
    program(
        "echo us=900; head -c 14000000 /dev/zero | tr '\\0' x; echo us=1",
        script,
    )
    .fails_with(&["values of `us` may be missing"]);
}

#[test]
fn a_script_may_be_longer_than_one_argument_of_a_program() {
    let steps: String = (1..=2000).map(|it| format!("expect \"é{it}\"\n")).collect();
    program("seq -f é%g 2000", &format!("script {{\n{steps}}}")).passes();
}

#[test]
fn a_background_lane_judges_all_that_came_before_the_script_s_end() {
    let script = r##"script {
        parallel exit="none" { lane "watch" { repeat { expect regex=#"^(?<us>\d+)$"#; check "us" max=49; }; }; }
        expect "done"
    }"##;
    program("echo \"$(seq 49; echo done)\"", script).passes();
    program("echo \"$(seq 50; echo done)\"", script).fails_with(&["max of us is 50"]);
}
