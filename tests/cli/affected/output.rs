//! The formats that scripts read.

use super::targets::chain;
use crate::project::Ran;
use serde_json::{Value, json};

#[test]
fn json_gives_the_chain_to_each_target() {
    let repo = chain();
    assert_eq!(
        repo.affected("--format json").json(),
        json!({"skip_all": true, "targets": [], "reasons": {}})
    );
    repo.append("src/main.c", "\n");
    let reasons = json!({
        "//:app": ["src/main.c changed", "//:objects"],
        "//:runs": ["src/main.c changed", "//:objects", "//:app"],
    });
    assert_eq!(
        repo.affected("--format json runs app lint").json(),
        json!({"skip_all": false, "targets": ["//:app", "//:runs"], "reasons": reasons})
    );
}

#[test]
fn github_gets_a_matrix_with_tags_and_resources_and_a_summary() {
    let repo = chain();
    repo.append(
        "graph.kdl",
        r#"test "flash" { inputs "fw/*"; tags "lab"; needs "board-x"; sh "true"; }"#,
    )
    .start();
    let run = || {
        repo.write("../output", "earlier=1\n");
        let mut graph = repo.command("affected --since main --format github");
        graph
            .env("GITHUB_OUTPUT", repo.path("../output"))
            .env("GITHUB_STEP_SUMMARY", repo.path("../summary"));
        Ran::from(graph.output().unwrap()).exits(0);
        let parse = |line: &str| {
            line.split_once('=').map(|(key, value)| {
                (
                    key.to_owned(),
                    serde_json::from_str::<Value>(value).unwrap(),
                )
            })
        };
        Value::from_iter(
            repo.read("../output")
                .lines()
                .map(|line| parse(line).unwrap()),
        )
    };
    assert_eq!(
        run(),
        json!({"earlier": 1, "matrix": [], "targets": [], "skip_all": true})
    );

    repo.write("fw/a|b\nskip_all=true", "")
        .write("lint.cfg", "strict");
    let matrix = json!([
        {"target": "//:flash", "tags": ["lab"], "resources": ["board-x"]},
        {"target": "//:lint", "tags": [], "resources": []},
    ]);
    assert_eq!(
        run(),
        json!({"earlier": 1, "matrix": matrix, "targets": ["//:flash", "//:lint"], "skip_all": false})
    );
    assert!(
        repo.read("../summary")
            .contains("| `//:flash` | `fw/a\\|b skip_all=true was added` |\n")
    );
}
