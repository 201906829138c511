//! The files that Cargo is pointed at or fetches, and the paths that its programs are given.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use rustix::process::{Pid, Signal, kill_process};
use std::net::TcpListener;
use std::process::Stdio;
use std::{fs, io};

#[test]
fn the_configuration_beside_a_manifest_applies_to_aliases_and_yields_to_env() {
    let project = Crates::new(
        r#"test "alias" { cargo "verify" manifest="board/Cargo.toml"; }
        build "app" {
            cargo "build" manifest="board/Cargo.toml"
            env CARGO_PROFILE_DEV_DEBUG_ASSERTIONS="true"
        }"#,
    );
    let main = r#"fn main() { print!("{} {}", env!("VALUE"), cfg!(debug_assertions)) }"#;
    project
        .package("board", "[workspace]", "main.rs", main)
        .write(
            "board/.cargo/config.toml",
            "alias.verify = 'check'\nenv.VALUE = 'beside'\nprofile.dev.debug-assertions = false",
        );
    project.with(&[], "build app").exits(0);
    assert_eq!(project.output_of("graph-out/app/board"), "beside true");
    project.with(&[], "test alias").exits(0);
}

#[test]
fn a_file_after_config_and_a_patch_in_the_home_are_inputs() {
    let project = Crates::new(r#"build "app" { cargo "build" "--config" "extra.toml"; }"#);
    let (home, patch) = (project.outside.path().join("cargo"), "../patched/dep");
    let main = PRINTS_DEP.replace(r#""{}","#, r#""{}{}", env!("VALUE"),"#);
    project
        .app("[dependencies]\ndep = '1'", &main)
        .package(patch, "", "lib.rs", "pub const VALUE: u8 = 1;")
        .write("extra.toml", "env.VALUE = 'a'");
    let config = format!(
        "patch.crates-io.dep.path = {:?}\nnet.offline = true",
        project.path(patch)
    );
    fs::create_dir_all(&home).unwrap();
    fs::write(home.join("config.toml"), config).unwrap();
    assert_eq!(project.printed(""), "a1");
    project.swap("extra.toml", "'a'", "'b'");
    assert_eq!(project.printed(""), "b1");
    project.swap(&format!("{patch}/src/lib.rs"), "1", "2");
    assert_eq!(project.printed(""), "b2");
}

#[test]
fn a_build_script_can_use_paths_to_outputs_and_another_checkout_shares_the_result() {
    let project = Crates::new(
        r#"build "data" { run "printf" "made" stdout="data"; }
        build "app" {
            cargo "build"
            env DATA="{{:data/data}}" PROFILE_FOLDER="$CARGO_TARGET_DIR/debug"
        }"#,
    );
    let script = r#"assert!(env::var("OUT_DIR").unwrap().starts_with(&env::var("PROFILE_FOLDER").unwrap()));
        fs::read_to_string(env::var("DATA").unwrap()).unwrap()"#;
    project.app("", PRINTS_VALUE).script("crates/app", script);
    project.shell("cargo generate-lockfile --offline");
    assert_eq!(project.printed(""), "made");
    project.shell("mkdir ../copy; cp -r Cargo.* graph.kdl crates ../copy");
    let ran = project.with(&[], "-C ../copy build --json app").exits(0);
    assert_eq!(ran.executed(), 0);
}

#[test]
fn only_the_workspaces_that_a_program_uses_are_fetched() {
    let project = Crates::new(
        r#"test "script" {
            inputs "**"
            run "cargo" "check" "--manifest-path" "used/Cargo.toml"
        }"#,
    );
    project.app("", "fn main() {}");
    for name in ["used", "unused"] {
        let source = format!("../sources/of-{name}");
        project.package(&source, "", "lib.rs", "");
        let url = format!(
            "file://{}",
            fs::canonicalize(project.path(&source)).unwrap().display()
        );
        let manifest = format!("[workspace]\n[dependencies]\nof-{name}.git = '{url}'");
        project.package(name, &manifest, "lib.rs", "").shell(&format!(
            "(cd {source}; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a)
            CARGO_HOME=$PWD/../first-home cargo generate-lockfile --manifest-path {name}/Cargo.toml"
        ));
    }
    let ran = project.with(&[], "test -v script").exits(0);
    ran.says("Updating git repository");
    let fetched = fs::read_dir(project.outside.path().join("cargo/git/db")).unwrap();
    let fetched = Vec::from_iter(fetched.map(|it| it.unwrap().file_name()));
    assert!(matches!(&fetched[..], [only] if only.to_string_lossy().starts_with("of-used")));
}

#[test]
fn a_signal_ends_a_fetch() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let project = Crates::new(APP);
    project.app(
        &format!("[dependencies]\ndep.git = 'git://{address}/dep'"),
        "",
    );
    let mut graph = project.command("build app");
    graph.env("CARGO_HOME", project.outside.path().join("cargo"));
    let mut graph = graph.stderr(Stdio::null()).spawn().unwrap();
    let (mut from_cargo, _) = silent.accept().unwrap();
    kill_process(Pid::from_child(&graph), Signal::TERM).unwrap();
    assert_eq!(graph.wait().unwrap().code(), Some(128 + 15));
    // It ends once Cargo is dead.
    _ = io::copy(&mut from_cargo, &mut io::sink());
}

#[test]
fn a_program_that_has_its_manifests_folder_in_any_form_is_for_one_checkout() {
    let project = Crates::new("");
    for at in ["one", "two"] {
        let main = r#"const FOLDER: &[u8] = env!("CARGO_MANIFEST_DIR").as_bytes();
            fn main() { print!("{}", const { FOLDER[FOLDER.len() - 1] } as char) }"#;
        project.package(at, "[workspace]", "main.rs", main);
        let manifest = "[package]\nname = 'app'\nedition = '2024'\n[workspace]";
        project.write(format!("{at}/Cargo.toml"), manifest);
        project.write(
            format!("{at}/graph.kdl"),
            r#"build "app" { cargo "build" profile="release"; }"#,
        );
        project.shell(&format!("cd {at}; cargo generate-lockfile --offline"));
        project.build(&format!("-C {at} //:app"));
        assert_eq!(
            project.shell(&format!("{at}/graph-out/app/app")).stdout,
            at[2..]
        );
    }
}

#[test]
fn a_path_in_a_librarys_bitcode_stays_in_its_checkout() {
    let project = Crates::new(APP);
    project
        .app(USES_DEP, PRINTS_DEP.replace("VALUE", "value()").as_str())
        .dep(
            "",
            r#"#[inline(never)] pub fn value() -> String { env!("OUT_DIR").into() }"#,
        )
        .script("crates/dep", "1")
        .write(
            ".cargo/config.toml",
            "[profile.dev]\nlto = 'thin'\nopt-level = 1",
        );
    project.printed("");
    project.shell("mkdir ../copy; cp -r .cargo Cargo.* graph.kdl crates ../copy");
    project.with(&[], "-C ../copy build app").exits(0);
    assert!(
        project
            .output_of("../copy/graph-out/app/app")
            .contains("/copy/")
    );
}

#[test]
fn a_librarys_assembly_includes_the_file_of_its_own_checkout() {
    let library = r#"std::arch::global_asm!(concat!(
            ".pushsection .rodata; .globl VALUE; VALUE: .incbin \"", env!("OUT_DIR"), "/it\"; .popsection"
        ));
        unsafe extern "C" { pub safe static VALUE: u8; }"#;
    // The second has an object beside its bitcode.
    for manifest in ["", "[lib]\ncrate-type = ['rlib', 'cdylib']"] {
        let project = Crates::new(APP);
        let writes = r#"fs::write(env::var("OUT_DIR").unwrap() + "/it", [7]).is_ok()"#;
        project
            .app(USES_DEP, PRINTS_DEP)
            .dep(manifest, library)
            .script("crates/dep", writes)
            .write(".cargo/config.toml", "[profile.dev]\nlto = 'thin'");
        assert_eq!(project.printed(""), "7");
        project.app(USES_DEP, &PRINTS_DEP.replace("{}", "<{}>"));
        project.shell("mkdir ../copy; cp -r .cargo Cargo.* graph.kdl crates ../copy");
        project.with(&[], "-C ../copy build app").exits(0);
        assert_eq!(project.output_of("../copy/graph-out/app/app"), "<7>");
    }
}

#[test]
fn a_generated_c_source_knows_its_own_path() {
    let project = Crates::new(APP);
    let compiles = r#"let source = env::var("OUT_DIR").unwrap() + "/name.c";
        fs::write(&source, "const char *name(void) { return __FILE__; }").unwrap();
        let object = source.replace("name.c", "name.o");
        process::Command::new("cc").args(["-fPIC", "-c", &source, "-o", &object]).status().unwrap();
        println!("cargo::rustc-link-arg={object}");
        1"#;
    let main = r#"unsafe extern "C" { fn name() -> *const std::ffi::c_char; }
        fn main() { 
            let name = unsafe { std::ffi::CStr::from_ptr(name()) }.to_str().unwrap();
            print!("{}", name == concat!(env!("OUT_DIR"), "/name.c"))
        }"#;
    project.app("", main).script("crates/app", compiles);
    assert_eq!(project.printed(""), "true");
}

#[test]
fn a_private_copy_lets_cargo_load_a_member_that_is_not_used() {
    let project = Crates::new(&APP.replace("cargo", "writable-inputs\ncargo"));
    project.app("", r#"fn main() { print!("1") }"#).dep("", "");
    assert_eq!(project.printed(""), "1");
}

#[test]
fn a_macro_that_takes_its_crates_folder_is_expanded_in_each_checkout() {
    let project = Crates::new(APP);
    let measures = r#"use proc_macro::*;
        #[proc_macro] pub fn length(_: TokenStream) -> TokenStream {
            std::env::var("CARGO_MANIFEST_DIR").unwrap().len().to_string().parse().unwrap()
        }"#;
    project
        .package("crates/dep", "[lib]\nproc-macro = true", "lib.rs", measures)
        .app(USES_DEP, r#"fn main() { print!("{}", dep::length!()) }"#);
    let first = project.printed("");
    project.shell("mkdir ../a-longer-name; cp -r Cargo.* graph.kdl crates ../a-longer-name");
    project.with(&[], "-C ../a-longer-name build app").exits(0);
    assert_ne!(
        project.output_of("../a-longer-name/graph-out/app/app"),
        first
    );
}
