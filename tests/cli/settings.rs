//! The settings and flags that users of make rely on.

use crate::project::{GRAPH, Project, Ran};
use crate::waiting::SLOT_STATE;

#[test]
fn a_failure_stops_the_build_unless_it_keeps_going() {
    let project = Project::new(
        r#"
        build "bad" { run "false"; }
        build "needs-bad" { deps ":bad"; run "true"; }
        build "other" { run "true"; }
        "#,
    );
    let statuses = |flags| {
        let ran = project.graph(&format!("build --json -j1 {flags}")).exits(1);
        ["//:bad", "//:needs-bad", "//:other"].map(|label| ran.status(label))
    };
    assert_eq!(statuses(""), ["failed", "skipped", "skipped"]);
    assert_eq!(statuses("-k"), ["failed", "skipped", "built"]);
    assert_eq!((project.build("other"), project.build("-B other")), (0, 1));
}

#[test]
fn wildcards_leave_out_tasks_manual_targets_and_what_tags_exclude() {
    let project = Project::new(
        r#"
        build "plain" { run "true"; }
        build "slow" { tags "slow"; run "true"; }
        build "held" { tags "manual"; run "true"; }
        test "check" { run "true"; }
        task "deploy" { run "true"; }
        group "all" { deps ":plain" ":check" ":deploy"; }
        "#,
    );
    let taken = |arguments: &str| {
        let json = project
            .graph(&format!("{arguments} --json"))
            .exits(0)
            .json();
        let mut labels: Vec<&str> = json["targets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|target| &target["label"].as_str().unwrap()[3..])
            .collect();
        labels.sort_unstable();
        labels.join(" ")
    };
    assert_eq!(taken("build //..."), "plain slow");
    assert_eq!(taken("build //... --without-tag slow"), "plain");
    assert_eq!(taken("build //:* --tag slow"), "slow");
    assert_eq!(taken("test //..."), "check");
    assert_eq!(taken("build held all"), "all check deploy held plain");
}

#[test]
fn a_task_always_runs_with_the_callers_environment_and_may_run_graph() {
    let project = Project::new(&format!(
        r#"
        task "generate" {{ sh "echo $WORD > generated"; }}
        build "copy" {{ inputs "generated"; run "cp" "generated" "{{{{out}}}}"; }}
        task "both" {{ deps ":generate"; sh "{GRAPH} build copy; echo \"$@\" >> ran"; }}
        "#
    ));
    for word in ["one", "two"] {
        Ran::from(
            project
                .command("run both -- 'a b'")
                .env("WORD", word)
                .output()
                .unwrap(),
        )
        .exits(0);
        assert_eq!(project.read("graph-out/copy/generated").trim(), word);
    }
    assert_eq!(project.read("ran"), "a b\na b\n");
}

#[test]
fn a_late_pass_is_flaky_and_is_not_cached() {
    let project = Project::new(
        r#"test "second-time" { sandbox #false; retries 2; sh "test -e tried || { touch tried; false; }"; }"#,
    );
    assert_eq!(
        project.graph("test --json").exits(0).json()["targets"][0]["flaky"],
        true
    );
    assert_eq!(project.graph("test --json").exits(0).executed(), 1);
}

#[test]
fn each_gives_a_verdict_for_each_file_and_works_over_outputs() {
    let project = Project::new(
        r#"
        build "split" { inputs "words"; sh "for word in $(cat words); do echo $word > {{out}}/$word.txt; done"; }
        test "known" { each "{{:split/*.txt}}"; inputs "expected/{{stem}}"; run "cmp" "{{file}}" "expected/{{stem}}"; }
        "#,
    );
    project
        .write("words", "a b")
        .write("expected/a", "a\n")
        .write("expected/b", "wrong\n");
    project.graph("test").exits(1).says("1 passed, 1 failed");
    project.write("expected/b", "b\n");
    assert_eq!(project.graph("test --json").exits(0).executed(), 1);
}

#[test]
fn an_input_of_an_each_over_outputs_may_be_a_folder() {
    let project = Project::new(
        r#"build "names" { sh "touch {{out}}/a.txt"; }
        test "it" {
            each "{{:names/*.txt}}"
            inputs "cases/{{stem}}" "more/{{stem}}/**"
            sh "cmp cases/{{stem}}/deep/one more/{{stem}}/two"
        }"#,
    );
    project
        .write("cases/a/deep/one", "")
        .write("more/a/two", "");
    project.graph("test").exits(0);
}

#[test]
fn writable_inputs_are_a_private_copy_with_files_where_a_tool_expects_them() {
    let project = Project::new(
        r#"
        build "image" { sh "echo disk > {{out}}/root.img"; }
        build "use" {
            inputs "conf/**"
            inputs "{{:image/root.img}}" at="tmp/rootfs.img"
            sh "echo more >> conf/a; echo more >> tmp/rootfs.img; cat conf/a tmp/rootfs.img > {{out}}/seen"
        }
        "#,
    );
    project.write("conf/a", "a\n").build("use");
    assert_eq!(project.read("graph-out/use/seen"), "a\nmore\ndisk\nmore\n");
    assert_eq!(
        (
            project.read("conf/a"),
            project.read("graph-out/image/root.img")
        ),
        ("a\n".into(), "disk\n".into())
    );
}

#[test]
fn a_secret_reaches_the_action_and_neither_a_log_a_key_nor_the_cache() {
    let project = Project::new(
        r#"
        build "prints" { secret-env "TOKEN"; sh "echo token=$TOKEN"; }
        build "writes" { secret-env "TOKEN"; sh "echo $TOKEN > {{out}}/leak"; }
        "#,
    );
    let build = |token| {
        Ran::from(
            project
                .command("build --json")
                .env("TOKEN", token)
                .output()
                .unwrap(),
        )
        .exits(0)
    };
    assert!(
        !build("hunter2-first")
            .says("token=***")
            .stderr
            .contains("hunter2")
    );
    assert_eq!(build("hunter2-second").status("//:prints"), "built");
    let grep = project
        .program("grep")
        .args(["-rq", "hunter2", "graph-out/.graph/database"])
        .arg(project.cache())
        .status()
        .unwrap();
    assert_eq!(grep.code(), Some(1));
}

#[test]
fn a_fetch_is_keyed_by_its_hash_alone() {
    const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let project = Project::empty();
    project.write("../mirror/blob", "");
    let fetch = |path: &str, hash: &str| {
        let url = format!("file://{}/{path}", project.outside.path().display());
        project
            .write(
                "graph.kdl",
                format!("fetch \"it\" url={url:?} sha256={hash:?}"),
            )
            .graph("build --json")
    };
    fetch("mirror/blob", &"0".repeat(64)).exits(1).says(EMPTY);
    assert_eq!(fetch("mirror/blob", EMPTY).exits(0).executed(), 1);
    assert_eq!(fetch("elsewhere/blob", EMPTY).exits(0).executed(), 0);
    assert_eq!(project.read("graph-out/it/blob"), "");
}

#[test]
fn make_above_and_below_share_one_limit() {
    // `waits` keeps one slot until `graph` has ended, and `graph` itself has another.
    let makefile = format!(
        "above: waits graph\nwaits: fifo\n\t@cat fifo\nfifo:\n\t@mkfifo fifo\ngraph: fifo\n\t+@{GRAPH} build; s=$$?; echo > fifo; exit $$s\nbelow:\n\t+@bash state >> seen\n"
    );
    for (limit, state) in [("-j2", "taken\n"), ("-j3", "free\n")] {
        let project =
            Project::new(r#"build "a" { sandbox #false; sh "bash state > seen; make -j below"; }"#);
        project
            .write("Makefile", &makefile)
            .write("state", SLOT_STATE);
        let make = project.program("make").args([limit, "above"]).output();
        Ran::from(make.unwrap()).exits(0);
        assert_eq!(project.read("seen"), state.repeat(2), "{limit}");
    }
}

#[test]
fn a_tasks_arguments_reach_what_cargo_runs_and_are_never_dropped() {
    let project =
        Project::new(r#"task "app" { cargo "run" "-q"; }; task "console" { pty "true"; }"#);
    project
        .write(
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n",
        )
        .write(
            "src/main.rs",
            r#"fn main() { print!("{:?}", std::env::args().nth(1)) }"#,
        );
    project
        .graph("run //:app -- --flag")
        .exits(0)
        .says(r#"Some("--flag")"#);
    project
        .graph("run console -- --flag")
        .exits(1)
        .says("takes no arguments");
}

#[test]
fn testing_only_targets_that_are_no_tests_is_a_mistake() {
    let project = Project::new(r#"build "app" { run "true"; }"#);
    project
        .graph("test app")
        .exits(2)
        .says("there is no test in //:app");
    project
        .graph("test //...")
        .exits(2)
        .says("there is no test in //...");
}

#[test]
fn an_unplugged_serial_line_is_the_fault_of_the_infrastructure() {
    let project =
        Project::new(r#"test "t" { serial "unplugged" baud=9600; script { expect "a"; }; }"#);
    project
        .graph("test")
        .exits(3)
        .says("cannot open the serial line unplugged");
}

#[test]
fn more_jobs_than_the_limit_on_open_files_allows_still_pass() {
    // Each action waits until all have started.
    let gathers = r#"test "t" { each "s/*"; sandbox #false; sh "touch {{file}}.up; until [ -e all ]; do [ $(ls s/*.up | wc -l) = 20 ] && touch all || sleep 0.05; done"; }"#;
    for (kdl, limit) in [
        (gathers, "-Sn"),
        (r#"test "t" { each "s/*"; run "true"; }"#, "-n"),
    ] {
        let project = Project::new(kdl);
        (0..20).for_each(|file| _ = project.write(format!("s/{file}"), ""));
        let script = format!("ulimit {limit} 80; exec \"$0\" test -j20");
        let mut shell = project.program("sh");
        let graph = shell.args(["-c", &script, GRAPH]);
        Ran::from(graph.output().unwrap())
            .exits(0)
            .says("20 passed");
    }
}

#[test]
fn the_callers_umask_and_stack_limit_do_not_reach_an_action() {
    let project =
        Project::new(r#"build "a" { sh "umask > {{out}}/mask; ulimit -s > {{out}}/stack"; }"#);
    let mut shell = project.program("sh");
    let graph = shell.args(["-c", "umask 077; ulimit -Ss 4096; exec \"$0\"", GRAPH]);
    Ran::from(graph.output().unwrap()).exits(0);
    assert_eq!(project.read("graph-out/a/mask"), "0022\n");
    assert_eq!(project.read("graph-out/a/stack"), "8192\n");
}
