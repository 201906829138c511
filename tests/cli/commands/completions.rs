use crate::project::{GRAPH, Project, Ran};

#[test]
fn bash_completes_commands_options_and_labels() {
    let project = Project::new(r#"build "app" { tags "slow"; run "true"; }"#);
    project.write(
        "targets/lib.kdl",
        r#"build "core" { run "true"; }; test "cover" { run "true"; }"#,
    );
    project.write("sub/graph.kdl", r#"build "apex" { run "true"; }"#);
    let script = r#"
        graph() { "$GRAPH" "$@"; }
        source /dev/stdin <<< "$(graph completions bash)"
        COMP_LINE=$1 COMP_POINT=${#1}
        _graph graph "$2"
        echo "${COMPREPLY[*]}"
    "#;
    // The line, the part of it that bash would replace, and what it may become.
    for (line, replaced, offers) in [
        ("graph co", "co", "compdb completions core cover"),
        ("graph build ", "", "//:app //lib:core //lib:cover"),
        ("graph build //lib:c", "c", "core cover"),
        ("graph test -j 2 //l", "//l", "//lib:cover"),
        ("graph -C sub why ap", "ap", "apex"),
        ("graph list --tag ", "", "slow"),
        ("graph fmt --ch", "--ch", "--check"),
        ("graph query --format m", "m", "mermaid"),
        (
            "graph query 'app + deps(//:a",
            "app + deps(//:a",
            "app + deps(//:app",
        ),
        ("graph run app -- ", "", ""),
    ] {
        let mut bash = project.program("bash");
        bash.args(["-c", script, "bash", line, replaced])
            .env("GRAPH", GRAPH);
        let ran = Ran::from(bash.output().unwrap()).exits(0);
        assert_eq!(ran.stdout.trim_end(), offers, "{line}: {}", ran.stderr);
    }
}
