//! `--junit`, `--shard`, `--profile` and `--report`.

use crate::project::{Project, Ran};
use crate::waiting::{GATE, Job, reaches_gate};
use quick_junit::{Report, TestCaseStatus};
use rustix::process::{Signal, kill_process};
use serde_json::Value;

/// A line for each case.
fn cases(project: &Project, path: &str) -> String {
    let report = Report::deserialize_from_str(&project.read(path)).unwrap();
    let cases = report
        .test_suites
        .iter()
        .flat_map(|suite| &suite.test_cases);
    let lines = cases.map(|case| {
        let status = match &case.status {
            TestCaseStatus::Success { flaky_runs } if !flaky_runs.is_empty() => "flaky".into(),
            TestCaseStatus::Success { .. } if !case.properties.is_empty() => "cached".into(),
            TestCaseStatus::Success { .. } => "passed".into(),
            TestCaseStatus::NonSuccess { kind, .. } => format!("{kind:?}").to_lowercase(),
            TestCaseStatus::Skipped { .. } => "skipped".into(),
        };
        let class = case.classname.as_ref().unwrap().as_str();
        format!("{class} > {}: {status}\n", case.name.as_str())
    });
    let mut lines: Vec<String> = lines.collect();
    lines.sort();
    lines.concat()
}

#[test]
fn junit_has_every_verdict_and_is_written_where_the_user_is() {
    let project = Project::new(
        r#"
        test "files" { each "cases/*"; sh "cat {{file}}; grep -q good {{file}}"; }
        build "broken" { sh "false"; }
        test "after" { deps ":broken"; sh "true"; }
        test "toolless" { run "no-such-program"; }
        "#,
    );
    project
        .write("cases/a&b", "good")
        .write("cases/c", "<bad>]]>\0\u{ffff}\x1b[31m");
    let run = || {
        let mut command = project.command("test -k --junit out/junit.xml");
        Ran::from(command.current_dir(project.path("cases")).output().unwrap())
    };
    project.write(".gitignore", "out\n");
    run().exits(1);
    run().exits(1);
    insta::assert_snapshot!(cases(&project, "cases/out/junit.xml"), @r"
    //:after > //:after: skipped
    //:broken > //:broken: error
    //:files > cases/a&b: cached
    //:files > cases/c: failure
    //:toolless > //:toolless: error
    ");
    let xml = project.read("cases/out/junit.xml");
    assert!(xml.contains("&lt;bad&gt;]]&gt;\u{fffd}\n"), "{xml}");
}

#[test]
fn junit_lists_the_single_tests_of_cargo_from_the_cache_too() {
    let project = Project::new(r#"test "t" { cargo "test" "--lib" package="a"; }"#);
    let tests = "#[test] fn adds() {} #[test] #[ignore] fn slow() {}";
    project.write(
        "Cargo.toml",
        "[package]\nname = \"a\"\nedition = \"2024\"\n[workspace]\n",
    );
    project
        .write("src/lib.rs", tests)
        .write(".gitignore", "*.xml\n");
    project.write(
        "Cargo.lock",
        "version = 4\n[[package]]\nname = \"a\"\nversion = \"0.0.0\"\n",
    );
    project.graph("test t").exits(0);
    assert_eq!(
        project
            .graph("test t --json --junit j.xml")
            .exits(0)
            .executed(),
        0
    );
    insta::assert_snapshot!(cases(&project, "j.xml"), @r"
    //:t a (src/lib.rs) > adds: cached
    //:t a (src/lib.rs) > slow: skipped
    ");
    project.write(
        "src/lib.rs",
        format!("{tests} #[test] fn breaks() {{ panic!(\"oh dear\") }}"),
    );
    project.graph("test t --junit j.xml").exits(1);
    insta::assert_snapshot!(cases(&project, "j.xml"), @r"
    //:t a (src/lib.rs) > adds: passed
    //:t a (src/lib.rs) > breaks: failure
    //:t a (src/lib.rs) > slow: skipped
    ");
    assert!(project.read("j.xml").contains("oh dear"));
}

#[test]
fn a_mistake_replaces_the_reports_of_the_build_before() {
    let project = Project::new(r#"test "t" { sh "true"; }"#);
    let files = "--junit j.xml --profile p.json --report r.html";
    project.graph(&format!("test {files}")).exits(0);
    project.graph(&format!("test nowhere {files}")).exits(2);
    assert_eq!(cases(&project, "j.xml"), "graph > the build: error\n");
    assert!(project.read("r.html").contains("The build failed"));
    assert!(spans(&project).is_empty());
    let ran = project.graph("test --json --junit j.xml/x").exits(3);
    assert_eq!(ran.says("cannot write `j.xml/x`").json()["ok"], false);
}

#[test]
fn shards_are_even_and_owe_nothing_to_the_cache() {
    let project = Project::new(
        r#"
        test "t{{n}}" { matrix { n 1 2 3 4 5 6 7; }; sh "true"; }
        group "some" { deps ":t1" ":t2" ":t3"; }
        "#,
    );
    let shard = |number: usize| -> Vec<String> {
        let json = project
            .graph(&format!("test some //... --json --shard {number}/3"))
            .exits(0)
            .json();
        let targets = json["targets"].as_array().unwrap().iter();
        targets
            .map(|it| it["label"].as_str().unwrap().to_owned())
            .collect()
    };
    let cold = [1, 2, 3].map(shard);
    assert_eq!(cold.each_ref().map(Vec::len), [3, 2, 2]);
    let mut all = cold.concat();
    all.sort();
    assert_eq!(all, [1, 2, 3, 4, 5, 6, 7].map(|n| format!("//:t{n}")));
    assert_eq!([1, 2, 3].map(shard), cold);
    project
        .graph("test --shard 8/8")
        .exits(0)
        .says("0 passed, 0 failed");
    for wrong in ["0/3", "4/3", "1", "1/0"] {
        project
            .graph(&format!("test --shard {wrong}"))
            .exits(2)
            .says("as in `1/4`");
    }
}

fn spans(project: &Project) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&project.read("p.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| event["ph"] == "X").cloned().collect()
}

#[test]
fn the_trace_has_lanes_without_overlap_and_the_critical_path() {
    // `slow` ends only after `other` and the start of what follows that.
    let project = Project::new(
        r#"
        build "other" { sh "true"; }
        build "next" { sh "touch {{out}}/done"; deps ":other"; }
        build "slow" { sandbox #false; sh "until [ -e graph-out/next/done ]; do sleep 0.01; done"; }
        group "middle" { deps ":slow"; }
        build "last" { deps ":middle" ":other"; sh "true"; }
        build "top" { deps ":last" ":next"; sh "true"; }
        "#,
    );
    project.build("-j2 --profile p.json");
    let spans = spans(&project);
    let number = |span: &Value, key: &str| span[key].as_u64().unwrap();
    let end = |span: &Value| number(span, "ts") + number(span, "dur");
    for (at, span) in spans.iter().enumerate() {
        let mut before = spans[..at].iter().filter(|it| it["tid"] == span["tid"]);
        assert!(before.all(|it| end(it) <= number(span, "ts")));
    }
    let last_of = |names: [&'static str; 2]| {
        let end_of = |name: &&str| end(spans.iter().find(|it| it["name"] == *name).unwrap());
        names.into_iter().max_by_key(end_of).unwrap()
    };
    let expected = match last_of(["//:next", "//:last"]) {
        "//:last" => ["//:slow", "//:last", "//:top"],
        _ => ["//:other", "//:next", "//:top"],
    };
    let critical = spans.iter().filter(|it| it["args"]["critical"] == true);
    assert_eq!(critical.map(|it| &it["name"]).collect::<Vec<_>>(), expected);
    assert_eq!(spans.len(), 5);
}

#[test]
fn the_page_has_it_all_stands_alone_and_keeps_text_as_text() {
    let project = Project::new(
        r#"
        build "files" { each "in/*"; outputs "{{stem}}"; sh "tee {{out}}/{{stem}} < {{file}}"; }
        test "bad" { deps ":files"; sh "echo '</pre><script>'; false"; }
        test "timed" {
            pty "sh" "-c" "echo 'took 7 ms, took 19 ms, took 8 ms, 42 kB'; cat"
            script {
                repeat 3 { expect regex="took (?<ms>[0-9]+) ms"; }
                expect regex="(?<size>[0-9]+) kB"
                check "ms" stat="p99" max=25
                check "size" min=40
            }
        }
        "#,
    );
    let file = "in/\"><img src=x>";
    project.write(file, "old").build("files");
    project.write(file, "<script>alert(1)</script>");
    project.graph("test --report r.html").exits(1);
    let page = project.read("r.html");
    for part in [
        "<h2>Failures",
        "<h2>Timeline",
        "<h2>Critical path",
        "<h2>Graph",
        "<h2>Recorded values",
        "in/&quot;&gt;&lt;img src=x&gt; changed",
        "&lt;script&gt;alert(1)",
        "&lt;/pre&gt;&lt;script&gt;",
        // The scale reaches the bound, which is drawn at its top.
        ">25</text>",
        r#"<line class="bound" x1="70" x2="340" y1="16""#,
        "p99 ≤ 25</text>",
        "3 values",
        r#"<td class="number">42</td><td>each ≥ 40</td>"#,
    ] {
        assert!(page.contains(part), "no {part:?} in:\n{page}");
    }
    assert!(
        !["<script", "<img", "<link", "url("]
            .iter()
            .any(|it| page.contains(it))
    );
    assert_eq!(page.matches("<figure>").count(), 1);
    for link in page.split("href=\"").skip(1) {
        let id = link.split('"').next().unwrap().strip_prefix('#').unwrap();
        assert_eq!(page.matches(&format!("id=\"{id}\"")).count(), 1, "{id}");
    }
}

#[test]
fn the_junit_of_a_build_that_was_cut_short_is_not_green() {
    let project = Project::new(&format!("test hangs {{ sh {GATE:?}; }}"));
    let graph = Job::start(project.command("test --junit j.xml"));
    reaches_gate(&project, "hangs");
    kill_process(graph.pid(), Signal::TERM).unwrap();
    graph.end().exits(143);
    assert!(cases(&project, "j.xml").contains("the build: error"));
}
