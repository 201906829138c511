//! What macros and build scripts read and write without telling Cargo.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use std::fs;

/// An app that prints what `dep` made of the files of `other`, a crate that `dep` does not use.
fn beside_another_crate(graph_kdl: &str) -> Crates {
    let project = Crates::new(graph_kdl);
    project
        .app(&format!("{USES_DEP}\nother.path = '../other'"), PRINTS_DEP)
        .package("crates/other", "", "lib.rs", "//a")
        .write("crates/other/text", "a")
        .write("crates/other/unread", "a");
    project
}

#[track_caller]
fn follows_the_other_crate(project: &Crates) {
    assert_eq!(project.printed(""), "a//a");
    project.swap("crates/other/text", "a", "b");
    assert_eq!(project.printed(""), "b//a");
    project.swap("crates/other/src/lib.rs", "a", "b");
    assert_eq!(project.printed(""), "b//b");
    project.swap("crates/other/unread", "a", "b");
    project.swap("crates/app/src/main.rs", "{}", "<{}>");
    assert_eq!(project.printed(""), "<b//b>");
    assert_eq!(project.compiled("app"), ["app"]);
}

#[test]
fn a_macro_follows_the_files_of_any_crate() {
    let project = beside_another_crate(APP);
    let reads = r#"use proc_macro::*;
        #[proc_macro] pub fn read(_: TokenStream) -> TokenStream {
            let read = |it| std::fs::read_to_string(format!("crates/other/{it}")).unwrap();
            TokenTree::from(Literal::string(&(read("text") + &read("src/lib.rs")))).into()
        }"#;
    project
        .package("crates/reader", "[lib]\nproc-macro = true", "lib.rs", reads)
        .dep(
            "[dependencies]\nreader.path = '../reader'",
            "pub const VALUE: &str = reader::read!();",
        );
    follows_the_other_crate(&project);
}

#[test]
fn a_build_script_follows_a_path_from_a_variable_into_its_programs() {
    let project = beside_another_crate(APP);
    let reads = r#"let mut cat = process::Command::new("cat");
        cat.args(["text", "src/lib.rs"]).current_dir(env::var("OTHER").unwrap());
        String::from_utf8(cat.output().unwrap().stdout).unwrap()"#;
    project
        .dep("", r#"pub const VALUE: &str = env!("VALUE");"#)
        .script("crates/dep", reads)
        .write(
            ".cargo/config.toml",
            "env.OTHER = { value = 'crates/other', relative = true }",
        );
    follows_the_other_crate(&project);
}

#[test]
fn a_build_script_follows_what_it_lists_and_what_it_misses() {
    let project = Crates::new(APP);
    let looks =
        r#"format!("{} {}", fs::read_dir("list").unwrap().count(), fs::exists("flag").unwrap())"#;
    project.app("", PRINTS_VALUE).script("crates/app", looks);
    project.write("crates/app/list/a", "");
    assert_eq!(project.printed(""), "1 false");
    project.write("crates/app/list/b", "");
    assert_eq!(project.printed(""), "2 false");
    project.write("crates/app/flag", "");
    assert_eq!(project.printed(""), "2 true");
}

#[test]
fn a_build_script_follows_each_link_on_the_way_to_a_file() {
    let project = Crates::new(&APP.replace("cargo", r#"inputs "data/**"; cargo"#));
    let reads = r#"let read = |it| fs::read_to_string(format!("../../data/{it}"));
        ["link/in", "link/../beside"].map(|it| read(it).unwrap_or("-".into())).concat()"#;
    project.app("", PRINTS_VALUE).script("crates/app", reads);
    for side in ["a", "b"] {
        project
            .write(format!("data/{side}/folder/other"), "")
            .write(format!("data/{side}/beside"), side);
    }
    assert_eq!(project.printed(""), "--");
    project.shell("ln -s a/folder data/link");
    assert_eq!(project.printed(""), "-a");
    project.shell("ln -sfn b/folder data/link");
    assert_eq!(project.printed(""), "-b");
    project.write("data/b/folder/in", "b");
    assert_eq!(project.printed(""), "bb");
}

#[test]
fn a_build_script_keeps_no_program_that_is_no_longer_declared() {
    let project = Crates::new(APP);
    let tool = project.outside.path().join("tools/mine");
    let declared = APP.replace("cargo", &format!("tools {tool:?}; cargo"));
    project
        .write_program(&tool, "#!/bin/sh\n")
        .write("graph.kdl", declared);
    let starts = r#"process::Command::new("mine").output().is_ok()"#;
    project.app("", PRINTS_VALUE).script("crates/app", starts);
    assert_eq!(project.printed(""), "true");
    project.write("graph.kdl", APP);
    assert_eq!(project.printed(""), "false");
}

#[test]
fn what_a_build_script_left_outside_its_folder_goes_with_its_run() {
    let project = Crates::new(
        r#"let features "leaves"
        build "app" { cargo "build" package="app" features="{{features}}"; }"#,
    );
    let leaves = r#"let beside = env::var("OUT_DIR").unwrap() + "/../../../beside";
        let was_there = fs::exists(&beside).unwrap();
        if cfg!(feature = "leaves") && env!("CARGO_PKG_NAME") == "app" {
            fs::create_dir_all(&beside).unwrap();
            fs::write(beside + "/file", "").unwrap();
        }
        was_there"#;
    project
        .app("[features]\nleaves = []\nother = []", PRINTS_VALUE)
        .script("crates/app", leaves);
    assert_eq!(project.printed(""), "false");
    assert_eq!(project.printed("features=other"), "false");
    project.swap("crates/app/src/main.rs", "{}", "<{}>");
    assert_eq!(project.printed(""), "<false>");
    project.swap("crates/app/build.rs", r#"== "app""#, r#"== "none""#);
    assert_eq!(project.printed(""), "<false>");
}

#[test]
fn a_build_script_writes_again_into_each_private_copy() {
    let project = Crates::new(&APP.replace("cargo", "writable-inputs; cargo"));
    let main = r#"fn main() { print!("a{}", include_str!("../made")) }"#;
    project
        .app("", main)
        .script("crates/app", r#"fs::write("made", "1").unwrap(); 0"#);
    assert_eq!(project.printed(""), "a1");
    project.swap("crates/app/src/main.rs", "a{}", "b{}");
    assert_eq!(project.printed(""), "b1");
}

#[test]
fn a_build_does_not_wait_for_what_a_build_script_leaves_running() {
    let project = Crates::new(APP);
    let starts = r#"let mut sleep = process::Command::new("sleep");
        sleep.arg("9999").stdout(process::Stdio::null()).stderr(process::Stdio::null());
        sleep.spawn().is_ok()"#;
    project.app("", PRINTS_VALUE).script("crates/app", starts);
    assert_eq!(project.printed(""), "true");
}

#[test]
fn a_compiler_that_was_not_watched_rests_on_every_file() {
    let project = Crates::new(
        r#"build "app" {
            tools "cargo"
            inputs "crates/**"
            sh "RUSTC_WRAPPER= cargo build -p app; cp $CARGO_TARGET_DIR/debug/app {{out}}"
        }"#,
    );
    project.app_and_dep();
    assert_eq!(project.printed(""), "1");
    project.swap("crates/dep/src/lib.rs", "1", "2");
    assert_eq!(project.printed(""), "2");
}

#[test]
fn a_shared_library_is_built_again_only_for_its_own_files() {
    let project = Crates::new(APP);
    project.app(USES_DEP, PRINTS_DEP).dep(
        "[lib]\ncrate-type = ['lib', 'cdylib']",
        "pub const VALUE: u8 = 1;",
    );
    assert_eq!(project.printed(""), "1");
    project.swap("crates/dep/src/lib.rs", "1", "2");
    assert_eq!(project.printed(""), "2");
    project.swap("crates/app/src/main.rs", "{}", "<{}>");
    assert_eq!(project.printed(""), "<2>");
    assert_eq!(project.compiled("app"), ["app"]);
}

#[test]
fn targets_with_other_inputs_or_variables_do_not_rebuild_in_turn() {
    let project = Crates::new(
        r#"build "app" { cargo "build" package="app"; }
        build "noted" { inputs "notes"; cargo "build" package="app"; }
        build "worded" { env WORD="a"; cargo "build" package="app"; }"#,
    );
    project
        .app("", PRINTS_VALUE)
        .script("crates/app", "1")
        .write("notes", "");
    project.with(&[], "build app").exits(0);
    for label in ["noted", "worded"] {
        project.with(&[], &format!("build {label}")).exits(0);
        assert_eq!(project.compiled(label), [""; 0], "{label}");
    }
}

#[test]
fn with_no_sandbox_a_build_script_follows_undeclared_files_too() {
    let project = Crates::new(&APP.replace("cargo", "sandbox #false; cargo"));
    let reads = r#"let text = fs::read_to_string("../../text").unwrap_or_default();
        format!("{text} {}", fs::read_dir("../../list").unwrap().count())"#;
    project
        .app("", PRINTS_VALUE)
        .script("crates/app", reads)
        .write("text", "a")
        .write("list/first", "");
    assert_eq!(project.printed(""), "a 1");
    fs::remove_file(project.path("text")).unwrap();
    assert_eq!(project.printed(""), " 1");
    project.write("text", "a");
    assert_eq!(project.printed(""), "a 1");
    project.swap("text", "a", "b");
    assert_eq!(project.printed(""), "b 1");
    project.write("list/second", "");
    assert_eq!(project.printed(""), "b 2");
    assert_eq!(project.with(&[], "build --json app").exits(0).calls()[0], 0);
}

/// A target whose script does `first`, and then has Cargo build the app.
fn after_a_script(settings: &str, first: &str, value: &str) -> Crates {
    let project = Crates::new(&format!(
        r#"build "app" {{
            tools "cargo"
            inputs "crates/**" "word"
            {settings}
            sh "{first}; cargo build -p app; cp $CARGO_TARGET_DIR/debug/app {{{{out}}}}"
        }}"#
    ));
    project.app("", PRINTS_VALUE).script("crates/app", value);
    project.dep("", "//a").write("word", "a");
    project.shell("cargo generate-lockfile --offline");
    project
}

#[test]
fn a_build_script_follows_a_variable_that_its_action_sets() {
    let project = after_a_script(
        "",
        "export WORD=$(cat word)",
        r#"env::var("WORD").unwrap()"#,
    );
    assert_eq!(project.printed(""), "a");
    project.swap("word", "a", "b");
    assert_eq!(project.printed(""), "b");
}

#[test]
fn a_build_script_follows_a_file_that_its_action_makes() {
    for folder in ["$TMPDIR", "$CARGO_TARGET_DIR", "$PWD"] {
        let project = after_a_script(
            "writable-inputs",
            &format!("export MADE={folder}/made; cat crates/dep/src/lib.rs > $MADE"),
            r#"fs::read_to_string(env::var("MADE").unwrap()).unwrap()"#,
        );
        assert_eq!(project.printed(""), "//a");
        project.swap("crates/dep/src/lib.rs", "a", "b");
        assert_eq!(project.printed(""), "//b", "{folder}");
    }
}

#[test]
fn a_build_scripts_outputs_keep_the_order_of_their_times() {
    let project = Crates::new(
        r#"build "app" { tools "cargo"; inputs "Cargo.*" "crates" "round"
            sh "cat round; cargo build; cd $CARGO_TARGET_DIR/debug/build/app-*/out; test b -nt a"; }"#,
    );
    let writes = r#"let path = |name: &str| env::var("OUT_DIR").unwrap() + name;
        let time = |name| { fs::write(path(name), "").unwrap(); fs::metadata(path(name)).unwrap().modified().unwrap() };
        let first = time("/a");
        while time("/b") <= first {}
        1"#;
    project
        .app("", PRINTS_VALUE)
        .script("crates/app", writes)
        .shell("cargo generate-lockfile --offline");
    for round in ["1", "2", "3"] {
        project.write("round", round);
        project.graph("build app").exits(0);
    }
}

#[test]
fn a_build_script_follows_all_of_the_lock_file() {
    let project = Crates::new(APP);
    // No string names the file, so only the trace can tell.
    let last_line = r#"let lock = fs::read_to_string(["../../Cargo", "lock"].join("."));
        lock.unwrap().lines().last().unwrap().to_owned()"#;
    project.app("", PRINTS_VALUE).dep("", "");
    project.script("crates/app", last_line);
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        assert!(project.printed("").contains(version));
        let next = format!("{}.0.0", version[..1].parse::<u8>().unwrap() + 1);
        project.swap("crates/dep/Cargo.toml", version, &next);
        project.swap(
            "Cargo.lock",
            &format!("\"dep\"\nversion = \"{version}"),
            &format!("\"dep\"\nversion = \"{next}"),
        );
    }
}

#[test]
fn a_test_that_cargo_finds_outside_the_inputs_is_noticed() {
    let in_folder = r#"tools "cargo"; inputs "lone/Cargo.*" "lone/src"; sh "cd lone; cargo test""#;
    for (settings, folder) in [
        (in_folder, "lone"),
        (r#"cargo "test" "-qp" "dep""#, "crates/dep"),
        (
            r#"each "dep.txt"; cargo "test" "-p" "{{stem}}""#,
            "crates/dep",
        ),
    ] {
        let project = Crates::new(&format!(r#"test "it" {{ {settings}; }}"#));
        project.app(USES_DEP, "fn main() {}").dep("", "");
        project.package("lone", "[workspace]", "lib.rs", "");
        project.write("dep.txt", "").shell(
            "echo \"\ndefault-members = ['crates/app']\" >> Cargo.toml
            cargo generate-lockfile; cd lone; cargo generate-lockfile",
        );
        project.with(&[], "test //:it").exits(0);
        project.write(
            format!("{folder}/tests/new.rs"),
            "#[test] fn it() { panic!() }",
        );
        project.with(&[], "test //:it").exits(1);
    }
}

#[test]
fn a_replayed_build_script_keeps_its_compiles_in_the_database() {
    let project = Crates::new(APP);
    let compile = r#"process::Command::new("cc").args(["-fsyntax-only", "a.c"]).status().unwrap()"#;
    project
        .script("crates/app", compile)
        .write("crates/app/a.c", "");
    for edit in ["", "// Edited."] {
        project
            .app("", &format!("{PRINTS_VALUE}{edit}"))
            .printed("");
        project.with(&[], "compdb").exits(0).says("a.c");
    }
}

#[test]
fn a_cargo_that_a_test_starts_follows_the_hidden_targets_of_any_workspace() {
    let project = Crates::new(r#"crate "dep" { inputs "guest/Cargo.*" "guest/src/**"; }"#);
    let test = r#"#[test] fn guest() {
        let check = ["check", "--manifest-path", "../../guest/Cargo.toml", "--target-dir", "/tmp/guest"];
        assert!(std::process::Command::new(env!("CARGO")).args(check).status().unwrap().success());
    }"#;
    project
        .dep("", test)
        .package("guest", "[workspace]", "lib.rs", "");
    project.shell("cargo generate-lockfile --offline; cd guest; cargo generate-lockfile --offline");
    project.with(&[], "test //crates/dep:test").exits(0);
    project.write("guest/build.rs", "fn main() {}");
    project.with(&[], "test //crates/dep:test").exits(1);
}

#[test]
fn an_output_that_is_linked_to_cargos_artifact_is_left_alone() {
    let project = Crates::new(
        r#"build "{{name}}" {
            matrix { name "one" "two"; }
            tools "cargo"
            inputs "crates/**"
            sh "cargo build; ln $CARGO_TARGET_DIR/debug/app {{out}}"
        }"#,
    );
    project
        .app("", "fn main() {}")
        .shell("cargo generate-lockfile --offline");
    project.with(&[], "build one two").exits(0);
    project.shell("test ! graph-out/one/app -ef graph-out/two/app");
}

#[test]
fn a_runner_that_starts_cargo_follows_every_manifest() {
    let project = Crates::new("");
    let runner = "['sh', '-c', '$CARGO metadata --no-deps | grep -q old-chip']";
    project
        .app("", "fn main() {}")
        .dep("metadata.chip = 'old-chip'", "")
        .write(
            ".cargo/config.toml",
            format!("target.'cfg(unix)'.runner = {runner}"),
        );
    project.shell("cargo generate-lockfile --offline");
    project.with(&[], "test //crates/app:test").exits(0);
    project.swap("crates/dep/Cargo.toml", "old", "new");
    project.with(&[], "test //crates/app:test").exits(1);
}

#[test]
fn a_build_script_writes_again_when_its_action_starts_again_untraced() {
    let project = Crates::new(
        r#"build "app" {
            writable-inputs
            cargo "build" package="app"
            sh "chroot / true || true; cp crates/app/made {{out}}"
        }"#,
    );
    project
        .app("", "fn main() {}")
        .script("crates/app", r#"fs::write("made", "1").unwrap(); 1"#);
    project.with(&[], "build app").exits(0);
    assert_eq!(project.read("graph-out/app/made"), "1");
}
