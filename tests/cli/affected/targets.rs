//! Changes that travel through targets and rules.

use super::{Repo, three_crates};

pub(super) fn chain() -> Repo {
    let kdl = r#"
        let flags "-O2"
        build "objects" { inputs "src/*.c"; sh "cat src/*.c > {{out}}/all"; }
        build "app" { sh "echo {{flags}} | cat - {{:objects/all}} > {{out}}/app"; }
        test "runs" { sh "test -s {{:app/app}}"; }
        test "lint" { inputs "lint.cfg"; sh "true"; }
        group "checks" { deps ":runs" ":lint"; }
    "#;
    let repo = Repo::new(&[("graph.kdl", kdl), ("src/main.c", ""), ("lint.cfg", "")]);
    repo.start();
    repo
}

#[test]
fn a_target_differs_by_its_definition_its_inputs_or_a_dependency() {
    let repo = chain();
    repo.append("graph.kdl", "// a comment\n");
    assert_eq!(repo.selected(""), "");
    repo.replace("graph.kdl", "-O2", "-O3");
    assert_eq!(repo.selected(""), "//:app //:checks //:runs");
    repo.affected("--why app")
        .says("the variable `flags` changed");
    assert_eq!(repo.selected("flags=-O0"), "");
    repo.start()
        .write("targets/more.kdl", r#"test "new" { sh "true"; }"#);
    assert_eq!(repo.selected("--why"), "//more:new  it is new");
    repo.start().append("graph.kdl", "system \"image-2\"\n");
    assert_eq!(repo.selected("--tests"), "//:lint //:runs //more:new");
}

#[test]
fn packages_that_a_build_has_saved_are_compared_too() {
    let package = |word: &str| format!("test t {{ inputs data; run echo {word}; }}");
    let including = r#"include "shared/part.kdl"; test t { run echo "{{word}}"; }"#;
    let repo = Repo::new(&[
        ("graph.kdl", ""),
        ("targets/plain.kdl", &package("old")),
        ("targets/including.kdl", including),
        ("shared/part.kdl", "let word old"),
        ("shared/linked.kdl", &package("old")),
        ("data", ""),
    ]);
    std::os::unix::fs::symlink("../shared/linked.kdl", repo.path("targets/linked.kdl")).unwrap();
    for (file, expected) in [
        ("targets/plain.kdl", "//plain:t"),
        ("shared/part.kdl", "//including:t"),
        ("shared/linked.kdl", "//linked:t"),
    ] {
        repo.start().replace(file, "old", "new");
        repo.graph("test").exits(0);
        assert_eq!(repo.selected(""), expected, "{file}");
    }
    repo.start().append("data", "more");
    assert_eq!(repo.selected(""), "//linked:t //plain:t");

    repo.write("targets/plain.kdl", package("\"{{git.commit}}\""));
    repo.start().commit();
    repo.graph("test").exits(0);
    assert_eq!(repo.selected(""), "//plain:t");
}

#[test]
fn since_runs_only_what_is_affected() {
    let repo = chain();
    assert_eq!(
        repo.graph("test --json --since main").exits(0).executed(),
        0
    );
    repo.graph("test --since main --junit ../junit.xml")
        .exits(0);
    assert_eq!(repo.read("../junit.xml").matches("<testcase ").count(), 1);
    repo.append("lint.cfg", "strict");
    assert_eq!(repo.build("--since main"), 0);
    let ran = repo.graph("test --json --since main checks").exits(0);
    assert_eq!((ran.executed(), ran.status("//:lint")), (1, "built".into()));
    repo.append("src/main.c", "int x;");
    assert_eq!(repo.build("--since main"), 2);
}

#[test]
fn excluded_inputs_narrow_a_crate() {
    let kdl = r#"
        build "x86" { cargo "build"; inputs "!src/arch/arm/**"; }
        build "arm" { cargo "build"; inputs "!src/arch/x86/**"; }
        test "boot-{{arch}}" { matrix { arch "x86" "arm"; }; sh "ls {{:{{arch}}}}"; }
    "#;
    let repo = Repo::new(&[
        ("graph.kdl", kdl),
        ("Cargo.toml", "package.name = 'os'"),
        ("src/main.rs", ""),
    ]);
    repo.write("src/arch/arm/mod.rs", "");
    repo.start().write("src/arch/x86/mod.rs", "");
    assert_eq!(repo.selected("//:*"), "//:boot-x86 //:x86");
    repo.append("src/main.rs", "\n");
    assert_eq!(repo.selected("//:* --tests"), "//:boot-arm //:boot-x86");
}

#[test]
fn crates_are_inputs_with_their_dependencies_unless_direct_only() {
    let repo = three_crates();
    let kdl = r#"
        test "deep" { crates "app"; sh "true"; }
        test "direct" { crates "app" direct-only=#true; sh "true"; }
    "#;
    repo.write("graph.kdl", kdl);
    repo.start().append("crates/core/src/lib.rs", "\n");
    assert_eq!(
        repo.selected("//:* --why"),
        "//:deep  crates/core/src/lib.rs changed -> crate core -> crate app"
    );
    assert_eq!(
        repo.start()
            .append("crates/app/src/lib.rs", "\n")
            .selected("//:*"),
        "//:deep //:direct"
    );
}

#[test]
fn an_unclaimed_file_selects_what_may_read_anything() {
    let repo = three_crates();
    let kdl = r#"
        test "free" { sandbox #false; inputs "free/*"; sh "true"; }
        test "confined" { inputs "site/data"; sh "true"; }
        affected { ignore "site/**" "!site/*.sh"; }
    "#;
    repo.write("graph.kdl", kdl).write("site/data", "");
    repo.start()
        .write("docs/guide.md", "")
        .write("LICENSE", "")
        .write("site/index.html", "");
    assert_eq!(
        (repo.crates(), repo.selected("")),
        (String::new(), String::new())
    );
    assert_eq!(
        repo.append("site/data", "rules only add").selected(""),
        "//:confined"
    );
    repo.write("site/deploy.sh", "");
    repo.start().append("site/deploy.sh", "\n");
    assert_eq!(repo.crates(), "app core other");
    assert_eq!(
        repo.selected("--why"),
        "//:free  site/deploy.sh changed, and no crate or target claims it"
    );
}

#[test]
fn what_runs_unconfined_and_declares_nothing_is_selected_by_any_change() {
    let repo = three_crates();
    let kdl = r#"
        crates #false
        test "confined" { inputs "data" "site/data" "GUIDE.md"; sh "true"; }
        test "free" { sandbox #false; sh "true"; }
        test "after" { deps ":free"; sh "true"; }
        test "cargo" { sandbox #false; cargo "test" package="other"; }
        task "task" { sh "true"; }
        test "by-inputs" { sandbox #false; inputs "own"; sh "true"; }
        task "by-crates" { crates "other"; sh "true"; }
        affected { ignore "site/**"; }
    "#;
    repo.write("graph.kdl", kdl);
    let cases = [
        ("data", "//:after //:cargo //:confined //:free //:task"),
        ("GUIDE.md", "//:after //:cargo //:confined //:free //:task"),
        ("own", "//:after //:by-inputs //:cargo //:free //:task"),
        ("crates/app/src/lib.rs", "//:after //:cargo //:free //:task"),
        ("site/data", "//:confined"),
        ("README.md", ""),
    ];
    cases.iter().for_each(|(file, _)| _ = repo.write(file, ""));
    for (file, expected) in cases.into_iter().chain([("graph.kdl", "")]) {
        repo.start().append(file, "\n");
        assert_eq!(repo.selected("//... task by-crates"), expected, "{file}");
    }
    assert_eq!(
        repo.start().append("data", "\n").selected("free --why"),
        "//:free  data changed, and it runs outside the sandbox with no `inputs`"
    );
}

#[test]
fn rules_add_targets() {
    let repo = three_crates();
    let kdl = r#"
        test "{{name}}" { matrix { name "board" "deep" "member"; }; sh "true"; }
        group "boards" { deps ":member"; }
        affected {
            all-on "ci/**" "!ci/notes/**"
            rule "both" { paths "**/*phytium*"; crates "app" direct-only=#true; select "//:board"; }
            rule "crates" { crates "app"; select "//:deep"; }
            rule "paths" { paths "boards/*.dts"; select "//:boards"; }
        }
    "#;
    repo.write("graph.kdl", kdl);
    for (file, expected) in [
        ("crates/other/phytium.rs", ""),
        ("crates/core/phytium.rs", "//:deep"),
        ("crates/app/generic.rs", "//:deep"),
        ("crates/app/phytium.rs", "//:board //:deep"),
        ("boards/a.dts", "//:boards //:member"),
        ("ci/notes/todo", ""),
        ("ci/run", "//:board //:boards //:deep //:member"),
    ] {
        repo.start().write(file, "");
        assert_eq!(repo.selected("//:*"), expected, "{file}");
    }
    repo.start().write("boards/b.dts", "");
    assert_eq!(
        repo.selected("member --why"),
        "//:member  boards/b.dts changed -> rule paths"
    );
}

#[test]
fn a_rule_that_names_nothing_is_an_error_with_its_place() {
    let repo = three_crates();
    repo.start();
    for (names, complaint) in [
        (r#"paths "a"; select "//:nothing""#, "//:nothing"),
        (r#"crates "cora"; select "//...""#, "did you mean `core`"),
    ] {
        repo.write(
            "graph.kdl",
            format!("affected {{\n    rule \"r\" {{ {names}; }}\n}}"),
        );
        repo.affected("")
            .exits(2)
            .says("graph.kdl:2:")
            .says(complaint);
    }
}

#[test]
fn a_change_to_the_declarations_takes_nothing_back() {
    let kdl = r#"
        test "free" { sandbox #false; inputs "free/*"; sh "true"; }
        test "confined" { inputs "data/*"; sh "true"; }
        test "board" { sh "true"; }
        affected { ignore "ci/**" "dts/**"; all-on "ci/**"; rule r { paths "dts/*"; select board; }; }
    "#;
    for (file, old, new, expected) in [
        ("data/new", "", "", "//:confined"),
        ("new", "\"data/*\"", "\"data/*\" new", "//:confined //:free"),
        ("new", "ignore", "ignore new", "//:free"),
        (
            "ci/run",
            "all-on \"ci/**\";",
            "",
            "//:board //:confined //:free",
        ),
        ("dts/a", "dts/*\";", "dts/b\";", "//:board"),
    ] {
        let repo = Repo::new(&[("graph.kdl", kdl)]);
        repo.start().write(file, "");
        repo.write("graph.kdl", kdl.replacen(old, new, 1));
        assert_eq!(repo.selected(""), expected, "{file}, {new}");
    }
}

#[test]
fn a_long_chain_of_reasons_loses_its_middle() {
    let links = (1..100).map(|at| format!("group t{at} {{ deps t{}; }}\n", at - 1));
    let kdl = String::from_iter(links) + "build t0 { inputs file; run cat; }";
    let repo = Repo::new(&[("graph.kdl", &kdl), ("file", "")]);
    let why = repo.start().write("file", "1").selected("t99 --why");
    let last = why.split("//:t99  ").nth(1).unwrap();
    assert!(
        last.starts_with("file changed -> //:t0 -> … -> //:t67 -> //:t68"),
        "{last}"
    );
}

#[test]
fn a_target_that_a_request_may_newly_take_is_selected_without_its_dependents() {
    let kdl = r#"
        default "//:first"
        build "first" { tags "old"; sh "true"; }
        test "slow" { deps ":first"; tags "manual"; sh "false"; }
        test "ok" { sh "true"; }
        group "inner" { deps ":slow"; }
        group "suite" { deps ":ok"; }
    "#;
    let repo = Repo::new(&[("graph.kdl", kdl)]);
    repo.start();
    for (old, new, expected) in [
        (r#""manual""#, r#""ci""#, "//:slow"),
        (r#""old""#, r#""new""#, "//:first"),
        (r#""//:first""#, r#""//...""#, "//:first"),
        (r#"":ok""#, r#"":ok" ":inner""#, "//:inner //:slow //:suite"),
        (
            r#"deps ":ok""#,
            r#"deps ":ok"; tags "ci""#,
            "//:ok //:suite",
        ),
    ] {
        repo.write("graph.kdl", kdl.replace(old, new));
        assert_eq!(repo.selected("//... suite"), expected, "{new}");
    }
}
