//! Cargo steps and the `cargo` tool, on tiny crates and with the real Cargo.

mod against_clean;
mod blocks;
mod downloads;
mod incremental;
mod members;
mod paths;
mod shards;
mod stale;
mod steps;
mod testing;
mod toolchain;
mod untold;
mod watching;
mod whole_workspace;

use crate::project::{Project, Ran};
use std::fs::{self, File};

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
        toolchain::add_digests(&project);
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

    /// An app that prints the 1 in its dependency.
    fn app_and_dep(&self) -> &Self {
        self.app(USES_DEP, PRINTS_DEP)
            .dep("", "pub const VALUE: u8 = 1;")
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

    /// The crates that really were compiled when a target last ran.
    fn compiled(&self, label: &str) -> Vec<String> {
        let why = self.with(&[], &format!("why {label}")).exits(0).stdout;
        let calls = why.lines().filter_map(|line| line.strip_prefix("  rustc "));
        calls
            .map(|call| call.split(':').next().unwrap().to_owned())
            .collect()
    }
}
