//! Changes that Cargo by itself would miss.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

#[test]
fn an_edit_that_cargo_would_miss_rebuilds_only_what_it_reaches() {
    let project = Crates::new(APP);
    project.app_and_dep();
    assert_eq!(project.printed(""), "1");
    project.swap("crates/dep/src/lib.rs", "1", "2");
    assert_eq!(project.printed(""), "2");

    project.write("crates/app/src/main.rs", PRINTS_DEP.replace("{}", "<{}>"));
    let main = File::open(project.path("crates/app/src/main.rs")).unwrap();
    main.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1))
        .unwrap();
    assert_eq!(project.printed(""), "<2>");
    assert_eq!(project.compiled("app"), ["app"]);

    main.set_modified(SystemTime::now()).unwrap();
    assert_eq!(project.with(&[], "build --json app").exits(0).executed(), 0);
}

#[test]
fn a_build_script_runs_again_for_what_it_reads_without_telling() {
    let project = Crates::new(
        r#"let word "a"
        let made "a"
        build "made" { sh "printf %s {{made}} > {{out}}/text"; }
        build "app" {
            inputs "shared.txt"
            deps ":made"
            env WORD="{{word}}"
            cargo "build" package="app"
        }"#,
    );
    let reads = r#"let files = ["own.txt", "../../shared.txt", "../../graph-out/made/text", "../dep/src/lib.rs"];
        let out = env::var("OUT_DIR").unwrap();
        fs::File::create_new(format!("{out}/first-run")).unwrap();
        files.map(|it| fs::read_to_string(it).unwrap()).concat() + &env::var("WORD").unwrap()"#;
    project
        .app(USES_DEP, PRINTS_VALUE)
        .dep("", "//a")
        .script("crates/app", reads);
    project
        .write("crates/app/own.txt", "a")
        .write("shared.txt", "a");
    assert_eq!(project.printed(""), "aaa//aa");
    project.swap("crates/app/own.txt", "a", "b");
    assert_eq!(project.printed(""), "baa//aa");
    project.swap("shared.txt", "a", "b");
    assert_eq!(project.printed(""), "bba//aa");
    project.swap("crates/dep/src/lib.rs", "a", "b");
    assert_eq!(project.printed(""), "bba//ba");
    assert_eq!(project.printed("made=b"), "bbb//ba");
    assert_eq!(project.printed("made=b word=b"), "bbb//bb");

    project.script(
        "crates/app",
        r#"fs::read_to_string("src/main.rs").unwrap().contains("eprint")"#,
    );
    assert_eq!(project.printed(""), "false");
    project.write(
        "crates/app/src/main.rs",
        format!("{PRINTS_VALUE} // eprint"),
    );
    assert_eq!(project.printed(""), "true");
}

#[test]
fn an_edit_to_a_program_spares_its_library_and_a_script_that_reads_no_rust() {
    let project = Crates::new(APP);
    project
        .app("", r#"fn main() { print!("a{}", app::VALUE) }"#)
        .script("crates/app", "std::process::id()");
    project.write(
        "crates/app/src/lib.rs",
        r#"pub const VALUE: &str = env!("VALUE");"#,
    );
    let first = project.printed("");
    project.swap("crates/app/src/main.rs", "a{}", "b{}");
    assert_eq!(project.printed(""), first.replace('a', "b"));
}

#[test]
fn a_macro_sees_its_files_change_and_cannot_keep_an_undeclared_one() {
    let declared = r#"build "app" { inputs "shared.txt"; cargo "build" package="app"; }"#;
    let project = Crates::new(declared);
    let reads = r#"use proc_macro::*;
        #[proc_macro] pub fn read(_: TokenStream) -> TokenStream {
            let read = |it| std::fs::read_to_string(it).expect(it);
            TokenTree::from(Literal::string(&(read("crates/app/own.txt") + &read("shared.txt")))).into()
        }"#;
    project.dep("[lib]\nproc-macro = true", reads);
    project.app(USES_DEP, r#"fn main() { print!("{}", dep::read!()) }"#);
    project
        .write("crates/app/own.txt", "a")
        .write("shared.txt", "a");
    assert_eq!(project.printed(""), "aa");
    project.swap("crates/app/own.txt", "a", "b");
    assert_eq!(project.printed(""), "ba");
    project.write("graph.kdl", APP);
    project
        .with(&[], "build app")
        .exits(1)
        .says(r#"add `inputs "shared.txt"`"#);
}

#[test]
fn what_was_built_with_no_sandbox_hides_no_undeclared_file() {
    let project = Crates::new(&APP.replace("cargo", "sandbox #false; cargo"));
    let main =
        r#"fn main() { print!("{}", include_str!(concat!("../../..", "/", stringify!(text)))) }"#;
    project.app("", main).write("text", "a");
    assert_eq!(project.printed(""), "a");
    project.write("graph.kdl", APP);
    project
        .with(&[], "build app")
        .exits(1)
        .says(r#"add `inputs "text"`"#);
}

#[test]
fn c_code_builds_and_follows_tools_flags_and_configuration() {
    let project = Crates::new(r#"build "app" { tools "number"; cargo "build" package="app"; }"#);
    let compiles = r#"let out = env::var("OUT_DIR").unwrap();
        let script = "cc -c -DN=$(number) n.c -o $OUT_DIR/n.o && ar rc $OUT_DIR/libn.a $OUT_DIR/n.o";
        assert!(process::Command::new("sh").args(["-c", script]).status().unwrap().success());
        println!("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=static=n");
        env::var("CONFIGURED").unwrap_or_default()"#;
    let main = r#"unsafe extern "C" { safe fn n() -> i32; }
        fn main() { print!("{} {} {}", n(), cfg!(debug_assertions), env!("VALUE")) }"#;
    project.app("", main).script("crates/app", compiles);
    project.write("crates/app/n.c", "int n(void) { return N; }");
    project.write_program("../tools/number", "#!/bin/sh\necho 1");
    let path = format!(
        "{}:{}",
        project.path("../tools").display(),
        std::env::var("PATH").unwrap()
    );
    let printed = |flags| {
        project
            .with(&[("PATH", &path), ("RUSTFLAGS", flags)], "build app")
            .exits(0);
        project.output_of("graph-out/app/app")
    };
    assert_eq!(printed(""), "1 true ");
    project.swap("../tools/number", "1", "2");
    assert_eq!(printed(""), "2 true ");
    project.write("../cargo/config.toml", "[env]\nCONFIGURED = 'yes'");
    assert_eq!(printed(""), "2 true yes");
    assert_eq!(printed("-Cdebug-assertions=off"), "2 false yes");
}

#[test]
fn the_compiler_behind_a_rustup_proxy_is_in_the_key() {
    let project = Crates::new(APP);
    project.app("", r#"fn main() { print!("{}", cfg!(patched)) }"#);
    // As rustup does, the proxies share one file, and `which` reads the project's toolchain file.
    let rustup = r#"#!/bin/sh
        case ${0##*/} in
            rustup) echo "${0%/*}/../$(cat rust-toolchain)/$2" ;;
            *) exec "$("${0%/*}/rustup" which "${0##*/}")" "$@" ;;
        esac"#;
    project
        .write_program("../proxies/rustup", rustup)
        .write("rust-toolchain", "first");
    project.shell(
        r#"cd ..; real=$(rustc --print sysroot)/bin
        for it in first second; do
            mkdir $it; ln -s "$real/cargo" $it
            printf '#!/bin/sh\nexec %s "$@" --cfg=is_%s\n' "$real/rustc" $it > $it/rustc; chmod +x $it/rustc
        done
        ln -s rustup proxies/cargo; ln -s rustup proxies/rustc"#,
    );
    let path = format!(
        "{}:{}",
        project.path("../proxies").display(),
        std::env::var("PATH").unwrap()
    );
    let printed = || {
        project.with(&[("PATH", &path)], "build app").exits(0);
        project.output_of("graph-out/app/app")
    };
    assert_eq!(printed(), "false");
    project.swap("../first/rustc", "is_first", "patched ");
    assert_eq!(printed(), "true");
    project.write("rust-toolchain", "second");
    assert_eq!(printed(), "false");
}

#[test]
fn a_failed_run_and_an_edit_during_a_run_leave_nothing_behind() {
    let project = Crates::new(r#"build "app" { network; cargo "build" package="app"; }"#);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let pauses = format!(
        r#"use std::io::Read;
        fs::File::create_new(env::var("OUT_DIR").unwrap() + "/first-run").unwrap();
        let mut test = std::net::TcpStream::connect("{}").unwrap();
        test.read_exact(&mut [0]).unwrap();
        fs::read_to_string("value.txt").unwrap()"#,
        listener.local_addr().unwrap()
    );
    project.app("", PRINTS_VALUE).script("crates/app", &pauses);
    project.write("crates/app/value.txt", "a");
    project.shell("cargo generate-lockfile --offline");
    let value = project.path("crates/app/value.txt");
    std::thread::spawn(move || {
        let mut scripts = listener.incoming().flatten();
        drop(scripts.next());
        let mut second = scripts.next().unwrap();
        fs::write(value, "b").unwrap();
        second.write_all(b".").unwrap();
        scripts.for_each(|mut script| script.write_all(b".").unwrap());
    });
    project
        .with(&[], "build app")
        .exits(1)
        .says("UnexpectedEof");
    assert_eq!(project.printed(""), "b");
    project.write("crates/app/value.txt", "a");
    assert_eq!(project.printed(""), "a");
}

#[test]
fn outputs_do_not_rerun_the_build_script_of_a_package_at_the_root() {
    let project = Crates::new(r#"build "app" { cargo "build"; }; test "unit" { cargo "test"; }"#);
    let script = r#"fn main() {
        println!("cargo::rustc-env=VALUE={}", std::fs::read_to_string("text").unwrap())
    }"#;
    project
        .package("app", "", "main.rs", PRINTS_VALUE)
        .shell("mv app/* .");
    project.write("build.rs", script).write("text", "a");
    project.with(&[], "test unit").exits(0);
    assert_eq!(project.printed(""), "a");
    project.with(&[], "test --rerun unit").exits(0);
    assert_eq!(project.compiled("unit"), [""; 0]);
    project.write("text", "b");
    assert_eq!(project.printed(""), "b");
}

#[test]
fn a_test_keeps_no_pass_once_a_file_that_it_looked_for_appears() {
    let project = Crates::new("");
    let looks = r#"#[test] fn t() { _ = std::fs::read("../../settings.toml"); }"#;
    project.dep("", looks);
    project.shell("cargo generate-lockfile --offline");
    let test = || project.with(&[], "test --json //crates/dep:test");
    test().exits(0);
    assert_eq!(test().exits(0).executed(), 0);
    project.write("settings.toml", "");
    test().exits(1).says(r#"add `inputs "settings.toml"`"#);
}

#[test]
fn what_cargo_finds_among_outputs_is_that_of_this_build() {
    let project = Crates::new(
        r#"build "vendor" { inputs "dep"; sh "cp -r dep {{out}}"; }
        build "app" { deps ":vendor"; cargo "build" package="app"; }"#,
    );
    let main = r#"fn main() { print!("{}{}", dep::VALUE, include_str!("made/text")) }"#;
    project
        .app("[dependencies]\ndep = '1'", main)
        .package("dep", "", "lib.rs", "pub const VALUE: u8 = 1;")
        .write("dep/.cargo-checksum.json", r#"{"files":{},"package":null}"#)
        .write("dep/text", "1")
        .write(
            ".cargo/config.toml",
            "source.crates-io.replace-with = 'it'\nsource.it.directory = 'graph-out/vendor'",
        );
    project.shell("ln -s ../../../graph-out/vendor/dep crates/app/src/made");
    project.build("vendor");
    project.shell("cargo generate-lockfile --offline; rm -r graph-out");
    for _ in 0..2 {
        assert_eq!(project.printed(""), "11");
    }
    project.swap("dep/src/lib.rs", "1", "2");
    project.swap("dep/text", "1", "2");
    assert_eq!(project.printed(""), "22");
}
