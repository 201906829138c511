use super::{ConsoleStep, Session, lower};
use crate::Kind;
use crate::reader::read;

fn session(source: &str) -> Session {
    read(source, |target| lower(target, Kind::Test))
        .unwrap()
        .unwrap()
}

#[test]
fn a_session_names_its_files_and_programs() {
    let session = session(
        r#"qemu arch="riscv64" kernel="k" bios="none" disk="" config="run.toml" { args "-accel" "kvm"; }
        pty "sh" "-i"
        script { repeat 2 { parallel { lane "a" { host "curl" "x"; }; }; }; }"#,
    );
    let plain = |texts: Vec<&crate::Text>| {
        texts
            .iter()
            .filter_map(|text| text.plain())
            .collect::<Vec<_>>()
    };
    assert_eq!(plain(session.input_files()), ["k", "run.toml"]);
    assert_eq!(
        plain(session.programs()),
        ["qemu-system-riscv64", "sh", "curl"]
    );
    assert!(session.wants_kvm());
}

#[test]
fn lanes_of_one_name_join() {
    let script = session(
        r#"pty "sh"
        script { parallel { lane "a" { set n=1; }; lane "b"; lane "a" { send "{{n}}"; }; }; }"#,
    );
    let [ConsoleStep::Parallel { lanes, .. }] = &*script.script.unwrap() else {
        panic!("one block was written");
    };
    let lengths: Vec<_> = lanes
        .iter()
        .map(|lane| (lane.name.as_str(), lane.steps.len()))
        .collect();
    assert_eq!(lengths, [("a", 2), ("b", 0)]);
}

#[test]
fn each_mistake_is_reported_once_at_its_place() {
    let endless = r#"lane "w" { repeat { expect "x"; }; }"#;
    let script = |steps: &str| {
        format!(
            "pty \"sh\"\nscript {{ {} }}",
            steps.replace("ENDLESS", endless)
        )
    };
    let serial = |line: &str, steps: &str| format!("serial {line}\nscript {{ {steps} }}");
    for (source, message, place) in [
        (
            script("parallel { ENDLESS; }"),
            "waits for lane `w`",
            "parallel",
        ),
        (
            script("parallel exit=any { ENDLESS; }"),
            "waits for lane `w`",
            "parallel",
        ),
        (
            script("parallel exit=none { ENDLESS; }; wait-all"),
            "waits for lane `w`",
            "wait-all",
        ),
        (
            script("parallel { lane a { parallel exit=none { ENDLESS; }; }; }; wait-all"),
            "lane `a/w`",
            "wait-all",
        ),
        (
            script("repeat 2 { wait-all; parallel exit=none { ENDLESS; }; }"),
            "waits for lane `w`",
            "wait-all",
        ),
        (
            script("parallel exit=none { ENDLESS; }; parallel { lane w { send x; }; }"),
            "never reached",
            "send",
        ),
        (script("repeat { send x; }"), "from ever ending", "repeat"),
        (
            script(r#"parallel { lane a { set n=1; }; lane b { send "{{n}}"; }; }"#),
            "no earlier step",
            "{{n}}",
        ),
        (
            script(r#"expect regex="(?<n>.){{n}}""#),
            "no earlier step",
            "{{n}}",
        ),
        (script(r#"expect regex="(""#), "unclosed group", "("),
        (script(r#"expect """#), "empty pattern", "\"\""),
        (script("expect"), "needs a text", "expect"),
        (script("expcet x"), "unknown setting", "expcet"),
        (script("send x on=b"), "not one of: pty", "b"),
        (script("send key=ctrl-1"), "unknown key", "ctrl-1"),
        (script("check n stat=p42"), "not one of", "p42"),
        ("script { send x; }".to_owned(), "needs a console", "script"),
        (
            serial("\"tcp://lab\"", ""),
            "is no serial line",
            "tcp://lab",
        ),
        (serial("\"telnet://lab:23\"", ""), "rfc2217://", "telnet"),
        (serial("x stop-autoboot=tpl", ""), "loading a kernel", "tpl"),
        (serial("x { ignore k; }", ""), "a run file", "ignore"),
        (serial("x", "expect-exit 0"), "no exit code", "expect-exit"),
        ("pty sh; pty cat".to_owned(), "two consoles", "pty"),
        ("qemu arch=arm link=lan".to_owned(), "must join two", "qemu"),
        (
            "serial \"/dev/x\"".to_owned(),
            "nothing says when",
            "serial",
        ),
    ] {
        let errors = read(&source, |target| lower(target, Kind::Test)).unwrap_err();
        let [error] = errors.as_slice() else {
            panic!("{source}: {errors:?}");
        };
        assert!(error.message.contains(message), "{source}: {error}");
        assert!(
            source[error.span.start..][..error.span.len].contains(place),
            "{source}: {error:?}"
        );
    }
}
