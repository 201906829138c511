//! `cargo test` and nextest: Cargo's verdicts, in parallel, with each program cached.

use super::{Crates, USES_DEP};
use std::io::Write;
use std::net::TcpListener;
use std::thread;

#[test]
fn a_crate_gets_the_features_that_the_workspace_gives_it() {
    let project = Crates::new("");
    let library = r#"#[cfg(feature = "extra")] #[test] fn hidden() { panic!() }
        #[cfg(feature = "extra")] pub fn wrong() -> bool { 1 == 1 }"#;
    project.dep("[features]\nextra = []", library);
    project.app(USES_DEP, "fn main() {}");
    // As under plain Cargo, it needs nightly and is no part of the tests.
    project.write("crates/dep/benches/speed.rs", "#![feature(test)]");
    let test = || project.with(&[], "test --json //crates/dep:*");
    test().exits(0);

    let extra = USES_DEP.replace(" }", ", features = ['extra'] }");
    project.app(&extra, "fn main() {}");
    let ran = test().exits(1).says("hidden ... FAILED");
    assert_eq!(ran.status("//crates/dep:clippy"), "failed");
    for alone in [
        r#"crate "*" { workspace-features #false; }"#,
        r#"crate "app" { target "riscv64gc-unknown-none-elf"; }"#,
    ] {
        project.write("graph.kdl", alone);
        test().exits(0);
    }
}

#[test]
fn test_programs_of_one_crate_and_of_two_run_at_once() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let test = format!(
        r#"#[test] fn meets() {{
            let mut server = std::net::TcpStream::connect("{}").unwrap();
            std::io::Read::read_exact(&mut server, &mut [0]).unwrap();
        }}"#,
        server.local_addr().unwrap()
    );
    thread::spawn(move || {
        for client in Vec::from_iter(server.incoming().take(3)) {
            client.unwrap().write_all(b"!").unwrap();
        }
    });
    let project = Crates::new(r#"crate "*" { timeout "5m"; }"#);
    project.app("", &test).dep("", &test);
    project.write("crates/dep/tests/other.rs", &test);
    project.with(&[], "test -j3 //crates/...:test").exits(0);
}

#[test]
fn a_test_program_runs_again_only_if_what_it_used_has_changed() {
    let project = Crates::new("");
    let reads = |name: &str| {
        format!(
            r#"#[test] fn reads() {{
                assert_ne!(std::fs::read_to_string("tests/{name}.txt").unwrap(), "bad");
                let now = std::time::SystemTime::now();
                std::io::Write::write_all(&mut std::io::stderr(), format!("{name} at {{now:?}}\n").as_bytes()).unwrap();
                assert!(std::env::var("RUST_LOG").is_err());
            }}"#
        )
    };
    project.dep("[lib]\ntest = false\ndoctest = false", "");
    for name in ["one", "two"] {
        project.write(format!("crates/dep/tests/{name}.rs"), reads(name));
        project.write(format!("crates/dep/tests/{name}.txt"), "good");
    }
    let times = |options: &str| {
        project
            .with(&[], &format!("test //crates/dep:test {options}"))
            .exits(0);
        let log = project.graph("log //crates/dep:test").stdout;
        ["one at", "two at"].map(|it| {
            log.split_once(it)
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .to_owned()
        })
    };
    let first = times("");
    project.write("crates/dep/tests/two.txt", "fine");
    let second = times("");
    assert!(
        second[0] == first[0] && second[1] != first[1],
        "{first:?} {second:?}"
    );
    assert_ne!(times("--rerun")[0], first[0]);

    let ran = project.with(&[("RUST_LOG", "debug")], "test //crates/dep:test");
    ran.exits(1).says("tests/one.rs").says("RUST_LOG");
    project.swap("crates/dep/tests/one.txt", "good", "bad");
    project.with(&[], "test //crates/dep:test").exits(1);
}

#[test]
fn some_tests_never_stand_for_all_and_junit_tells_packages_apart() {
    let project = Crates::new(r#"test "all" { cargo "test" "--workspace" "--test" "cli"; }"#);
    project.app("", "fn main() {}").dep("", "");
    project
        .write(
            "crates/app/tests/cli.rs",
            "#[test] fn same() { panic!() } #[test] fn good() {}",
        )
        .write("crates/dep/tests/cli.rs", "#[test] fn same() {}");
    project.with(&[], "test all -- good").exits(0);
    project.with(&[], "test all --junit all.xml").exits(1);
    let report = project.read("all.xml");
    let case = |package: &str| {
        let start = format!(r#"name="same" classname="//:all {package} (tests/cli.rs)" time="#);
        let rest = report.split_once(&start).expect(&report).1;
        rest.split("<testcase").next().unwrap().contains("<failure")
    };
    assert_eq!([case("app"), case("dep")], [true, false]);

    project.write("crates/app/tests/cli.rs", "#[test] fn good() {}");
    project.with(&[], "test all").exits(0);
    let some = project.with(&[], "test all -- --no-such-option").exits(1);
    some.says("graph test //:all -- --no-such-option");
    assert_eq!(project.with(&[], "test --json all").exits(0).executed(), 0);
}

#[test]
fn a_configured_runner_and_a_harness_of_its_own_are_left_as_they_are() {
    let project = Crates::new("");
    let manifest = "[lib]\nharness = false\ndoctest = false";
    let main = r#"fn main() {
        assert_eq!(std::env::args().count(), 1);
        assert!(std::env::var("BY_RUNNER").is_err(), "through the runner");
    }"#;
    project.dep(manifest, main);
    project.with(&[], "test //crates/dep:test").exits(0);
    let runner = "[target.'cfg(unix)']\nrunner = 'env BY_RUNNER=1'";
    project.write(".cargo/config.toml", runner);
    let ran = project.with(&[], "test //crates/dep:test");
    ran.exits(1).says("through the runner");
}

#[test]
fn nextest_keeps_its_configuration_and_lists_each_test() {
    let project = Crates::new(r#"test "unit" { cargo "nextest" "run" "--no-fail-fast"; }"#);
    let tests = r#"#[test] fn good() {} #[test] fn bad() { panic!("the reason") }"#;
    project.dep("", tests).write(
        ".config/nextest.toml",
        "[profile.default]\nretries = 1\njunit.path = 'own.xml'",
    );
    project.with(&[], "test unit --junit all.xml").exits(1);
    let report = project.read("all.xml");
    for part in [
        r#"tests="2""#,
        r#"failures="1""#,
        r#"name="good" classname="//:unit dep" time="#,
        "the reason",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }
    project.with(&[], "test unit -- good").exits(0);
    assert!(
        project
            .read("graph-out/unit/default/own.xml")
            .contains("good")
    );
}

#[test]
fn a_program_that_fails_under_rerun_loses_its_pass() {
    let project = Crates::new("");
    // No key holds whether a process is there.
    let mut cat = project.program("cat");
    let mut cat = cat.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let source = format!(
        r#"#[test] fn t() {{ std::fs::metadata("/proc/{}").unwrap(); }}"#,
        cat.id()
    );
    project.dep("[lib]\ndoctest = false", &source);
    project.with(&[], "test //crates/dep:test").exits(0);
    cat.wait().unwrap();
    for options in ["--rerun", ""] {
        project
            .with(&[], &format!("test //crates/dep:test {options}"))
            .exits(1);
    }
}

#[test]
fn no_test_passes_because_files_were_hidden_from_it() {
    let project = Crates::new("");
    let source = r#"#[test] fn pages() {
        for page in std::fs::read_dir("docs").into_iter().flatten() {
            assert_ne!(std::fs::read_to_string(page.unwrap().path()).unwrap(), "BROKEN");
        }
    }"#;
    project.dep("[lib]\ndoctest = false", source);
    let test = || project.with(&[], "test //crates/dep:test");
    let line = r#"inputs "crates/dep/docs/**""#;
    test().exits(0);
    // First the whole folder is hidden, and then one name in it.
    for file in ["guide.md", "book.toml"] {
        project.write(format!("crates/dep/docs/{file}"), "");
        test().exits(1).says(line);
    }
    project.write("graph.kdl", format!("crate dep {{ {line}; }}"));
    test().exits(0);
    project.write("crates/dep/docs/guide.md", "BROKEN");
    test().exits(1).says("BROKEN");
}

#[test]
fn no_setting_turns_a_failure_into_a_pass() {
    let doctest = "/// ```\n/// panic!()\n/// ```\npub fn f() {}";
    for (settings, config, source) in [
        (
            r#"cargo "test" "-q""#,
            "term.progress = { when = 'always', width = 80 }",
            "#[test] fn it() { panic!() }",
        ),
        (
            r#"cargo "test"; env TMPDIR="$CARGO_TARGET_DIR""#,
            "",
            doctest,
        ),
    ] {
        let project = Crates::new(&format!(r#"test "it" {{ {settings}; }}"#));
        project.dep("", source).write(".cargo/config.toml", config);
        project.with(&[], "test //:it").exits(1).says("FAILED");
    }
}

#[test]
fn a_failed_test_is_shown_from_the_middle_of_a_long_log() {
    let project = Crates::new("");
    let passing = String::from_iter((0..200).map(|it| format!("#[test] fn t{it}() {{}}")));
    let failing = r#"#[test] fn wrong() { panic!("the cause") }"#;
    project
        .dep("", &format!("{passing} {failing}"))
        .write("crates/dep/tests/later.rs", passing);
    let ran = project.with(&[], "test //crates/dep:test").exits(1);
    ran.says("test wrong of dep (src/lib.rs) failed")
        .says("the cause");
}
