//! What Cargo takes from the rest of the workspace when it builds one crate.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use std::fs;

/// A built app, beside two members that it does not use.
fn beside_others() -> Crates {
    let project = Crates::new(APP);
    project.app("", "fn main() {}").dep("", "");
    project.package("crates/other", "", "lib.rs", "");
    project.shell("cargo generate-lockfile --offline");
    assert_eq!(project.printed(""), "");
    project
}

#[test]
fn no_pass_is_kept_while_cargo_refuses_another_member() {
    let project = beside_others();
    let build = || project.with(&[], "build --json app");
    let fails = |complaint: &str| _ = project.with(&[], "build app").exits(1).says(complaint);

    project.package("crates/other", USES_DEP, "lib.rs", "");
    fails("`Cargo.lock` is out of date");
    project.shell("cargo update --offline --workspace");
    assert_eq!(build().exits(0).executed(), 0);

    fs::remove_file(project.path("crates/other/src/lib.rs")).unwrap();
    fails("no targets specified");
    project.write("crates/other/src/main.rs", "");
    assert_eq!(build().exits(0).executed(), 0);

    project.dep("[features]\nall = ['none']", "");
    fails("`none`");
    project.dep("description = 'new'\n[features]\nall = []", "// new");
    project.write("crates/dep/tests/new.rs", "");
    assert_eq!(build().exits(0).executed(), 0);

    project.write("crates/stray/notes.txt", "");
    fails("crates/stray");
}

#[test]
fn a_crate_that_joins_the_members_gets_their_profile() {
    let project = Crates::new(APP);
    let root = "profile.dev.package.'*'.debug-assertions = false\n\
                [workspace]\nmembers = ['app']\nresolver = '3'\n";
    let library = "pub const VALUE: bool = cfg!(debug_assertions);";
    project
        .package("app", USES_DEP, "main.rs", PRINTS_DEP)
        .package("dep", "", "lib.rs", library)
        .write("Cargo.toml", format!("{root}exclude = ['dep']"));
    project.shell("cargo generate-lockfile --offline");
    assert_eq!(project.printed(""), "false");
    project.write("Cargo.toml", root);
    assert_eq!(project.printed(""), "true");
}

#[test]
fn a_step_with_no_package_follows_the_default_members() {
    let project = Crates::new(r#"build "app" { cargo "build"; }"#);
    let root = |members: &str| {
        let package = "[package]\nname = 'app'\nedition = '2024'";
        format!("{package}\n[workspace]\nmembers = ['user']\ndefault-members = [{members}]")
    };
    project
        .package("user", "[dependencies]\napp.path = '..'", "lib.rs", "")
        .write("src/lib.rs", "")
        .write("src/main.rs", "fn main() { print!(\"built\") }")
        .write("Cargo.toml", root("'user'"));
    project.shell("cargo generate-lockfile --offline");
    project.with(&[], "build app").exits(0);
    assert!(!project.path("graph-out/app/app").exists());
    project.write("Cargo.toml", root("'user', '.'"));
    assert_eq!(project.printed(""), "built");
}

#[test]
fn a_target_that_git_ignores_counts_where_cargo_would_build_it() {
    let project = Crates::new(&format!("{APP}\ntest unit {{ cargo test package=app; }}"));
    project.app_and_dep();
    project.write(".gitignore", "x.rs\nbuild.rs");
    project.shell("git init -q; cargo generate-lockfile --offline");
    for (file, command, is_built) in [
        ("crates/app/src/bin/x.rs", "build app", true),
        ("crates/dep/build.rs", "build app", true),
        ("crates/app/tests/x.rs", "build app", false),
        ("crates/app/tests/x.rs", "test unit", true),
        ("crates/dep/tests/x.rs", "test unit", false),
    ] {
        project.with(&[], command).exits(0);
        project.write(file, "fn main() {}");
        if is_built {
            project.with(&[], command).exits(1).says(file);
        } else {
            let ran = project.with(&[], &format!("{command} --json"));
            assert_eq!(ran.exits(0).executed(), 0, "{file}");
        }
        fs::remove_file(project.path(file)).unwrap();
    }
}

#[test]
fn a_script_with_cargo_follows_every_members_targets() {
    let project = Crates::new(
        r#"build "facts" { tools "cargo"; sh "cargo metadata --no-deps > {{out}}/all"; }"#,
    );
    project.app_and_dep();
    project.shell("cargo generate-lockfile --offline");
    let told = || {
        project.with(&[], "build facts").exits(0);
        project.read("graph-out/facts/all")
    };
    assert!(!told().contains("tests/new.rs"));
    project.write("crates/dep/tests/new.rs", "");
    let before = told();
    assert!(before.contains("tests/new.rs"));
    let root = project.read("Cargo.toml") + "\ndefault-members = ['crates/dep']";
    project.write("Cargo.toml", root);
    assert_ne!(told(), before);
}

#[test]
fn a_build_script_that_asks_cargo_follows_every_members_targets() {
    let project = beside_others();
    let asks = r#"let mut cargo = process::Command::new(env::var("CARGO").unwrap());
        let told = cargo.args(["metadata", "--no-deps"]).output().unwrap().stdout;
        String::from_utf8(told).unwrap().contains("tests/new.rs")"#;
    project.app("", PRINTS_VALUE).script("crates/app", asks);
    assert_eq!(project.printed(""), "false");
    project.write("crates/other/tests/new.rs", "");
    assert_eq!(project.printed(""), "true");
}

#[test]
fn a_script_with_cargo_follows_the_text_of_every_manifest() {
    let project = Crates::new(
        r#"build "shipped" {
            inputs "crates/dep/src"
            tools "cargo"
            sh """
                cargo package -p dep --offline --no-verify --allow-dirty --target-dir $TMPDIR/t
                tar xzOf $TMPDIR/t/package/*.crate dep-1.0.0/Cargo.toml.orig > {{out}}/manifest
                """
        }"#,
    );
    project.app_and_dep();
    project.shell("cargo generate-lockfile --offline");
    for comment in ["# one", "# two"] {
        project.dep(comment, "");
        project.with(&[], "build shipped").exits(0);
        assert!(project.read("graph-out/shipped/manifest").contains(comment));
    }
}

/// `other` turns on a feature of `dep`, and is not built.
#[track_caller]
fn follows_the_features_that_other_asks_for(root: &str, step: &str, rest: &str) {
    let project = Crates::new(&format!("build app {{ cargo build package=dep {step}; }}"));
    let prints = r#"fn main() { print!("{}", cfg!(feature = "on")) }"#;
    project
        .write("Cargo.toml", format!("[workspace]\n{root}"))
        .write("dep/src/lib.rs", "");
    project.package("dep", "[features]\non = []", "main.rs", prints);
    for (features, expected) in [("", "false"), ("'on'", "true")] {
        let uses = format!("[dependencies]\ndep = {{ path = '../dep', features = [{features}] }}");
        project.package("other", &format!("{uses}\n{rest}"), "lib.rs", "");
        project.shell("cargo generate-lockfile --offline");
        project.with(&[], "build app").exits(0);
        assert_eq!(project.output_of("graph-out/app/dep"), expected);
    }
}

#[test]
fn a_crate_that_is_no_member_gets_the_features_that_members_ask_for() {
    let root = "members = ['other']\nexclude = ['dep']\nresolver = '3'";
    // With this, the lock file has to allow for the feature either way.
    let rest = "[dev-dependencies]\ndep = { path = '../dep', features = ['on'] }";
    follows_the_features_that_other_asks_for(root, "", rest);
}

#[test]
fn under_resolver_1_the_steps_manifest_chooses_features() {
    let root = "members = ['other', 'dep']\nresolver = '1'";
    follows_the_features_that_other_asks_for(root, r#"manifest="other/Cargo.toml""#, "");
}

#[test]
fn no_pass_is_kept_while_the_lock_file_is_ahead_of_a_vendored_package() {
    let project = beside_others();
    let config = "source.crates-io.replace-with = 'here'\nsource.here.directory = 'vendor'";
    project
        .package("vendor/far", "", "lib.rs", "")
        .write("vendor/far/.cargo-checksum.json", r#"{"files": {}}"#)
        .write(".cargo/config.toml", config);
    project.package("crates/other", "[dependencies]\nfar = '1'", "lib.rs", "");
    project.shell("cargo generate-lockfile --offline");
    assert_eq!(project.printed(""), "");
    project.swap(
        "Cargo.lock",
        "\"far\"\nversion = \"1.0.0",
        "\"far\"\nversion = \"1.0.1",
    );
    project.with(&[], "build app").exits(1).says("far");
}

#[test]
fn a_script_beside_a_step_follows_what_its_cargo_reads() {
    let project =
        Crates::new(r#"build "it" { cargo "check" package="dep"; run "./tree" stdout="tree"; }"#);
    project.app("", "fn main() {}").dep("", "");
    project.write_program("tree", "#!/bin/sh\ncargo tree --offline -p app");
    for (uses, lines) in [("", 1), (USES_DEP, 2)] {
        project.app(uses, "fn main() {}");
        project.shell("cargo generate-lockfile --offline");
        project.with(&[], "build it").exits(0);
        assert_eq!(project.read("graph-out/it/tree").lines().count(), lines);
    }
}

#[test]
fn a_members_own_configuration_may_replace_the_registry() {
    let project = Crates::new(r#"build "app" { cargo "build" manifest="crates/app/Cargo.toml"; }"#);
    let config = "source.crates-io.replace-with = 'here'\nsource.here.directory = '../../vendor'";
    project
        .app("[dependencies]\ndep = '1'", PRINTS_DEP)
        .package("vendor/dep", "", "lib.rs", "pub const VALUE: u8 = 1;")
        .write("vendor/dep/.cargo-checksum.json", r#"{"files": {}}"#)
        .write("crates/app/.cargo/config.toml", config);
    project.shell("cd crates/app; cargo generate-lockfile --offline");
    assert_eq!(project.printed(""), "1");
}

#[test]
fn a_crate_is_tested_though_another_member_uses_its_namesake() {
    let project = Crates::new("");
    let root = project.read("Cargo.toml") + "\nexclude = ['old']";
    project.write("Cargo.toml", root);
    project
        .app("[dependencies]\ndep.path = '../../old/dep'", "fn main() {}")
        .dep("", "")
        .package("old/dep", "", "lib.rs", "")
        .swap("old/dep/Cargo.toml", "1.0.0", "0.9.0");
    project.shell("cargo generate-lockfile --offline");
    project.with(&[], "test //crates/dep:test").exits(0);
}

#[test]
fn no_pass_is_kept_once_a_member_with_links_has_no_build_script() {
    let project = beside_others();
    project
        .package("crates/other", "links = 'z'", "lib.rs", "")
        .write("crates/other/build.rs", "fn main() {}");
    assert_eq!(project.printed(""), "");
    fs::remove_file(project.path("crates/other/build.rs")).unwrap();
    project.with(&[], "build app").exits(1).says("links");
}

#[test]
fn a_package_has_no_undeclared_source() {
    let project = Crates::new(
        r#"build "list" {
            inputs "crates/dep/src"
            tools "cargo"
            run "cargo" "package" "-p" "dep" "--list" stdout="names"
        }"#,
    );
    project.app_and_dep().write("crates/dep/scripts/a.rs", "");
    project.shell("cargo generate-lockfile --offline");
    project.with(&[], "build list").exits(0);
    let names = project.read("graph-out/list/names");
    assert!(names.contains("src/lib.rs") && !names.contains("a.rs"));
}

#[test]
fn formatting_everything_follows_the_workspace_of_a_path_dependency() {
    let project = Crates::new(r#"test "format" { cargo "fmt" "--all"; }"#);
    project
        .app(
            "[dependencies]\nused.path = '../../other/used'",
            "fn main() {}\n",
        )
        .package("other/used", "", "lib.rs", "\n")
        .write(
            "Cargo.toml",
            "[workspace]\nmembers = ['crates/*']\nexclude = ['other']",
        )
        .write("other/Cargo.toml", "[workspace]\nmembers = ['*']");
    project.with(&[], "test //:format").exits(0);
    project.package("other/new", "", "lib.rs", "fn  f(){}");
    project.with(&[], "test //:format").exits(1);
}
