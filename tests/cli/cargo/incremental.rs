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

/// A function that prints the line of a call between these two. Its tokens keep their offsets.
fn printing_a_line(name: &str, [before, after]: [&str; 2]) -> String {
    let line =
        "#[track_caller] fn line() { print!(\"{}\", std::panic::Location::caller().line()) }";
    format!("{line} pub fn {name}() {{{before}line(){after}}}")
}

const ON_LINE_3: [&str; 2] = ["\n\n", " \n"];
const ON_LINE_2: [&str; 2] = [" \n", "\n\n"];

#[test]
fn incremental_state_keeps_no_old_line_number() {
    let project = Crates::new(APP);
    project.app(USES_DEP, "fn main() { dep::print::<u8>() }");
    for (breaks, line) in [(ON_LINE_3, "3"), (ON_LINE_2, "2")] {
        project.dep("", &printing_a_line("print<T>", breaks));
        assert_eq!(project.printed(""), line);
    }
}

#[test]
fn incremental_state_keeps_no_old_place_in_a_macros_argument() {
    let project = Crates::new(APP);
    for (comment, inner, place) in [
        (" ", "...", "4:26"),
        ("\n", "...", "5:26"),
        ("\n", "…", "5:24"),
    ] {
        let source = format!(
            r#"macro_rules! main {{ ($body:expr) => {{ fn main() {{ $body }} }} }}
            #[track_caller] fn place() {{ print!("{{}}", std::panic::Location::caller()) }}
            /*{comment} */
            main!(/*{inner}*/place());"#
        );
        let printed = project.app("", &source).printed("");
        assert!(printed.ends_with(place), "{printed}");
    }
}

#[test]
fn always_make_replaces_what_rustc_made_of_its_incremental_state() {
    let project = Crates::new(APP);
    // Only a `.rs` file is searched for line breaks that have moved.
    project.app("", r#"include!("main.in");"#);
    project.write("crates/app/src/main.in", printing_a_line("main", ON_LINE_3));
    assert_eq!(project.printed(""), "3");
    project.write("crates/app/src/main.in", printing_a_line("main", ON_LINE_2));
    project.with(&[], "build app").exits(0);
    project.with(&[], "build app -B").exits(0);
    project.shell("rm -r graph-out");
    assert_eq!(project.printed(""), "2");
}

#[test]
fn incremental_state_outlasts_an_ordinary_edit() {
    let project = Crates::new(APP);
    let source = printing_a_line("main", ON_LINE_3);
    assert_eq!(project.app("", &source).printed(""), "3");
    project.shell("cd ../cache/*/incremental/* && mkdir kept");
    assert_eq!(project.app("", &format!("\n{source}")).printed(""), "4");
    project.shell("test -d ../cache/*/incremental/*/kept");
}
