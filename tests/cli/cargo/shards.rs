//! `--shard`, on Cargo's test programs.

use super::Crates;

/// A library with a unit test, a doctest and four more programs.
fn one_crate(graph_kdl: &str) -> Crates {
    let project = Crates::new(graph_kdl);
    project.dep("", "//! ```\n//! ```\n#[test] fn unit() {}");
    project.write("crates/dep/examples/shown.rs", "fn main() {}");
    for name in ["a", "b", "c", "d"] {
        let source = format!(
            r#"#[test] fn {name}() {{
                assert!(std::env::current_exe().unwrap().with_file_name("../examples/shown").exists());
            }}"#
        );
        project.write(format!("crates/dep/tests/{name}.rs"), source);
    }
    project
}

/// The tests that pass in a shard.
fn passed(project: &Crates, arguments: &str) -> String {
    project.with(&[], &format!("test {arguments}")).exits(0);
    let log = project.graph("log //crates/dep:test").stdout;
    let lines = log.lines().filter(|line| line.contains("... ok"));
    let mut names = Vec::from_iter(lines.filter_map(|line| line.split(' ').nth(1)));
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn each_program_runs_in_one_shard_and_no_share_stands_for_all() {
    let project = one_crate("");
    let shard = |number| passed(&project, &format!("//crates/dep:test --shard {number}/3"));
    assert_eq!(
        [1, 2, 3].map(shard),
        ["a unit", "b c", "crates/dep/src/lib.rs d"]
    );

    project.write("crates/dep/tests/d.rs", "#[test] fn d() { panic!() }");
    let test =
        |options: &str| project.with(&[], &format!("test --json //crates/dep:test {options}"));
    assert_eq!(test("--shard 1/3").exits(0).executed(), 1);
    assert_eq!(test("--shard 1/3").exits(0).executed(), 0);
    test("").exits(1);
    test("--shard 2/3").exits(0);
    test("--shard 3/3").exits(1);
}

#[test]
fn a_test_that_a_target_waits_for_or_that_has_a_runner_stays_whole() {
    let project = one_crate(r#"test "after" { deps "//crates/dep:test"; sh "true"; }"#);
    let all = "a b c crates/dep/src/lib.rs d unit";
    assert_eq!(passed(&project, "after //crates/dep:test --shard 1/2"), all);

    project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'env'");
    assert_eq!(passed(&project, "//crates/dep:test --shard 1/2"), all);
    let second = project.with(&[], "test --json //crates/dep:test --shard 2/2");
    assert_eq!(second.exits(0).json()["targets"], serde_json::json!([]));
}
