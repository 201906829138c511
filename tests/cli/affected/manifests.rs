//! Changes to Cargo's manifests, settings and lock file.

use super::{Repo, three_crates};
use std::fs;

/// `app` uses `core`, which uses `serde`, which uses `itoa`. `other` uses `log`.
fn with_registry_packages() -> Repo {
    let repo = three_crates();
    repo.append(
        "Cargo.toml",
        "[workspace.dependencies]\nserde = '1'\nlog = '1'\n",
    );
    repo.manifest("crates/core", "[dependencies]\nserde.workspace = true");
    repo.manifest("crates/other", "[dependencies]\nlog.workspace = true");
    let entry = |name: &str, source: &str, uses: &str| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '1.0.0'\n{source}dependencies = [{uses}]\n"
        )
    };
    let local = [("app", "'core'"), ("core", "'serde'"), ("other", "'log'")]
        .map(|(name, uses)| entry(name, "", uses));
    let fetched = [("serde", "'itoa'"), ("itoa", ""), ("log", "")]
        .map(|(name, uses)| entry(name, "source = 'registry+x'\n", uses));
    repo.write("Cargo.lock", [local, fetched].concat().concat());
    repo.start();
    repo
}

#[test]
fn a_change_for_one_package_selects_the_crates_that_reach_it() {
    let repo = with_registry_packages();
    repo.replace(
        "Cargo.lock",
        "'itoa'\nversion = '1.0.0'",
        "'itoa'\nversion = '1.0.1'",
    );
    assert_eq!(
        repo.selected("--crates --why"),
        "app  itoa in Cargo.lock changed core  itoa in Cargo.lock changed"
    );
    repo.start().replace(
        "Cargo.toml",
        "log = '1'",
        "log = { version = '1', features = ['std'] }",
    );
    assert_eq!(repo.crates(), "other");
}

#[test]
fn comments_and_layout_select_nothing_beyond_their_own_crate() {
    let repo = with_registry_packages();
    for (file, expected) in [
        ("Cargo.toml", ""),
        ("Cargo.lock", ""),
        ("crates/core/Cargo.toml", "core"),
    ] {
        repo.write(
            file,
            format!("\u{feff}# a comment\n{}", repo.read(file))
                .replace('\n', "\r\n")
                .replace('\'', "\""),
        );
        assert_eq!(repo.crates(), expected);
    }
}

#[test]
fn settings_select_every_crate_that_they_govern() {
    let repo = with_registry_packages();
    for (file, text, expected) in [
        (
            "Cargo.toml",
            "[profile.release]\nlto = true\n",
            "app core other",
        ),
        (
            "Cargo.toml",
            "[profile.dev.package.itoa]\nopt-level = 3\n",
            "app core",
        ),
        (
            "Cargo.toml",
            "[patch.crates-io]\nlog.git = 'file:///log'\n",
            "other",
        ),
        (
            "Cargo.toml",
            "[workspace.lints.rust]\nunused = 'deny'\n",
            "",
        ),
        (
            ".cargo/config.toml",
            "[build]\nrustflags = ['-Clink-arg=-Tlink.ld']\n",
            "app core other",
        ),
        (
            "rust-toolchain.toml",
            "[toolchain]\nchannel = 'not-installed'\n",
            "app core other",
        ),
    ] {
        repo.start().write(
            file,
            fs::read_to_string(repo.path(file)).unwrap_or_default() + text,
        );
        assert_eq!(repo.crates(), expected, "{text}");
        assert_eq!(
            repo.selected("//crates/...:test").contains("other"),
            expected.contains("other"),
            "{text}"
        );
    }
    repo.append("crates/other/Cargo.toml", "[lints]\nworkspace = true\n");
    assert_eq!(
        repo.start()
            .replace("Cargo.toml", "'deny'", "'warn'")
            .crates(),
        "other"
    );
}

#[test]
fn a_broken_manifest_is_an_error_with_its_place_unless_the_change_mends_it() {
    let repo = three_crates();
    repo.start().manifest("crates/core", "edition = twenty");
    repo.affected("--crates")
        .exits(2)
        .says("crates/core/Cargo.toml:4:11");
    repo.start().manifest("crates/core", "");
    assert_eq!(repo.crates(), "app core other");
    repo.affected("--why").says("the base cannot be planned");
}

#[test]
fn lints_that_no_crate_inherits_select_clippy_alone() {
    let repo = three_crates();
    repo.start()
        .append("Cargo.toml", "\n[workspace.lints.clippy]\nall = 'warn'\n");
    assert_eq!(repo.selected("//crates/core:*"), "//crates/core:clippy");
}

#[test]
fn syntax_that_an_older_cargo_refuses_is_tried() {
    let repo = three_crates();
    repo.append("Cargo.toml", "\n[workspace.metadata]\na = { b = 1 }\n");
    repo.start().replace("Cargo.toml", "b = 1 }", "b = 1, }");
    assert_eq!(repo.crates(), "app");
}

#[test]
fn what_may_start_cargo_again_rests_on_the_other_crates_packages() {
    let repo = with_registry_packages();
    let kdl = r#"
        test "plain" { cargo "run" package="app"; }
        test "driver" { cargo "run" package="app"; inputs "crates/other/src/**"; }
        test "alias" { cargo "xtask" package="app"; }
        test "script" { tools "cargo"; sh "cargo tree"; }
    "#;
    repo.write("graph.kdl", kdl);
    repo.start().replace(
        "Cargo.lock",
        "'log'\nversion = '1.0.0'",
        "'log'\nversion = '1.0.1'",
    );
    assert_eq!(repo.selected("//:*"), "//:alias //:driver //:script");
}

#[test]
fn one_members_features_reach_another() {
    let repo = with_registry_packages();
    repo.append("crates/core/Cargo.toml", "[features]\nfast = []\n");
    repo.start().replace(
        "crates/app/Cargo.toml",
        "core.path",
        "core.features = ['fast']\ncore.path",
    );
    repo.affected("--crates --why")
        .says("core  the choice of features across the workspace changed");
    assert_eq!(repo.crates(), "app core");
    assert_eq!(repo.selected("//crates/core:build"), "");

    // It is on already.
    let uses_core = "[dev-dependencies]\ncore = { path = '../core', features = ['fast'] }\n";
    repo.start().append("crates/other/Cargo.toml", uses_core);
    repo.replace("Cargo.lock", "['log']", "['core', 'log']");
    assert_eq!(repo.crates(), "other");

    // Through a downloaded package, to one beneath it.
    repo.manifest("crates/other", "[dependencies]\nitoa = '1'");
    repo.replace("Cargo.lock", "['core', 'log']", "['itoa']");
    repo.start().replace(
        "crates/core/Cargo.toml",
        "serde.",
        "serde.features = ['std']\nserde.",
    );
    assert_eq!(repo.crates(), "app core other");
}

#[test]
fn a_source_that_names_the_lock_file_or_a_manifest_rests_on_all_of_it() {
    let repo = with_registry_packages();
    let update = |from, to| {
        let [from, to] = [from, to].map(|it| format!("'log'\nversion = '1.0.{it}'"));
        repo.start().replace("Cargo.lock", &from, &to).crates()
    };
    assert_eq!(update(0, 1), "other");
    repo.write("crates/core/tests/a.rs", r#"top.join("Cargo.lock")"#);
    assert_eq!(update(1, 2), "core other");
    repo.write("crates/core/build.rs", r#"read("../../Cargo.lock")"#);
    assert_eq!(update(2, 3), "app core other");

    assert_eq!(repo.crates_after_editing("Cargo.toml"), "");
    repo.write("crates/app/build.rs", r#"read("../../Cargo.toml")"#);
    assert_eq!(repo.crates_after_editing("Cargo.toml"), "app");

    let own = "crates/core/Cargo.toml";
    assert_eq!(repo.crates_after_editing(own), "core");
    repo.write("crates/core/build.rs", r#"read("Cargo.toml")"#);
    assert_eq!(repo.crates_after_editing(own), "app core");
}

#[test]
fn an_outdated_lock_file_selects_every_crate_and_its_mending_does_not() {
    let repo = with_registry_packages();
    repo.manifest("crates/other", "");
    assert_eq!(repo.crates(), "app core other");
    repo.affected("--crates --why")
        .says("app  a mistake about other in Cargo.lock was added");
    repo.start()
        .manifest("crates/other", "[dependencies]\nlog = '1'");
    assert_eq!(repo.crates(), "other");
}
