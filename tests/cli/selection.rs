//! Which targets a request takes.

use crate::project::Project;

fn project() -> Project {
    let project = Project::new(r#"group "units" { tags "suite"; deps "//lib/...:unit"; }"#);
    let tests = r#"test "unit" { tags "fast"; run "true"; }; test "lint" { run "true"; }"#;
    project
        .write("targets/lib.kdl", tests)
        .write("targets/lib/deep.kdl", tests)
        .write("targets/library.kdl", tests)
        .write("targets/docs.kdl", r#"build "html" { run "true"; }"#);
    project
}

#[test]
fn a_name_after_the_dots_takes_the_targets_of_that_name() {
    let project = project();
    for command in ["query //lib/...:unit", "query 'deps(//:units) - //:units'"] {
        let found = project.graph(command).exits(0).stdout;
        let mut found = Vec::from_iter(found.lines());
        found.sort_unstable();
        assert_eq!(found, ["//lib/deep:unit", "//lib:unit"]);
    }
    assert_eq!(project.build("//...:lint"), 3);
    project
        .graph("test //lib/...:unit")
        .exits(0)
        .says("2 passed");
    let misspelt = project.graph("test //lib/...:unti").exits(2);
    misspelt.says("did you mean `unit`?");
    project
        .graph("//lob/...:unit")
        .exits(2)
        .says("no package //lob");
}

#[test]
fn a_tag_or_a_pattern_that_selects_no_test_fails_but_an_empty_shard_passes() {
    let project = project();
    for (arguments, message) in [
        ("--tag fsat", "`--tag fsat` selects no test"),
        ("--tag fast --tag slow", "`--tag slow` selects no test"),
        ("//docs/... //lib", "there is no test in //docs/..."),
        ("//...:html", "there is no test in //...:html"),
        ("//...:unit --without-tag fast", "the tags leave no test"),
    ] {
        project
            .graph(&format!("test {arguments}"))
            .exits(2)
            .says(message);
    }
    project
        .graph("test units --tag suite")
        .exits(0)
        .says("2 passed");
    let shards = ["1/2", "2/2"].map(|it| project.graph(&format!("test //lib:unit --shard {it}")));
    assert!(shards.iter().all(|ran| ran.code == Some(0)));
}
