//! The local cache, and `graph cache`.

use crate::project::Project;
use std::fs;
use std::path::{Path, PathBuf};

/// Each `n=` gives an output of about 600 KB, which is stored as a blob.
const NUMBERS: &str = r#"
    let n "1"
    build "numbers" { run "seq" "{{n}}" "100000" stdout="list"; }
    build "count" { run "wc" "-l" stdin="{{:numbers/list}}" stdout="lines"; }
"#;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let beneath = |path: PathBuf| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    };
    paths.flat_map(beneath).collect()
}

fn stat(project: &Project, name: &str) -> u64 {
    let stats = project.graph("cache stats --json").exits(0).json();
    stats[name].as_u64().unwrap()
}

#[test]
fn another_checkout_runs_nothing_from_an_archive_of_the_cache() {
    let [first, second] = [(); 2].map(|()| Project::new(NUMBERS));
    assert_eq!(first.build("count"), 2);
    let mut copy = second.program("sh");
    copy.args(["-c", r#"mkdir "$1" && tar -C "$0" -c . | tar -C "$1" -xm"#]);
    assert!(
        copy.args([first.cache(), second.cache()])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(second.build("count numbers"), 0);
    assert_eq!(second.read("graph-out/count/lines"), "100000\n");
}

#[test]
fn damage_to_every_file_is_a_miss_with_one_warning() {
    for shelves in [&["blobs"][..], &["blobs", "results"]] {
        let project = Project::new(NUMBERS);
        project.build("count");
        let right = project.read("graph-out/numbers/list");
        project.graph("clean").exits(0);
        for shelf in shelves {
            for path in files(&project.cache().join("store-v2").join(shelf)) {
                let mut bytes = fs::read(&path).unwrap();
                bytes[40] ^= 1;
                fs::write(path, bytes).unwrap();
            }
        }
        let ran = project.graph("build --json count numbers").exits(0);
        assert_eq!(ran.executed(), shelves.len() as u64);
        assert_eq!(ran.stderr.matches("damaged").count(), 1, "{}", ran.stderr);
        assert!(project.read("graph-out/numbers/list") == right);
        project.graph("cache verify").exits(0).says("damaged 0");
    }
}

#[test]
fn builds_keep_the_cache_under_its_limit() {
    let project = Project::new(NUMBERS);
    for n in 1..8 {
        let mut build = project.command(&format!("build numbers n={n}"));
        assert!(
            build
                .env("GRAPH_CACHE_SIZE", "2MB")
                .output()
                .unwrap()
                .status
                .success()
        );
        assert!((1..=2_000_000).contains(&stat(&project, "bytes")));
    }
    project.graph("clean").exits(0);
    assert_eq!(project.build("numbers n=7"), 0);
    assert_eq!(project.build("numbers n=1"), 1);
}

#[test]
fn the_commands_count_check_and_empty_it() {
    let project = Project::new(NUMBERS);
    project.graph("cache gc").exits(0).says("freed 0 B");
    assert!(!project.cache().exists());
    project.build("count");
    assert_eq!([stat(&project, "results"), stat(&project, "blobs")], [2, 1]);

    let blob = files(&project.cache().join("store-v2/blobs")).remove(0);
    fs::write(&blob, "other").unwrap();
    project
        .graph("cache verify")
        .exits(0)
        .says(blob.to_str().unwrap());
    project
        .graph("cache gc --max-size lots")
        .exits(2)
        .says("as in 500MB");
    project.graph("cache gc").exits(0);
    assert_eq!([stat(&project, "results"), stat(&project, "blobs")], [2, 0]);
    project.graph("cache gc --max-size 0").exits(0);
    assert_eq!(stat(&project, "bytes"), 0);
}

/// The fixture is what the first release stored for this target.
#[test]
fn a_cache_of_the_first_format_is_measured_verified_and_collected_but_not_served() {
    let project = Project::new(r#"build "numbers" { sh "seq 30 > {{out}}/list; echo made"; }"#);
    let mut copy = project.program("cp");
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures");
    assert!(
        copy.arg("-r")
            .arg(fixtures)
            .arg(project.cache())
            .status()
            .unwrap()
            .success()
    );
    let results = || files(&project.cache().join("store-v1/results"));
    assert_eq!(stat(&project, "results"), 1);
    project.graph("cache verify").exits(0);
    assert_eq!(results().len(), 1);
    assert_eq!(project.build(""), 1);
    project.graph("cache gc --max-size 0").exits(0);
    assert_eq!(stat(&project, "bytes"), 0);
    assert!(!project.cache().join("store-v1/results").exists() || results().is_empty());
}

#[test]
fn a_failure_under_rerun_takes_the_pass_from_every_checkout() {
    // With `cache #true` the key holds no secret's value, so this decides the verdict unseen.
    let targets = r#"
        test "flaky" { secret-env "VERDICT"; cache #true; sh "$VERDICT"; }
        test "sound" { sh "true"; }
    "#;
    let project = Project::new(targets);
    project.write("../second/graph.kdl", targets);
    let test = |verdict: &str, options: &str| {
        let mut graph = project.command(&format!("test --json {options}"));
        crate::project::Ran::from(graph.env("VERDICT", verdict).output().unwrap())
    };
    test("true", "").exits(0);
    assert_eq!(test("false", "-C ../second").exits(0).executed(), 0);
    test("false", "--rerun flaky").exits(1);
    assert_eq!(test("false", "-C ../second").exits(1).executed(), 1);
}
