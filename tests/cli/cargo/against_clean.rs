//! Random histories of edits, after each of which a clean `cargo build` is the oracle.

use super::{Crates, USES_DEP};
use std::fs;
use std::os::unix::fs::symlink;

const TARGETS: &str = r#"let features "plain"
    build "app" { inputs "shared/**"; cargo "build" package="app" features="{{features}}"; }
    test "check" { cargo "check" package="dep"; }"#;

const MACRO: &str = r#"use proc_macro::*;
    #[proc_macro] pub fn read(_: TokenStream) -> TokenStream {
        let text = std::fs::read_to_string("crates/dep/for-macro").unwrap();
        TokenTree::from(Literal::string(&(text + "<0>"))).into()
    }"#;

const SCRIPT: &str = r#"let read = |it| fs::read_to_string(it).unwrap_or_default();
    let listed = fs::read_dir("../../shared").unwrap().count();
    format!("<0> {listed} {} {}", read("../../shared/kept"), read("side/optional"))"#;

const MAIN: &str = r#"#[path = "../side/mod.rs"] mod side;
    fn main() {
        let parts = (env!("VALUE"), dep::VALUE, side::VALUE, cfg!(feature = "fancy"));
        print!("<0> {parts:?}")
    }"#;

/// Each holds `<0>` or `<1>`, and the app prints which.
const MARKED: [&str; 9] = [
    "crates/app/build.rs",
    "crates/app/left/mod.rs",
    "crates/app/right/mod.rs",
    "crates/app/src/main.rs",
    "crates/dep/for-macro",
    "crates/dep/src/included",
    "crates/dep/src/lib.rs",
    "crates/reader/src/lib.rs",
    "shared/kept",
];

const OPTIONAL: [&str; 3] = [
    "crates/app/left/optional",
    "crates/app/right/optional",
    "shared/optional",
];

fn workspace() -> Crates {
    let project = Crates::new(TARGETS);
    project
        .app(
            &format!("{USES_DEP}\n[features]\nplain = []\nfancy = []"),
            MAIN,
        )
        .script("crates/app", SCRIPT)
        .package("crates/reader", "[lib]\nproc-macro = true", "lib.rs", MACRO)
        .dep(
            "[dependencies]\nreader.path = '../reader'",
            r#"pub const VALUE: [&str; 3] = ["<0>", include_str!("included"), reader::read!()];"#,
        );
    for side in ["left", "right"] {
        let source = format!(r#"pub const VALUE: &str = "{side} <0>";"#);
        project.write(format!("crates/app/{side}/mod.rs"), source);
    }
    for path in MARKED.iter().filter(|it| !it.ends_with(".rs")) {
        project.write(path, "<0>");
    }
    symlink("left", project.path("crates/app/side")).unwrap();
    project
}

/// Changes nothing that Cargo could notice by its modification time.
fn edit(project: &Crates, random: &mut fastrand::Rng) {
    match random.u8(..6) {
        0 => {
            let link = project.path("crates/app/side");
            let is_left = link.read_link().unwrap().ends_with("left");
            fs::remove_file(&link).unwrap();
            symlink(if is_left { "right" } else { "left" }, link).unwrap();
        }
        1 | 2 => {
            let path = random.choice(OPTIONAL).unwrap();
            if fs::remove_file(project.path(path)).is_err() {
                project.write(path, path);
            }
        }
        _ => match random.choice(MARKED).unwrap() {
            path if project.read(path).contains("<0>") => project.swap(path, "<0>", "<1>"),
            path => project.swap(path, "<1>", "<0>"),
        },
    }
}

#[test]
fn every_build_gives_what_a_clean_one_would() {
    let (project, mut random) = (workspace(), fastrand::Rng::with_seed(1));
    for round in 0..6 {
        let features = ["plain", "plain", "fancy"][random.usize(..3)];
        let printed = project.printed(&format!("features={features}"));
        project.shell(&format!(
            "rm -rf ../clean; cargo build --offline -p app -F {features} --target-dir ../clean"
        ));
        let clean = project.output_of("../clean/debug/app");
        assert_eq!(printed, clean, "round {round}");
        for _ in 0..random.u8(1..4) {
            edit(&project, &mut random);
            if random.u8(..4) == 0 {
                project.with(&[], "test check").exits(0);
            }
        }
    }
}
