//! What rustc's incremental state must not carry from one build to the next.

use super::{APP, Crates, USES_DEP};
use std::fs;

#[test]
fn incremental_state_keeps_nothing_that_the_assembler_read() {
    // With an inherited descriptor, the compiles are not cached.
    let inheriting = r#"build "app" { tools "cargo"; inputs "Cargo.*" "crates"
        sh "exec 9< Cargo.toml; cargo build; cp $CARGO_TARGET_DIR/debug/app {{out}}"; }"#;
    let main = r#"std::arch::global_asm!(".data", ".globl BYTE", "BYTE: .incbin \"crates/app/byte\"", ".text");
        unsafe extern "C" { safe static BYTE: u8; }
        fn main() { print!("{}", BYTE as char) }"#;
    for target in [APP, inheriting] {
        let project = Crates::new(target);
        project
            .app("", main)
            .shell("cargo generate-lockfile --offline");
        for byte in ["a", "b", "c"] {
            project.write("crates/app/byte", byte);
            assert_eq!(project.printed(""), byte);
        }
    }
}

#[test]
fn incremental_state_keeps_no_source_or_product_of_a_macro_that_the_assembler_read() {
    let copies = r#"#[proc_macro] pub fn copy(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        std::fs::copy("crates/app/byte.rs", "/tmp/copy").unwrap();
        Default::default() }"#;
    for (before, path) in [("", "crates/app/byte.rs"), ("dep::copy!();", "/tmp/copy")] {
        let main = format!(
            r#"{before} std::arch::global_asm!(".data", ".globl BYTE", "BYTE: .incbin \"{path}\"", ".text");
            unsafe extern "C" {{ safe static BYTE: u8; }}
            fn main() {{ print!("{{}}", BYTE as char) }}"#
        );
        let project = Crates::new(APP);
        project
            .dep("[lib]\nproc-macro = true", copies)
            .app(USES_DEP, &main);
        for byte in ["a", "b", "c"] {
            project.write("crates/app/byte.rs", byte);
            assert_eq!(project.printed(""), byte, "{path}");
        }
    }
}

#[test]
fn incremental_state_keeps_nothing_of_a_target_that_is_found_by_name() {
    let project = Crates::new(
        r#"build "app" {
            cargo "build" target="board"
            inputs "board.json"
            env RUST_TARGET_PATH="." RUSTFLAGS="-Zunstable-options" RUSTC_BOOTSTRAP="1"
        }"#,
    );
    let source = r#"#![feature(no_core, lang_items)] #![no_core] #![allow(internal_features)]
        #[lang = "pointee_sized"] trait PointeeSized {}
        #[lang = "meta_sized"] trait MetaSized: PointeeSized {}
        #[lang = "sized"] trait Sized: MetaSized {}
        #[lang = "copy"] trait Copy {}
        impl Copy for u64 {}
        #[unsafe(no_mangle)] pub extern "C" fn same(number: u64) -> u64 { number }"#;
    project.package(
        "crates/app",
        "[lib]\ncrate-type = ['staticlib']",
        "lib.rs",
        source,
    );
    project.shell(
        "RUSTC_BOOTSTRAP=1 rustc -Zunstable-options --print target-spec-json \
            --target x86_64-unknown-none > board.json",
    );
    let code = |arguments: &str| {
        project.with(&[], arguments).exits(0);
        project.shell(
            "ar p graph-out/app/libapp.a $(ar t graph-out/app/libapp.a | grep '.o$') > ../code",
        );
        fs::read(project.path("../code")).unwrap()
    };
    let first = code("build app");
    project.swap("board.json", r#"redzone": true"#, r#"redzone": false"#);
    assert!(code("build app") != first);
}

#[test]
fn always_make_replaces_what_rustc_made_of_its_incremental_state() {
    let project = Crates::new(APP);
    // rustc 1.95 misses a line break that moves while every token keeps its offset.
    let main = |before: &str, after: &str| {
        let line =
            "#[track_caller] fn line() { print!(\"{}\", std::panic::Location::caller().line()) }";
        project.app("", &format!("{line} fn main() {{{before}line(){after}}}"));
    };
    main("\n\n", " \n");
    assert_eq!(project.printed(""), "3");
    main(" \n", "\n\n");
    project.with(&[], "build app").exits(0);
    project.with(&[], "build app -B").exits(0);
    project.shell("rm -r graph-out");
    assert_eq!(project.printed(""), "2");
}
