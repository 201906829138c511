//! Cargo steps and the `cargo` tool, on tiny crates and with the real Cargo.

use crate::project::{Project, Ran};
use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

const APP: &str = r#"build "app" { cargo "build" package="app"; }"#;
const USES_DEP: &str = "[dependencies]\ndep = { path = '../dep' }";
const PRINTS_DEP: &str = r#"fn main() { print!("{}", dep::VALUE) }"#;
const PRINTS_VALUE: &str = r#"fn main() { print!("{}", env!("VALUE")) }"#;

/// A workspace whose members are the folders under `crates/`.
struct Crates(Project);

impl std::ops::Deref for Crates {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Crates {
    fn new(graph_kdl: &str) -> Self {
        let project = Project::new(graph_kdl);
        project.write(
            "Cargo.toml",
            "[workspace]\nmembers = ['crates/*']\nresolver = '3'",
        );
        Self(project)
    }

    fn package(&self, folder: &str, manifest: &str, entry: &str, source: &str) -> &Self {
        let name = folder.rsplit('/').next().unwrap();
        let head = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'");
        self.write(
            format!("{folder}/Cargo.toml"),
            format!("{head}\n{manifest}"),
        );
        self.write(format!("{folder}/src/{entry}"), source);
        self
    }

    fn app(&self, manifest: &str, source: &str) -> &Self {
        self.package("crates/app", manifest, "main.rs", source)
    }

    fn dep(&self, manifest: &str, source: &str) -> &Self {
        self.package("crates/dep", manifest, "lib.rs", source)
    }

    /// A build script that sets `VALUE`, and tells Cargo of nothing that it reads.
    fn script(&self, folder: &str, value: &str) -> &Self {
        let body = format!(
            r#"#![allow(unused)]
            use std::{{env, fs, process}};
            fn main() {{
                println!("cargo::rerun-if-changed=build.rs");
                let value = {{ {value} }};
                println!("cargo::rustc-env=VALUE={{value}}");
            }}"#
        );
        self.write(format!("{folder}/build.rs"), body);
        self
    }

    /// Changes a file, but not its modification time.
    fn swap(&self, path: &str, from: &str, to: &str) {
        let modified = fs::metadata(self.path(path)).unwrap().modified().unwrap();
        self.write(path, self.read(path).replace(from, to));
        File::open(self.path(path))
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }

    fn with(&self, variables: &[(&str, &str)], arguments: &str) -> Ran {
        let mut graph = self.command(arguments);
        graph.env("CARGO_HOME", self.outside.path().join("cargo"));
        graph
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
    }

    fn output_of(&self, program: &str) -> String {
        let ran: Ran = self
            .program(self.path(program).to_str().unwrap())
            .output()
            .unwrap()
            .into();
        ran.exits(0).stdout
    }

    /// Builds `//:app`, and returns what it prints.
    #[track_caller]
    fn printed(&self, arguments: &str) -> String {
        self.with(&[], &format!("build app {arguments}")).exits(0);
        self.output_of("graph-out/app/app")
    }

    /// The packages that Cargo compiled when a target last ran.
    fn compiled(&self, label: &str) -> Vec<String> {
        let log = self.graph(&format!("log {label}")).exits(0).stdout;
        let lines = log
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Compiling "));
        lines
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect()
    }

    fn shell(&self, script: &str) {
        let mut shell = self.program("sh");
        Ran::from(shell.args(["-ec", script]).output().unwrap()).exits(0);
    }
}

#[test]
fn an_edit_that_cargo_would_miss_rebuilds_only_what_it_reaches() {
    let project = Crates::new(APP);
    project
        .app(USES_DEP, PRINTS_DEP)
        .dep("", "pub const VALUE: u8 = 1;");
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
        .says("Permission denied");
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
fn downloads_are_fetched_first_and_follow_the_variables_that_they_read() {
    let project = Crates::new(
        r#"let word "a"
        build "app" { env WORD="{{word}}"; cargo "build" package="app"; }"#,
    );
    let outside = project.outside.path().display();
    project.package("../from_git", "", "lib.rs", "pub const VALUE: u8 = 7;");
    project.package(
        "../published",
        "",
        "lib.rs",
        r#"pub const VALUE: &str = env!("VALUE");"#,
    );
    project.script("../published", r#"env::var("WORD").unwrap()"#);
    project.write(
        "../index/config.json",
        format!(r#"{{"dl": "file://{outside}/{{crate}}.crate"}}"#),
    );
    project.shell(
        r#"cd ..; mv published published-1.0.0; tar czf published.crate published-1.0.0
        mkdir -p index/pu/bl
        printf '{"name":"published","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}' \
            "$(sha256sum published.crate | cut -c-64)" > index/pu/bl/published
        for it in index from_git; do
            git init -q $it; git -C $it add .
            git -C $it -c user.name=test -c user.email=test@example.com commit -qm first
        done"#,
    );
    project.write(
        ".cargo/config.toml",
        format!("[registries.own]\nindex = 'file://{outside}/index'"),
    );
    let dependencies = format!(
        "[dependencies]\npublished = {{ version = '1', registry = 'own' }}\nfrom_git = {{ git = 'file://{outside}/from_git' }}"
    );
    project.app(
        &dependencies,
        r#"fn main() { print!("{}{}", published::VALUE, from_git::VALUE) }"#,
    );
    assert_eq!(project.printed(""), "a7");
    assert_eq!(project.printed("word=b"), "b7");
    assert_eq!(project.compiled("app"), ["published", "app"]);

    project.shell("rm -r ../cargo");
    assert_eq!(project.printed("word=c"), "c7");
    let program = fs::read(project.path("graph-out/app/app")).unwrap();
    assert!(!String::from_utf8_lossy(&program).contains(&outside.to_string()));
}

#[test]
fn an_outdated_lock_file_is_named_with_its_cure() {
    let project = Crates::new(APP);
    project
        .app("", "fn main() {}")
        .dep("", "pub const VALUE: u8 = 1;");
    assert_eq!(project.printed(""), "");
    project.app(USES_DEP, PRINTS_DEP);
    let ran = project.with(&[], "build app").exits(1);
    ran.says("`Cargo.lock` is out of date: run `cargo update --workspace`");
    project.shell("cargo update --workspace");
    assert_eq!(project.printed(""), "1");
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
fn a_build_script_cannot_read_cargos_credentials() {
    let project = Crates::new(APP);
    let reads =
        r#"fs::read(env::var("CARGO_HOME").unwrap() + "/credentials.toml").unwrap_err().kind()"#;
    project.app("", PRINTS_VALUE).script("crates/app", reads);
    project.write("../cargo/credentials.toml", "");
    assert_eq!(project.printed(""), "permission denied");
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
    project
        .app(USES_DEP, PRINTS_DEP)
        .dep("", "pub const VALUE: u8 = 1;");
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
        .package("crates/my-app", "", "lib.rs", library)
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
    project.with(&[], "build -B app").exits(0);
    assert_eq!(project.compiled("app"), [""; 0]);
    project.swap("clippy.toml", "foo", "odd");
    project
        .with(&[], "test //crates/app:clippy")
        .exits(1)
        .says("disallowed");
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
