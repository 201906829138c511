//! `graph query`.

use crate::project::Project;
use std::collections::BTreeSet;
use std::fmt::Write;

fn workspace() -> Project {
    let project = Project::new(
        r#"
        resource "pi" { pools "arm"; }
        let source "app/main.c"
        build "app" { about "The \"program\""; inputs "{{source}}"; deps "//lib:core" "//lib:net"; run "true"; }
        test "smoke" { tags "slow"; needs "arm"; run "true" "{{:app}}"; }
        test "flash" { tags "manual"; needs "pi"; deps ":app"; run "true"; }
        task "ship" { deps ":all"; run "true"; }
        group "all" { deps ":app" "//lib:unit"; }
        "#,
    );
    let lib = r#"
        build "base" { inputs "lib/*.h"; run "true"; }
        build "core" { inputs "lib/core.c" "lib/*.h"; deps ":base"; run "true"; }
        build "net" { each "lib/net/*.c"; deps ":core"; run "cat" "{{file}}" stdout="{{stem}}"; }
        test "unit" { deps ":core"; run "true"; }
    "#;
    project.write("targets/lib.kdl", lib);
    for file in [
        "app/main.c",
        "lib/core.c",
        "lib/base.h",
        "lib/net/tcp.c",
        "notes.txt",
    ] {
        project.write(file, file);
    }
    project
}

#[track_caller]
fn ask(project: &Project, arguments: &str) -> String {
    project.graph(&format!("query {arguments}")).exits(0).stdout
}

#[test]
fn every_function_and_operator() {
    let project = workspace();
    for (expression, answer) in [
        ("//:*", "//:all //:app //:flash //:ship //:smoke"),
        ("deps(app)", "//:app //lib:base //lib:core //lib:net"),
        ("deps(app, 1) - app", "//lib:core //lib:net"),
        (
            "rdeps(net)",
            "//:all //:app //:flash //:ship //:smoke //lib:net",
        ),
        (
            "rdeps(base,2)^//lib/...",
            "//lib:base //lib:core //lib:net //lib:unit",
        ),
        ("path(smoke, base)", "//:smoke //:app //lib:core //lib:base"),
        ("path(base, smoke)", ""),
        ("kind(test, rdeps(app))", "//:flash //:smoke"),
        ("kind(task) + tag(slow)", "//:ship //:smoke"),
        ("tag(slow, //lib:*)", ""),
        ("needs(pi)", "//:flash //:smoke"),
        ("needs(arm)", "//:smoke"),
        ("app + net - app", "//lib:net"),
        ("app + (net - app)", "//:app //lib:net"),
        ("owners(lib/base.h)", "//lib:base //lib:core"),
        ("owners(lib/net + \"app/*.c\")", "//:app //lib:net"),
        ("owners(notes.txt)", ""),
        ("owners(graph-out/lib/net/tcp)", "//lib:net"),
        ("owners(inputs(base))", "//lib:base //lib:core"),
        ("inputs(all)", "app/main.c"),
        (
            "inputs(deps(net)) - inputs(base)",
            "lib/core.c lib/net/tcp.c",
        ),
        ("inputs(//...) ^ lib/*.c", "lib/core.c"),
    ] {
        let printed = ask(&project, &format!("'{expression}'"));
        assert_eq!(printed.replace('\n', " ").trim(), answer, "{expression}");
    }
    assert_eq!(
        ask(&project, "'inputs(app)' source=notes.txt"),
        "notes.txt\n"
    );
    for path in [
        "core.c",
        "lib/core.c",
        project.path("lib/core.c").to_str().unwrap(),
    ] {
        assert_eq!(
            ask(&project, &format!("-C lib 'owners({path})'")),
            "//lib:core\n"
        );
    }
    assert!(!project.path("graph-out").exists());
}

#[test]
fn affected_takes_any_git_revision() {
    let project = workspace();
    let commit = "git add -A && git -c user.name=t -c user.email=t@example.org commit -qm x";
    let script = format!("git init -q && {commit} && echo >> lib/net/tcp.c && {commit}");
    assert!(
        project
            .program("sh")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        ask(&project, "'kind(build, affected(HEAD^))'"),
        "//:app\n//lib:net\n"
    );
    assert_eq!(ask(&project, "'affected(HEAD)'"), "");
}

#[test]
fn every_format() {
    let project = workspace();
    let printed = ["tree", "dot", "mermaid", "json"]
        .map(|format| ask(&project, &format!("'deps(ship) + smoke' --format {format}")));
    insta::assert_snapshot!(printed.join("\n"));
}

#[test]
fn a_file_name_stays_text_in_a_drawing() {
    let project = Project::new(r#"build "a" { inputs "odd"; run "true"; }"#);
    project.write("odd/\"];\n<b>_&lt;\\", "");
    let dot = ask(&project, "'inputs(a)' --format dot");
    assert!(
        dot.contains(r#""odd/\"];\n<b>_&amp;lt;\\" [shape=note]"#),
        "{dot}"
    );
    assert_eq!(
        ask(&project, "'inputs(a)' --format mermaid"),
        "flowchart LR\n    n0[\"odd/#34;#93;#59;#10;#60;b#62;#95;#38;lt#59;#92;\"]\n"
    );
}

#[test]
fn mistakes_in_an_expression_get_a_caret() {
    let project = workspace();
    let mut transcript = String::new();
    for expression in [
        "rdep(app)",
        "deps(//lib:cor) + smok",
        "kind(tests, app)",
        "deps(app",
        "deps(app))",
        "path(app)",
        "app +",
        "app net",
        "//:app+//:all",
        "rdeps(//..., app)",
        "rdeps(lib/core.c)",
        "app + inputs(app)",
        "owners(//:app)",
        "owners(lib/cor.c)",
        "tag(\"慢) ^ app",
    ] {
        let ran = project.graph(&format!("query '{expression}'")).exits(2);
        writeln!(transcript, "{}", ran.stderr).unwrap();
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn a_question_about_dependencies_ignores_other_packages() {
    let project = workspace();
    project.write("targets/broken.kdl", "build {");
    assert_eq!(
        ask(&project, "'deps(//lib:core)'"),
        "//lib:base\n//lib:core\n"
    );
    project
        .graph("query 'rdeps(//lib:core)'")
        .exits(2)
        .says("targets/broken.kdl:1");
}

#[test]
fn a_long_chain_needs_no_stack_and_gives_a_tree_of_bounded_width() {
    const LENGTH: usize = 10_000;
    let links = (1..LENGTH).map(|at| format!("group t{at} {{ deps t{}; }}\n", at - 1));
    let project = Project::new(&(links.collect::<String>() + "build t0 { run cat; }"));
    let tree = ask(
        &project,
        "'path(t9999, //:t0) ^ rdeps(//:t0)' --format tree",
    );
    let labels = tree
        .lines()
        .filter_map(|line| line.split("//").nth(1)?.split(' ').next());
    assert_eq!(labels.collect::<BTreeSet<_>>().len(), LENGTH);
    assert!(tree.lines().all(|line| line.len() < 200));
}

#[test]
fn walks_agree_with_repeated_single_steps() {
    let mut random = fastrand::Rng::with_seed(7);
    let edges: Vec<(usize, usize)> = (0..60)
        .map(|_| random.usize(1..30))
        .collect::<Vec<_>>()
        .into_iter()
        .map(|from| (from, random.usize(..from)))
        .collect();
    let declare = |node| {
        let deps = edges.iter().filter(|edge| edge.0 == node);
        let deps: String = deps.map(|edge| format!("deps t{}; ", edge.1)).collect();
        format!("build t{node} {{ {deps}run cat; }}\n")
    };
    let project = Project::new(&(0..30).map(declare).collect::<String>());
    let reversed: Vec<_> = edges.iter().map(|&(from, to)| (to, from)).collect();
    for _ in 0..10 {
        let (start, depth) = (random.usize(..30), random.usize(..5));
        for (function, edges) in [("deps", &edges), ("rdeps", &reversed)] {
            let mut reached = BTreeSet::from([start]);
            for _ in 0..depth {
                let next = edges.iter().filter(|edge| reached.contains(&edge.0));
                reached.extend(next.map(|edge| edge.1).collect::<Vec<_>>());
            }
            let lines: BTreeSet<_> = reached.iter().map(|it| format!("//:t{it}\n")).collect();
            let answer = ask(&project, &format!("'{function}(t{start}, {depth})'"));
            assert_eq!(answer, String::from_iter(lines));
        }
    }
}

#[test]
fn edges_lead_through_crates() {
    let project = Project::new(r#"test "tool" { inputs "missing"; cargo "run" package="app"; }"#);
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['crates/*']\nexclude = ['far']",
    );
    for (folder, rest) in [
        ("crates/app", "[dependencies]\nfar.path = '../../far'"),
        ("far", "[dependencies]\ncore.path = '../crates/core'"),
        ("crates/core", "[dev-dependencies]\nkit.path = '../kit'"),
        ("crates/kit", "[dependencies]\ncore.path = '../core'"),
    ] {
        let name = folder.trim_start_matches("crates/");
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\n{rest}");
        project.write(format!("{folder}/Cargo.toml"), manifest);
        project.write(format!("{folder}/src/lib.rs"), "");
    }
    for (expression, answer) in [
        ("deps(tool)", "//:tool app:build core:build"),
        ("deps(tool, 1)", "//:tool app:build"),
        (
            "path(tool, //crates/core:build)",
            "//:tool app:build core:build",
        ),
        (
            "deps(//crates/core:test, 1)",
            "core:build core:test kit:build",
        ),
        (
            "rdeps(//crates/app:build)",
            "//:tool app:build app:clippy app:doc app:test",
        ),
        (
            "kind(test, rdeps(//crates/kit:build))",
            "core:test kit:clippy kit:test",
        ),
    ] {
        let printed = ask(&project, &format!("'{expression}'")).replace("//crates/", "");
        assert_eq!(printed.replace('\n', " ").trim(), answer, "{expression}");
    }
    assert_eq!(
        ask(
            &project,
            "'//crates/kit:build + //crates/core:build' --format tree"
        ),
        "//crates/kit:build\n└── //crates/core:build\n"
    );
}
