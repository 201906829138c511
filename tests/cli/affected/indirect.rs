//! Changes that reach a target without being among its inputs.

use super::Repo;
use crate::project::Ran;
use std::os::unix::fs::symlink;
use std::{env, fs};

#[test]
fn a_resource_and_its_hooks_select_its_users() {
    let kdl = r#"
        resource "a" { pools "arm"; attrs baud="115200"; reset "ci/reset.sh"; }
        resource "b" { release "sh" "-c" ". ./ci/off.sh; cut_power"; }
        resource "plain"
        test "named" { needs "a"; sh "true"; }
        test "pooled" { needs "arm"; sh "true"; }
        test "other" { needs "b"; sh "true"; }
        test "locked" { needs "plain"; sh "true"; }
        test "lint" { inputs "ci/*.sh"; sh "true"; }
    "#;
    let files = ["ci/reset.sh", "ci/off.sh", "lib/power"].map(|file| (file, ""));
    let repo = Repo::new(&files);
    repo.write("graph.kdl", kdl);
    repo.start().replace("graph.kdl", "115200", "9600");
    assert_eq!(
        repo.selected("--why"),
        "//:named  its resource `a` changed //:pooled  its resource `a` changed"
    );
    repo.start()
        .replace("graph.kdl", r#""b" {"#, r#""b" { pools "arm";"#);
    assert_eq!(repo.selected(""), "//:other //:pooled");
    for (file, expected) in [
        ("ci/reset.sh", "//:lint //:named //:pooled"),
        ("ci/off.sh", "//:lint //:other //:pooled"),
        // A hook may read any file.
        ("lib/power", "//:named //:other //:pooled"),
    ] {
        assert_eq!(repo.start().append(file, "\n").selected(""), expected);
    }
}

#[test]
fn a_tracked_program_on_the_path_selects_its_users() {
    let kdl = r#"
        test "run" { run "lint"; }
        test "tool" { tools "lint"; sh "lint"; }
        test "interpreted" { run "script"; }
        test "linked" { run "outside"; }
        test "system" { run "cat"; }
        test "plain" { sh "true"; }
    "#;
    let repo = Repo::new(&[("graph.kdl", kdl)]);
    repo.write_program("bin/lint", "#!/bin/sh\n")
        .write_program("bin/script", "#!/usr/bin/env lint\n")
        .write_program("bin/unused", "#!/bin/sh\n")
        .write_program("scripts/real", "#!/bin/sh\n");
    fs::create_dir(repo.path("../bin")).unwrap();
    symlink(repo.path("scripts/real"), repo.path("../bin/outside")).unwrap();
    let selected = || {
        let folders = ["bin", "../bin"].map(|it| repo.path(it).display().to_string());
        let search = format!("{}:{}", folders.join(":"), env::var("PATH").unwrap());
        let mut command = repo.command("affected --since main");
        let ran = Ran::from(command.env("PATH", search).output().unwrap()).exits(0);
        Vec::from_iter(ran.stdout.lines()).join(" ")
    };
    for (file, expected) in [
        ("bin/lint", "//:interpreted //:run //:tool"),
        ("scripts/real", "//:linked"),
        ("bin/unused", ""),
    ] {
        repo.start().append(file, "exit 1\n");
        assert_eq!(selected(), expected, "{file}");
    }
    repo.start().write_program("bin/cat", "#!/bin/sh\n");
    assert_eq!(selected(), "//:system");
    repo.start();
    fs::remove_file(repo.path("bin/cat")).unwrap();
    assert_eq!(selected(), "//:system");
}

#[test]
fn a_base_of_forty_zeros_selects_everything() {
    let repo = super::three_crates();
    repo.write("rules.json", r#"{"target_order": ["x", "y"]}"#)
        .start();
    let since = |arguments: &str| {
        let ran = repo.graph(&format!("affected --since {:040} {arguments}", 0));
        ran.exits(0)
    };
    assert_eq!(since("--crates").stdout, "app\ncore\nother\n");
    since("--why").says("//crates/core:doc  there is no commit to compare with");
    since("--format github").says("skip_all=false");
    since("--rules rules.json").says(r#"["x","y"]"#);
}

#[test]
fn a_file_that_chooses_versions_selects_those_that_name_a_program() {
    let kdl = r#"
        test "run" { run "rustc"; }
        test "tool" { tools "python3"; sh "python3"; }
        test "plain" { sh "true"; }
    "#;
    let repo = Repo::new(&[("graph.kdl", kdl)]);
    for (file, expected) in [
        ("rust-toolchain.toml", "//:run //:tool"),
        (".python-version", "//:run //:tool"),
        ("other/.python-version", ""),
        ("other/.gitattributes", "//:plain //:run //:tool"),
    ] {
        repo.start().write(file, "");
        assert_eq!(repo.selected(""), expected, "{file}");
    }
}

#[test]
fn a_toolchain_file_above_a_steps_manifest_selects_it() {
    let repo = super::three_crates();
    let kdl = r#"test "t" { cargo "check" manifest="crates/core/Cargo.toml"; }"#;
    repo.write("graph.kdl", kdl);
    repo.start().write("crates/rust-toolchain", "nightly");
    assert_eq!(repo.selected("//:t"), "//:t");
}

#[test]
fn a_new_file_that_a_cargo_test_may_look_for_selects_it() {
    let repo = super::three_crates();
    repo.write(
        "graph.kdl",
        r#"crate "other" { inputs "cases/*.md" "data/*/in"; }"#,
    )
    .write("data/one/in", "")
    .write("cases/a.md", "");
    let all = "//crates/app:test //crates/core:test //crates/other:test";
    for (file, expected) in [
        ("settings.toml", all),
        ("cases/more/b.rst", "//crates/other:test"),
        ("crates/core/NOTES.md", "//crates/core:test"),
        ("crates/core/docs/guide.md", "//crates/core:test"),
        ("docs/guide.md", ""),
        ("data/README.md", "//crates/other:test"),
    ] {
        repo.start().write(file, "");
        assert_eq!(repo.selected("//crates/...:test"), expected, "{file}");
    }
}

#[test]
fn a_script_is_selected_by_the_text_of_each_manifest_that_it_may_read() {
    let repo = super::three_crates();
    let kdl = r#"
        test "cargo" { tools "cargo"; sh "true"; }
        test "style" { crates "app"; sh "true"; }
    "#;
    repo.write("graph.kdl", kdl);
    for (file, expected) in [
        ("crates/core/Cargo.toml", "//:cargo //:style"),
        ("Cargo.toml", "//:cargo"),
    ] {
        repo.start().append(file, "\n# A comment.");
        assert_eq!(repo.selected("//:cargo //:style"), expected, "{file}");
    }
}

#[test]
fn one_target_finds_out_whether_cargo_still_accepts_the_workspace() {
    let repo = super::three_crates();
    let requested = "//crates/app:test //crates/core:test";
    repo.start()
        .append("crates/other/Cargo.toml", "\n[features]\nall = ['none']");
    assert_eq!(repo.selected(requested), "//crates/app:test");
    assert_eq!(repo.crates(), "other");
    let tested = repo.graph(&format!("test --since main {requested}"));
    tested.exits(1).says("`none`");
}

#[test]
fn cargos_configuration_and_its_programs_select_from_any_folder() {
    let repo = super::three_crates();
    let kdl = r#"
        test "member" { cargo "check" manifest="crates/core/Cargo.toml"; }
        test "root" { cargo "check" package="core"; }
    "#;
    let config = "include = ['../../../more.toml']\ntarget.'cfg(unix)'.runner = '../../run.sh'";
    repo.write("graph.kdl", kdl)
        .write("crates/core/.cargo/config.toml", config)
        .write("more.toml", "")
        .write_program("run.sh", "#!/bin/sh\n");
    for file in ["more.toml", "run.sh"] {
        repo.start().append(file, "# Edited.");
        assert_eq!(repo.selected("//:member //:root"), "//:member", "{file}");
    }
}

#[test]
fn settings_above_the_root_are_read_and_compared() {
    let repo = Repo::new(&[
        ("fw/graph.kdl", "test t { cargo clippy; }"),
        (
            "fw/Cargo.toml",
            "package = { name = 'a', edition = '2024' }",
        ),
        (
            "fw/Cargo.lock",
            "version = 4\n[[package]]\nname = 'a'\nversion = '0.0.0'",
        ),
        ("fw/src/lib.rs", "pub fn f(_a: u8, _b: u8) {}"),
        (".cargo/config.toml", "build.rustflags = ['-Dwarnings']"),
    ]);
    repo.start().graph("-C fw test t").exits(0);
    for (file, text, complaint) in [
        (
            "clippy.toml",
            "too-many-arguments-threshold = 1",
            "too many",
        ),
        (
            ".cargo/config.toml",
            "build.rustflags = ['-Dmissing-docs']",
            "missing",
        ),
    ] {
        repo.start().write(file, text);
        let tested = repo.graph("-C fw test t --since main");
        tested.exits(1).says(complaint);
    }
}

#[test]
fn the_library_of_a_tracked_program_selects_its_users() {
    let repo = Repo::new(&[("graph.kdl", "test t { run check; }"), ("sdk/lib/x", "")]);
    let library = |value: u8| {
        let source = format!("int f(void) {{ return {value}; }}");
        repo.shell(&format!(
            "echo '{source}' | cc -shared -xc - -o sdk/lib/libf.so"
        ));
    };
    library(0);
    repo.shell(
        "echo 'int f(void); int main() { return f(); }' |
         cc -xc - -o sdk/check -Lsdk/lib -lf '-Wl,-rpath,$ORIGIN/lib'",
    );
    let search = format!(
        "{}:{}",
        repo.path("sdk").display(),
        env::var("PATH").unwrap()
    );
    for change in [&|| library(1), &|| _ = repo.shell("rm sdk/lib/libf.so")] as [&dyn Fn(); 2] {
        repo.start();
        change();
        let mut command = repo.command("affected --since main");
        let ran = Ran::from(command.env("PATH", &search).output().unwrap());
        assert_eq!(ran.exits(0).stdout, "//:t\n");
    }
}

#[test]
fn a_file_that_a_fetch_copies_is_its_input() {
    let sum = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let kdl = format!(r#"fetch "f" url="blob" sha256="{sum}""#);
    let repo = Repo::new(&[("graph.kdl", &kdl), ("blob", "")]);
    repo.start().graph("build f").exits(0);
    assert_eq!(repo.append("blob", "new").selected("//:f"), "//:f");
    repo.graph("build f").exits(1).says(sum);
}

#[test]
fn an_ignored_link_is_followed() {
    let kdl = r#"test "t" { inputs "current/c.h"; sh "true"; }"#;
    let repo = Repo::new(&[("graph.kdl", kdl), ("boards/x/c.h", "")]);
    repo.write(".gitignore", "current\ngraph-out").start();
    symlink("boards/x", repo.path("current")).unwrap();
    assert_eq!(repo.selected(""), "");
    assert_eq!(repo.append("boards/x/c.h", "\n").selected(""), "//:t");
}

#[test]
fn a_new_folder_among_the_members_selects_what_cargo_will_refuse() {
    let repo = super::three_crates();
    repo.start().write("crates/planned/docs/README.md", "");
    assert_eq!(repo.crates(), "app core other");
}

#[test]
fn without_a_lock_file_any_requirement_selects_all_that_download() {
    let repo = super::three_crates();
    let asks = |name: &str, version: &str| {
        let table = format!("\n[build-dependencies]\nlog = '{version}'");
        repo.append(&format!("crates/{name}/Cargo.toml"), &table);
    };
    asks("app", "0.4");
    repo.start();
    asks("other", "=0.4.1");
    assert!(repo.crates().starts_with("app"));
}

#[test]
fn a_submodule_that_the_plan_rests_on_selects_its_readers() {
    let kdl = r#"include "lib/rules.kdl"; test "t" { run "{{program}}"; }"#;
    let inner = Repo::new(&[("rules.kdl", r#"let program "true""#)]);
    inner.commit();
    let repo = Repo::new(&[("graph.kdl", kdl)]);
    let from = inner.path("").display().to_string();
    repo.git(&format!("submodule -q add {from} lib"));
    repo.start().replace("lib/rules.kdl", "true", "false");
    assert_eq!(repo.selected(""), "//:t");
}

#[test]
fn what_asks_about_all_members_is_selected_by_any_of_their_manifests() {
    let repo = super::three_crates();
    let kdl = r#"
        test "lints" { cargo "clippy" package="core" "--" "-Dclippy::cargo"; }
        test "plain" { cargo "clippy" package="core" "--" "-Dclippy::all"; }
        test "script" { cargo "check" package="core"; sh "cargo tree"; }
        test "some" { cargo "nextest" "run" package="core" "-E" "not package(other)"; }
        test "xtask" { tools "cargo"; cargo "run" package="core"; }
    "#;
    repo.write("graph.kdl", kdl);
    repo.start().append("crates/other/Cargo.toml", "\n# New.");
    let expected = "//:lints //:script //:some //:xtask";
    assert_eq!(repo.selected(&format!("{expected} //:plain")), expected);
    let mut strict = repo.command("affected --since main //:plain");
    let strict = strict.env("RUSTFLAGS", "-Dclippy::cargo").output();
    assert_eq!(Ran::from(strict.unwrap()).stdout, "//:plain\n");
}

#[test]
fn a_submodule_that_takes_away_a_globs_last_match_selects_its_readers() {
    let (inner, repo) = (Repo::new(&[("a.h", "")]), super::three_crates());
    inner.commit();
    repo.write("graph.kdl", r#"crate "other" { inputs "lib/*.h"; }"#);
    repo.git(&format!("submodule -q add {} lib", inner.root.display()));
    repo.start().git("-C lib mv a.h a.hpp");
    assert_eq!(repo.selected("//crates/...:build"), "//crates/other:build");
}

#[test]
fn a_file_beside_the_folder_of_an_each_selects_it() {
    let kdl = r#"test t { each "cases/*"; inputs "{{dir}}-expected/{{stem}}"; sh "true"; }"#;
    let repo = Repo::new(&[
        ("graph.kdl", kdl),
        ("cases/a", ""),
        ("cases-expected/a", ""),
    ]);
    repo.start().append("cases-expected/a", "new");
    assert_eq!(repo.selected(""), "//:t");
}

#[test]
fn fmt_at_the_root_is_selected_by_a_member_that_is_no_default() {
    let repo = super::three_crates();
    repo.write("graph.kdl", "test t { cargo fmt; }").replace(
        "Cargo.toml",
        "[workspace]",
        "[workspace]\ndefault-members = ['crates/core']",
    );
    repo.start().append("crates/other/src/lib.rs", "\n\n");
    assert_eq!(repo.selected("//:t"), "//:t");
}

#[test]
fn a_reader_of_gits_own_files_is_selected_by_a_commit_with_no_diff() {
    let repo = Repo::new(&[("graph.kdl", r#"test t { inputs ".git"; run git log; }"#)]);
    repo.start().git("commit -q --allow-empty -m new");
    assert_eq!(repo.selected(""), "//:t");
}

#[test]
fn a_comment_that_may_become_documentation_selects_a_crates_users() {
    let repo = super::three_crates();
    for (comment, expected) in [("\n# Plain.", "core"), ("\n## Of a feature.", "app core")] {
        repo.start().append("crates/core/Cargo.toml", comment);
        assert_eq!(repo.crates(), expected);
    }
}

#[test]
fn each_kind_of_cargo_settles_a_doubt_for_itself() {
    let repo = super::three_crates();
    let kdl = r#"
        test "again" { cargo "check" package="core"; }
        test "nightly" { env RUSTC_BOOTSTRAP="1"; cargo "check" package="other"; }
        test "stable" { cargo "check" package="core"; }
    "#;
    repo.write("graph.kdl", kdl).start();
    let manifest = repo.read("crates/other/Cargo.toml");
    let unstable = format!("cargo-features = ['per-package-target']\n{manifest}");
    repo.write("crates/other/Cargo.toml", unstable);
    assert_eq!(repo.selected("//:*"), "//:again //:nightly");
}

#[test]
fn a_file_that_chooses_versions_counts_behind_a_symlink() {
    let repo = Repo::new(&[
        ("graph.kdl", r#"test "t" { run "python3"; }"#),
        ("ci/python", "3"),
    ]);
    symlink("ci/python", repo.path(".python-version")).unwrap();
    repo.start().write("ci/python", "4");
    assert_eq!(repo.selected(""), "//:t");
}

#[test]
fn a_folder_of_sources_may_have_the_name_of_cargos() {
    let repo = super::three_crates();
    let kdl = r#"test "t" { inputs "target/*.c"; sh "true"; }"#;
    repo.write("graph.kdl", kdl).write("target/a.c", "");
    repo.start().write("target/b.c", "");
    assert_eq!(repo.selected("//:t"), "//:t");
}

#[test]
fn a_program_counts_behind_what_is_passed_over_and_as_the_partner_of_another() {
    let repo = Repo::new(&[("graph.kdl", r#"test "t" { run "yacc"; }"#)]);
    for program in [
        "bin/yacc",
        "bin/bison",
        "near/yacc",
        "graph-out/made/yacc",
        "../cache/ccache",
    ] {
        repo.write_program(program, "#!/bin/sh\n");
    }
    symlink("ccache", repo.path("../cache/yacc")).unwrap();
    let [output, cache, own] =
        ["graph-out/made", "../cache", "bin"].map(|it| repo.path(it).display().to_string());
    let search = format!("near:{output}:{cache}:{own}:{}", env::var("PATH").unwrap());
    for program in ["bin/yacc", "bin/bison"] {
        repo.start().append(program, "exit 1\n");
        let mut command = repo.command("affected --since main");
        let ran = Ran::from(command.env("PATH", &search).output().unwrap());
        assert_eq!(ran.exits(0).stdout, "//:t\n", "{program}");
    }
}

#[test]
fn a_lint_follows_the_roots_lints_and_the_manifests_that_a_dependency_judges() {
    let repo = Repo::cargo(
        "",
        &[
            ("a", "[dependencies]\nb.path = '../b'"),
            ("b", ""),
            ("c", ""),
        ],
    );
    let root = "[workspace]\nmembers = ['a', 'b', 'c']\n[package]\nname = 'root'\n";
    repo.write("Cargo.toml", root).write("src/lib.rs", "");
    repo.write(
        "graph.kdl",
        r#"test "lint" { cargo "clippy" package="a"; }"#,
    );
    repo.start()
        .append("Cargo.toml", "[lints.clippy]\nall = 'warn'");
    assert_eq!(repo.selected("//crates/c:clippy"), "//crates/c:clippy");
    repo.write("b/src/lib.rs", "#![deny(clippy::cargo)]");
    repo.start()
        .append("c/Cargo.toml", "\n[features]\nno-std = []");
    assert_eq!(repo.selected("//:lint"), "//:lint");
}
