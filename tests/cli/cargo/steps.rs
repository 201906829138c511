//! What each kind of step makes, and where.

use super::{APP, Crates, PRINTS_VALUE, USES_DEP};
use crate::project::Project;
use std::fs;

#[test]
fn variants_of_one_program_built_at_once_each_get_their_own() {
    let project = Crates::new(
        r#"build "app-{{side}}" {
            matrix { side "left" "right"; }
            cargo "build" package="app" features="{{side}}"
        }"#,
    );
    let main = r#"fn main() { print!("{}", cfg!(feature = "left")) }"#;
    project.app("[features]\nleft = []\nright = []", main);
    project.with(&[], "build -j2 //:*").exits(0);
    assert_eq!(project.output_of("graph-out/app-left/app"), "true");
    assert_eq!(project.output_of("graph-out/app-right/app"), "false");
}

#[test]
fn another_checkout_shares_results_unless_they_hold_the_path() {
    let project = Crates::new(r#"build "app" { cargo "build" "--workspace"; }"#);
    let generates =
        r#"fs::write(env::var("OUT_DIR").unwrap() + "/made.rs", "file!()").unwrap(); 1"#;
    let main = r#"fn main() { print!("{}", include!(concat!(env!("OUT_DIR"), "/made.rs"))) }"#;
    project
        .app(USES_DEP, main)
        .dep("", "")
        .script("crates/app", generates);
    project.shell("cargo generate-lockfile --offline");
    let in_a_copy = || {
        project.shell("rm -rf ../copy; mkdir ../copy; cp -r Cargo.* graph.kdl crates ../copy");
        project
            .with(&[], "-C ../copy build --json app")
            .exits(0)
            .executed()
    };
    assert!(project.printed("").starts_with("target/debug/build/app-"));
    assert!(project.path("graph-out/app/libdep.rlib").exists());
    assert_eq!(in_a_copy(), 0);

    project.app(
        USES_DEP,
        &PRINTS_VALUE.replace("VALUE", "CARGO_MANIFEST_DIR"),
    );
    assert!(project.printed("").ends_with("root/crates/app"));
    assert_eq!(in_a_copy(), 1);
    assert!(
        project
            .output_of("../copy/graph-out/app/app")
            .ends_with("copy/crates/app")
    );
}

#[test]
fn the_example_passes() {
    let project = Crates(Project::empty());
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/cargo-workspace");
    project.shell(&format!(
        "cd '{example}'; cp -r Cargo.* graph.kdl convert units \"$OLDPWD\""
    ));
    project
        .with(&[], "test //...")
        .exits(0)
        .says("6 passed, 0 failed");
}

#[test]
fn an_xtask_that_starts_cargo_stays_incremental() {
    let project = Crates::new(
        r#"build "app" {
            inputs "crates/**"
            run "cargo" "xtask" "{{out}}/app"
        }"#,
    );
    let xtask = r#"use std::env::{args, var};
        fn main() {
            let mut cargo = std::process::Command::new(var("CARGO").unwrap());
            assert!(cargo.args(["build", "-p", "app"]).status().unwrap().success());
            std::fs::copy(var("CARGO_TARGET_DIR").unwrap() + "/debug/app", args().nth(1).unwrap()).unwrap();
        }"#;
    project.write(".cargo/config.toml", "[alias]\nxtask = 'run -p xtask --'");
    project.package("crates/xtask", "", "main.rs", xtask);
    project.app_and_dep();
    assert_eq!(project.printed(""), "1");
    project.swap("crates/dep/src/lib.rs", "1", "2");
    assert_eq!(project.printed(""), "2");
    assert_eq!(project.compiled("app"), ["dep", "app"]);

    let kdl = project.read("graph.kdl");
    project.write(
        "graph.kdl",
        kdl.replace(r#""crates/**""#, r#""crates/**" "!crates/dep/src/**""#),
    );
    project
        .with(&[], "build app")
        .exits(1)
        .says("crates/dep/src/lib.rs");
}

#[test]
fn a_nested_workspace_gets_its_own_configuration_and_target() {
    let project = Crates::new(
        r#"build "board" {
            cargo "build" manifest="board/Cargo.toml" target="riscv64gc-unknown-none-elf" profile="release"
        }"#,
    );
    let main = r#"#![no_std] #![no_main]
        #[cfg(configured)] #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }"#;
    project
        .app("", "fn main() {}")
        .package("board", "[workspace]", "main.rs", main);
    project.write(
        "board/.cargo/config.toml",
        "[build]\nrustflags = ['--cfg=configured']",
    );
    project.with(&[], "build board").exits(0);
    let machine = fs::read(project.path("graph-out/board/board")).unwrap()[18];
    assert_eq!(machine, 243, "the ELF header names RISC-V");
}

#[test]
fn tests_lints_pages_and_format_of_a_crate() {
    let project = Crates::new(r#"test "format" { cargo "fmt" "--all"; }"#);
    let library =
        "/// ```\n/// assert_eq!(my_app::one(), 1);\n/// ```\npub fn one() -> u8 {\n    1\n}\n";
    let test = "#[test]\nfn starts() {\n    std::fs::metadata(env!(\"CARGO_BIN_EXE_my-app\")).unwrap();\n}\n";
    project
        .package(
            "crates/my-app",
            "[lints.rust]\nwarnings = 'deny'",
            "lib.rs",
            library,
        )
        .dep("", "\n");
    project
        .write("crates/my-app/src/main.rs", "fn main() {}\n")
        .write("crates/my-app/tests/cli.rs", test);
    project.with(&[], "test //crates/my-app:* format").exits(0);
    project.with(&[], "build //crates/dep:doc").exits(0);
    project.with(&[], "build //crates/my-app:doc").exits(0);
    let pages = project.path("graph-out/crates/my-app/doc");
    assert!(pages.join("my_app/fn.one.html").exists() && !pages.join("dep").exists());

    project.swap("crates/my-app/src/lib.rs", "    1\n", "return 2;");
    let ran = project
        .with(&[], "test -k --json //crates/my-app:* format")
        .exits(1);
    for label in [
        "//crates/my-app:test",
        "//crates/my-app:clippy",
        "//:format",
    ] {
        assert_eq!(ran.status(label), "failed");
    }
    ran.says("one (line 1) ... FAILED")
        .says("unneeded `return`")
        .says("Diff in");
}

#[test]
fn clippys_settings_reach_clippy_and_no_other_target() {
    let project = Crates::new(APP);
    project
        .app(USES_DEP, "fn main() { let odd = dep::VALUE; dbg!(odd); }")
        .dep("", "pub const VALUE: u8 = 1;");
    project.write("clippy.toml", "disallowed-names = ['foo']");
    project.with(&[], "test //crates/app:clippy").exits(0);
    project.with(&[], "build app").exits(0);
    project
        .with(&[], "test --rerun //crates/app:clippy")
        .exits(0);
    project.swap("clippy.toml", "foo", "odd");
    assert_eq!(project.with(&[], "build --json app").exits(0).executed(), 0);
    project.with(&[], "test //crates/app:clippy").exits(0);
    project.graph("log //crates/app:clippy").says("disallowed");
}

#[test]
fn a_private_copy_and_a_task_run_cargo_too() {
    let project = Crates::new(
        r#"build "app" { writable-inputs; cargo "build" package="app"; }
        task "format" { cargo "fmt" "--all"; }"#,
    );
    project
        .app("", PRINTS_VALUE)
        .script("crates/app", r#"fs::write("beside", "").unwrap(); 1"#);
    assert_eq!(project.printed(""), "1");
    project.swap("crates/app/build.rs", "; 1", "; 2");
    assert_eq!(project.printed(""), "2");
    assert!(!project.path("crates/app/beside").exists());
    project.with(&[], "run format").exits(0);
    assert!(
        project
            .read("crates/app/src/main.rs")
            .starts_with("fn main() {\n")
    );
}

#[test]
fn a_message_format_for_people_loses_no_artifact() {
    let project = Crates::new(r#"build "app" { cargo "build" "--message-format" "short"; }"#);
    project.app("", r#"fn main() { let unused = 0; print!("made") }"#);
    assert_eq!(project.printed(""), "made");
    let log = project.graph("log app");
    log.says("main.rs:1:17: warning: unused variable");
}

#[test]
fn a_package_that_the_options_leave_out_is_not_in_the_key() {
    let project = Crates::new(
        r#"build "app" { cargo "build" "--workspace" "--exclude" "d*"; }
        build "globbed" { cargo "build" "-p" "a*"; }"#,
    );
    project.app("", "fn main() {}").dep("", "broken");
    project.shell("cargo generate-lockfile --offline");
    let executed = || project.with(&[], "build --json //:*").exits(0).executed();
    assert_eq!(executed(), 2);
    project.dep("", "still broken");
    assert_eq!(executed(), 0);
}

#[test]
fn an_unconfined_target_takes_the_compiles_of_a_sandboxed_one() {
    let project = Crates::new(
        r#"build "inside" { cargo "build" package="app"; }
        build "outside" { sandbox #false; cargo "build" package="app"; }"#,
    );
    let nothing = "use proc_macro::*;
        #[proc_macro] pub fn nothing(it: TokenStream) -> TokenStream { it }";
    project
        .dep("[lib]\nproc-macro = true", nothing)
        .app(USES_DEP, "dep::nothing!{} fn main() {}");
    project.with(&[], "build inside").exits(0);
    let ran = project.with(&[], "build outside --json").exits(0);
    assert_eq!(ran.calls(), [0, 2]);
}

#[test]
fn an_unconfined_target_takes_no_compile_that_looked_in_a_private_tmp() {
    let steps = r#"inputs "a.c"; cargo "check"; sh "cc -c a.c -o $TMPDIR/a.o""#;
    let project = Crates::new(&format!(
        r#"build "inside" {{ {steps}; }}; build "outside" {{ sandbox #false; {steps}; }}"#
    ));
    project.app("", "fn main() {}");
    project.write("a.c", "#if __has_include(\"/tmp/absent/a.h\")\n#endif");
    project.with(&[], "build inside").exits(0);
    let ran = project.with(&[], "build outside --json").exits(0);
    assert_eq!(ran.calls()[0], 1);
}

#[test]
fn a_crate_that_asks_for_its_readme_gets_it() {
    let project = Crates::new(APP);
    let main =
        r#"fn main() { print!("{}", include_str!(concat!("../", env!("CARGO_PKG_README")))) }"#;
    project
        .app("", main)
        .write("crates/app/README.md", "Read me");
    assert_eq!(project.printed(""), "Read me");
}

#[test]
fn a_lint_shares_the_programs_that_a_build_has_compiled_for_the_host() {
    let project = Crates::new(&format!(
        r#"{APP}
        test "lint" {{ cargo "clippy" package="app"; }}"#
    ));
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['crates/*']\nexclude = ['helper']\nresolver = '3'",
    );
    project
        .package("helper", "[lib]\nproc-macro = true", "lib.rs", "")
        .app(
            "[dependencies]\nhelper = { path = '../../helper' }",
            "fn main() {}",
        );
    project.shell("cargo generate-lockfile --offline");
    project.printed("");
    project.with(&[], "test lint").exits(0);
    assert!(project.compiled("//:app").contains(&"helper".into()));
    assert!(!project.compiled("lint").contains(&"helper".into()));
}
