//! Random histories of edits in two checkouts that share a cache. A clean `cargo build` is the oracle.
//!
//! `GRAPH_CARGO_SEED` asks for another history.

use super::{Crates, USES_DEP};
use std::fs;
use std::os::unix::fs::symlink;

const TARGETS: &str = r#"let features "plain"
    build "app" {
        inputs "shared/**"
        pass-env "FOR_SOURCE" "FOR_MACRO" "FOR_SCRIPT"
        cargo "build" package="app" features="{{features}}"
    }
    test "check" { cargo "check" package="dep"; }"#;

const MACRO: &str = r#"use proc_macro::*;
    #[proc_macro] pub fn read(_: TokenStream) -> TokenStream {
        let text = std::fs::read_to_string("crates/dep/for-macro").unwrap();
        let variable = std::env::var("FOR_MACRO");
        TokenTree::from(Literal::string(&format!("<0> {text} {variable:?}"))).into()
    }"#;

const SCRIPT: &str = r#"let read = |it| fs::read_to_string(it).unwrap_or_default();
    let listed = fs::read_dir("../../shared").unwrap().count();
    let variable = env::var("FOR_SCRIPT");
    format!("<0> {listed} {variable:?} {} {}", read("../../shared/kept"), read("side/optional"))"#;

const MAIN: &str = r#"#[path = "../side/mod.rs"] mod side;
    fn main() {
        let parts = (env!("VALUE"), dep::VALUE, side::VALUE, cfg!(feature = "fancy"));
        let flags = (cfg!(debug_assertions), cfg!(flagged), cfg!(configured));
        print!("<0> {parts:?} {flags:?} {:?}", (dep::SETTINGS, option_env!("FOR_SOURCE")))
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

/// Manifests and configuration, each with two texts that take turns in it.
const SETTINGS: [[&str; 3]; 4] = [
    ["Cargo.toml", "assertions = true", "assertions = false"],
    [".cargo/config.toml", "--cfg=other", "--cfg=configured"],
    [
        "crates/dep/Cargo.toml",
        "default = []",
        "default = ['extra']",
    ],
    ["crates/dep/Cargo.toml", "'first'", "'second'"],
];

/// Each is unset or has this value.
const VARIABLES: [(&str, &str); 4] = [
    ("FOR_SOURCE", "set"),
    ("FOR_MACRO", "set"),
    ("FOR_SCRIPT", "set"),
    ("RUSTFLAGS", "--cfg=flagged"),
];

const DEP: &str = r#"pub const VALUE: [&str; 3] = ["<0>", include_str!("included"), reader::read!()];
    pub const SETTINGS: (bool, &str) = (cfg!(feature = "extra"), env!("CARGO_PKG_DESCRIPTION"));"#;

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
            "description = 'first'\n[dependencies]\nreader.path = '../reader'\n\
             [features]\ndefault = []\nextra = []",
            DEP,
        );
    let profile = "\n[profile.dev]\ndebug = false\ndebug-assertions = true";
    project
        .write("Cargo.toml", project.read("Cargo.toml") + profile)
        .write(".cargo/config.toml", "build.rustflags = ['--cfg=other']");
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

#[derive(Clone, Copy, Debug)]
enum Edit {
    Link,
    Optional(&'static str),
    Text([&'static str; 3]),
    Variable((&'static str, &'static str)),
    Features,
}

struct Checkout {
    project: Crates,
    variables: Vec<(&'static str, &'static str)>,
    is_fancy: bool,
}

impl Checkout {
    /// It keeps the modification time of each file that it changes.
    fn edit(&mut self, edit: Edit) {
        let project = &self.project;
        match edit {
            Edit::Link => {
                let link = project.path("crates/app/side");
                let is_left = link.read_link().unwrap().ends_with("left");
                fs::remove_file(&link).unwrap();
                symlink(if is_left { "right" } else { "left" }, link).unwrap();
            }
            Edit::Optional(path) => {
                if fs::remove_file(project.path(path)).is_err() {
                    project.write(path, path);
                }
            }
            Edit::Text([path, one, other]) if project.read(path).contains(one) => {
                project.swap(path, one, other);
            }
            Edit::Text([path, one, other]) => project.swap(path, other, one),
            Edit::Variable(it) if self.variables.contains(&it) => {
                self.variables.retain(|&other| other != it);
            }
            Edit::Variable(it) => self.variables.push(it),
            Edit::Features => self.is_fancy ^= true,
        }
    }

    /// Asserts that its app prints what a clean build's does, and gives the count of cached calls.
    fn check(&self, shared: &[(&str, &str)], history: &str) -> u64 {
        let (project, features) = (&self.project, if self.is_fancy { "fancy" } else { "plain" });
        let variables = [shared, &self.variables].concat();
        let ran = project.with(&variables, &format!("build --json app features={features}"));
        let [_, cached] = ran.exits(0).calls();
        let set = String::from_iter(
            self.variables
                .iter()
                .map(|(name, value)| format!("{name}={value} ")),
        );
        project.shell(&format!(
            "rm -rf ../clean; {set}CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=0 cargo build --offline -p app -F {features} --target-dir ../clean"
        ));
        let clean = project.output_of("../clean/debug/app");
        assert_eq!(project.output_of("graph-out/app/app"), clean, "{history}");
        cached
    }
}

#[test]
fn every_build_in_two_checkouts_gives_what_a_clean_one_would() {
    let mut checkouts = [(); 2].map(|()| Checkout {
        project: workspace(),
        variables: Vec::new(),
        is_fancy: false,
    });
    let cache = checkouts[0].project.cache();
    let home = cache.with_file_name("cargo");
    let shared = [("GRAPH_CACHE_DIR", &cache), ("CARGO_HOME", &home)];
    let shared = shared.map(|(name, path)| (name, path.to_str().unwrap()));

    let mut edits = vec![Edit::Link, Edit::Features];
    edits.extend(OPTIONAL.map(Edit::Optional));
    edits.extend(MARKED.map(|path| Edit::Text([path, "<0>", "<1>"])));
    edits.extend(SETTINGS.map(Edit::Text));
    edits.extend(VARIABLES.map(Edit::Variable));
    let seed = std::env::var("GRAPH_CARGO_SEED").map_or(1, |it| it.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut edits);

    // Each build is one edit from a state that the cache holds, so no edit hides another's fault.
    let (mut history, mut missed) = (format!("seed {seed}"), [Vec::new(), Vec::new()]);
    let mut cached = checkouts[0].check(&shared, &history);
    for edit in edits {
        let turn = random.usize(..2);
        history += &format!("\n{turn}: {edit:?}");
        missed.iter_mut().for_each(|it| it.push(edit));
        let checkout = &mut checkouts[turn];
        missed[turn].drain(..).for_each(|it| checkout.edit(it));
        if random.u8(..8) == 0 {
            checkout.project.with(&shared, "test check").exits(0);
        }
        cached += checkout.check(&shared, &history);
    }
    assert!(cached > 22, "only {cached} calls were cached");
}
