//! Consoles that end while the script waits for something else.

use super::images::printing_then;
use super::{program, session, session_with};

#[test]
fn an_end_fails_a_script_that_sleeps_or_waits_for_the_host() {
    for wait in [r#"sleep "1h""#, r#"host "sleep" "3600""#] {
        let script = format!(r#"script {{ expect "up"; {wait}; }}"#);
        program("echo up", &script).fails_with(&["pty exited with 0", "step 2", "`expect-exit`"]);
        program("echo up; kill -9 $$", &script).fails_with(&["killed by signal 9"]);
    }
}

#[test]
fn an_end_fails_a_script_that_waits_on_another_console() {
    let consoles = r#"pty "echo" "up" name="server"; pty "cat" name="client""#;
    let script = |steps: &str| session(&format!("{consoles}\nscript on=\"client\" {{ {steps}; }}"));
    script(r#"expect "never""#).fails_with(&["server exited with 0", r#"expect "never""#]);
    script(r#"parallel { lane "a" { sleep "1h"; }; }"#).fails_with(&["of lane a"]);
    script(r#"expect-exit 0 on="server"; send "hello"; expect "hello""#).passes();
}

#[test]
fn a_script_may_expect_the_end_before_or_after_it_waits() {
    // `b` speaks once `a` has been reaped, and so once the script knows of that end.
    let consoles = r#"pty "sh" "-c" "echo $$ > $TMPDIR/a; echo up; exit 3" name="a"
        pty "sh" "-c" "until [ -s $TMPDIR/a ] && ! kill -0 $(cat $TMPDIR/a); do sleep 0.01; done; cat" name="b""#;
    let script = |steps: &str| {
        let steps = steps.replace("WAIT", r#"expect "No such process" on="b"; sleep "1ms""#);
        session(&format!("{consoles}\nscript {{ {steps}; }}"))
    };
    script("expect-exit 3; WAIT").passes();
    script("WAIT; expect-exit 3").passes();
    script("WAIT; expect-exit 0").fails_with(&["a exited with 3"]);
    let beside = r#"parallel exit="none" { lane "end" { FIRST; expect-exit 3; }; }; WAIT"#;
    script(&beside.replace("FIRST", r#"expect "up""#)).passes();
    script(&beside.replace("FIRST", r#"expect "never""#)).fails_with(&["a exited with 3"]);
}

#[test]
fn a_guest_that_resets_or_powers_off_fails_a_soak_test() {
    // PSCI's call 9 resets the machine, and 8 switches it off.
    for (call, args, said) in [
        (9, "", "the guest reset"),
        (8, r#"args "-no-shutdown";"#, "the guest shut down"),
    ] {
        // mov w0, call; movk w0, 0x8400 << 16; hvc 0
        let kernel = printing_then(
            "aarch64",
            "up\n",
            &[0x5280_0000 | call << 5, 0x72b0_8000, 0xd400_0002],
        );
        let body = format!(
            r#"qemu arch="aarch64" kernel="k" {{ {args} }}; script {{ expect "up"; sleep "1h"; }}"#
        );
        session_with(&body, &[("k", &kernel)]).fails_with(&[said, r#"sleep "1h""#]);
    }
}

#[test]
fn a_program_that_crashes_after_its_last_words_fails() {
    let script = r#"script { expect "done"; }"#;
    program("echo done; kill -SEGV $$", script).fails_with(&["killed by signal 11"]);
    program("echo cannot start; exit 1", "script { }").fails_with(&["exited with 1"]);
    program("echo done", script).passes();
    program(
        "echo up; cat",
        r#"script { expect "up"; send key="ctrl-c"; }"#,
    )
    .passes();
}
