//! Changes that travel through the crate graph.

use super::{Repo, WORKSPACE, three_crates};
use std::fs;

#[test]
fn every_kind_of_dependency_is_an_edge() {
    let root = "[workspace]\nmembers = ['crates/*']\nexclude = ['outside']\nresolver = '2'\n\
                [patch.crates-io]\nfork.path = 'outside/fork'\n";
    let repo = Repo::cargo(
        root,
        &[
            ("crates/base", ""),
            (
                "crates/optional",
                "[dependencies]\nbase = { path = '../base', optional = true }",
            ),
            (
                "crates/platform",
                "[target.'cfg(windows)'.dependencies]\nbase.path = '../base'",
            ),
            (
                "crates/renamed",
                "[dependencies]\nalias = { path = '../base', package = 'base' }",
            ),
            (
                "crates/build",
                "[build-dependencies]\nbase.path = '../base'",
            ),
            (
                "crates/far",
                "[dependencies]\nbridge.path = '../../outside/bridge'",
            ),
            ("crates/patched", "[dependencies]\nfork = '1'"),
            ("crates/deeply-patched", "[dependencies]\nwrapper = '1'"),
            ("crates/namesake", "[dependencies]\nbase = '1'"),
            (
                "outside/bridge",
                "[dependencies]\nbase.path = '../../crates/base'",
            ),
            ("outside/fork", ""),
        ],
    );
    repo.write(
        "Cargo.lock",
        "package = [
            { name = 'base', version = '1.0.0' },
            { name = 'base', version = '1.0.0', source = 'registry+x' },
            { name = 'namesake', version = '1.0.0', dependencies = ['base 1.0.0 (registry+x)'] },
            { name = 'fork', version = '1.0.0' },
            { name = 'wrapper', version = '1.0.0', source = 'registry+x', dependencies = ['fork'] },
            { name = 'patched', version = '1.0.0', dependencies = ['fork'] },
            { name = 'deeply-patched', version = '1.0.0', dependencies = ['wrapper'] },
        ]",
    );
    assert_eq!(
        repo.crates_after_editing("crates/base/src/lib.rs"),
        "base build far optional platform renamed"
    );
    assert_eq!(
        repo.crates_after_editing("outside/bridge/src/lib.rs"),
        "far"
    );
    assert_eq!(
        repo.crates_after_editing("outside/fork/src/lib.rs"),
        "deeply-patched patched"
    );
}

#[test]
fn a_dev_dependency_reaches_its_users_tests_and_no_further() {
    let repo = three_crates();
    repo.start()
        .manifest("crates/core", "[dev-dependencies]\nother.path = '../other'");
    assert_eq!(repo.crates(), "core");
    assert_eq!(
        repo.crates_after_editing("crates/other/src/lib.rs"),
        "core other"
    );
    assert_eq!(repo.selected("//crates/core:*"), "//crates/core:test");
}

#[test]
fn a_removed_crate_or_edge_counts_from_the_base() {
    let repo = three_crates();
    repo.start().manifest("crates/app", "");
    assert_eq!(repo.crates(), "app");
    fs::remove_dir_all(repo.path("crates/core")).unwrap();
    assert_eq!(repo.crates(), "app");
    repo.start().write("crates/new/src/lib.rs", "");
    repo.manifest("crates/new", "");
    assert_eq!(repo.crates(), "new");
}

#[test]
fn a_file_that_a_source_names_belongs_to_its_reader() {
    let repo = three_crates();
    repo.write(
        "crates/app/src/lib.rs",
        "#![doc = include_str!(\n    \"../../../README.md\"\n)]",
    );
    repo.write(
        "crates/other/src/lib.rs",
        "#[path = \"../../../shared/mod.rs\"]\nmod shared;",
    );
    repo.write("shared/mod.rs", "mod inner;");
    repo.write("shared/inner.rs", "const _: &str = include_str!(concat!(\nenv!(\"CARGO_MANIFEST_DIR\"),\n\"/../core/GUIDE.md\"));");
    for (file, expected) in [
        ("README.md", "app"),
        ("crates/core/GUIDE.md", "other"),
        ("crates/core/README.md", ""),
    ] {
        repo.write(file, "");
        assert_eq!(repo.crates_after_editing(file), expected, "{file}");
    }
    assert_eq!(repo.crates_after_editing("shared/inner.rs"), "other");
}

#[test]
fn the_innermost_crate_owns_a_file() {
    let root = "[package]\nname = 'top'\nedition = '2021'\n[workspace]\nmembers = ['a', 'a/b']\n";
    let repo = Repo::cargo(root, &[("a", ""), ("a/b", "")]);
    repo.write("src/lib.rs", "").write("a/c/src/lib.rs", "");
    for (file, owner) in [
        ("src/lib.rs", "top"),
        ("a/src/lib.rs", "a"),
        ("a/b/src/lib.rs", "b"),
    ] {
        assert_eq!(repo.crates_after_editing(file), owner);
    }
    // A file can change its owner without changing.
    repo.start()
        .replace("Cargo.toml", "'a/b'", "'a/b', 'a/c'")
        .manifest("a/c", "");
    assert_eq!(repo.crates(), "a c");
}

#[test]
fn crate_blocks_add_inputs_for_a_crate_and_its_dependents() {
    let repo = three_crates();
    let kdl = r#"
        crate "co*" { inputs "proto/*.proto" "{{:table/t}}" "!crates/core/notes/**"; tags "inner"; }
        build "table" { inputs "table.txt"; sh "cp table.txt {{out}}/t"; }
        affected { ignore "crates/core/notes/**"; }
    "#;
    repo.write("graph.kdl", kdl);
    for (file, expected) in [
        ("proto/a.proto", "app core"),
        ("table.txt", "app core"),
        ("crates/core/notes/a", ""),
    ] {
        repo.write("table.txt", "").write(file, "");
        assert_eq!(repo.crates_after_editing(file), expected, "{file}");
    }
    repo.append("table.txt", "more");
    assert_eq!(
        repo.selected("--tag inner --tests"),
        "//crates/core:clippy //crates/core:test"
    );
}

#[test]
fn a_crate_blocks_input_may_be_gits_or_lie_behind_an_ignored_link() {
    let repo = three_crates();
    repo.write(".gitignore", "current").write("boards/a", "");
    repo.shell("ln -s boards current");
    repo.write("graph.kdl", r#"crate "core" { inputs "current/a"; }"#);
    assert_eq!(repo.crates_after_editing("boards/a"), "app core");
    repo.write("graph.kdl", r#"crate "core" { inputs ".git/HEAD"; }"#);
    assert_eq!(repo.start().crates(), "app core");
}

#[test]
fn crates_have_tests_even_without_targets() {
    let repo = three_crates();
    repo.write("graph.kdl", "crates #false");
    assert_eq!(
        repo.crates_after_editing("crates/core/src/lib.rs"),
        "app core"
    );
    assert_eq!(repo.selected(""), "");
}

#[test]
fn a_second_workspace_has_its_own_graph() {
    let repo = Repo::cargo(
        WORKSPACE,
        &[
            ("crates/host", ""),
            ("os/crates/kernel", ""),
            ("os/crates/user", ""),
        ],
    );
    repo.write("os/Cargo.toml", WORKSPACE)
        .write("os/.cargo/config.toml", "");
    let kdl = r#"
        build "kernel" { cargo "build" manifest="os/Cargo.toml" package="kernel"; }
        build "user" { cargo "build" "-p" "user" manifest="os/Cargo.toml"; }
        build "all" { cargo "build" manifest="os/Cargo.toml"; }
    "#;
    repo.write("graph.kdl", kdl);
    assert_eq!(
        repo.start()
            .append("os/crates/user/src/lib.rs", "\n")
            .selected(""),
        "//:all //:user"
    );
    assert_eq!(
        repo.start()
            .append("os/.cargo/config.toml", "build.jobs = 1")
            .selected(""),
        "//:all //:kernel //:user"
    );
    repo.replace("graph.kdl", "package=\"kernel\"", "package=\"kernal\"");
    repo.affected("")
        .exits(2)
        .says("graph.kdl:2:")
        .says("did you mean `kernel`");
}

#[test]
fn an_excluded_package_is_a_workspace_of_its_own() {
    let repo = Repo::cargo(
        "[workspace]\nmembers = ['a']\nexclude = ['b']",
        &[("a", ""), ("b", "")],
    );
    repo.start()
        .append("a/src/lib.rs", "\n")
        .append("b/src/lib.rs", "\n");
    assert_eq!(repo.selected("--crates -C b/src"), "b");
}

#[test]
fn tests_and_examples_reach_no_dependent_unless_its_build_reads_them() {
    let repo = three_crates();
    let library = r#"const _: &str = include_str!("../examples/shown.rs");"#;
    let script = r#"fn main() { read(format!("tests/tables/{name}.txt")); }"#;
    repo.write("crates/core/src/lib.rs", library)
        .write("crates/core/build.rs", script)
        .write(
            "crates/app/tests/a.rs",
            r#"open("../core/tests/shared.json")"#,
        );
    let cases = [
        ("tests/it.rs", "core"),
        ("tests/data/case.txt", "core"),
        ("benches/speed.rs", "core"),
        ("examples/demo.rs", "core"),
        ("examples/shown.rs", "app core"),
        ("tests/tables/one.txt", "app core"),
        ("tests/shared.json", "app core"),
        ("src/tests/unit.rs", "app core"),
    ]
    .map(|(file, expected)| (format!("crates/core/{file}"), expected));
    cases.iter().for_each(|(file, _)| _ = repo.write(file, ""));
    for (file, expected) in cases {
        assert_eq!(repo.crates_after_editing(&file), expected, "{file}");
    }
    repo.start().append("crates/core/tests/it.rs", "\n");
    assert_eq!(repo.selected(""), "//crates/core:test");
}

#[test]
fn an_optional_dependency_counts_only_where_features_may_turn_it_on() {
    let middle = "[dependencies]\nbase = { path = '../base', optional = true }\n\
                  [features]\nextra = ['dep:base']\nweak = ['base?/fast']";
    let top = "[dependencies]\nmiddle.path = '../middle'\n[features]\ndefault = ['middle/extra']";
    let repo = Repo::cargo(
        "[workspace]\nmembers = ['crates/*']\nresolver = '2'",
        &[
            ("crates/base", "[features]\nfast = []"),
            ("crates/middle", middle),
            ("crates/top", top),
        ],
    );
    repo.write(
        "graph.kdl",
        r#"build "off" { cargo "build" package="middle"; }
        build "off-weak" { cargo "build" package="middle" features="weak"; }
        build "off-bare" { cargo "build" "--no-default-features" package="top"; }
        build "on-all" { cargo "build" "--all-features" package="middle"; }
        build "on-default" { cargo "build" package="top"; }
        build "on-named" { cargo "build" "-F" "weak middle/extra" package="middle"; }
        build "on-through" { cargo "build" "--no-default-features" package="top" features="middle/extra"; }"#,
    );
    repo.start().append("crates/base/src/lib.rs", "\n");
    assert_eq!(
        repo.selected("//:*"),
        "//:on-all //:on-default //:on-named //:on-through"
    );
    // Tests and lints get the features that `top` turns on.
    assert_eq!(
        repo.selected("//crates/middle:*"),
        "//crates/middle:clippy //crates/middle:test"
    );
}

#[test]
fn a_new_page_in_a_root_package_selects_its_tests() {
    let manifest = "[package]\nname = 'top'\nversion = '1.0.0'";
    let repo = Repo::new(&[("Cargo.toml", manifest), ("src/lib.rs", "")]);
    repo.start().write("docs/guide.md", "");
    let selected = repo.selected("//crates/top:test //crates/top:build");
    assert_eq!(selected, "//crates/top:test");
}
