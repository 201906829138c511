//! Generated workspaces and diffs, with Cargo as the oracle: every crate that it compiles again
//! was selected, and one more change never shrinks the selection.
//!
//! `GRAPH_AFFECTED_SEEDS=FIRST..END` runs other cases than the usual few.

use super::Repo;
use crate::project::Ran;
use fastrand::Rng;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

const MEMBERS: usize = 5;
const CHANGES: usize = 4;
/// Local crates that are no members. `fork` is reached through `[patch]`.
const OUTSIDERS: [&str; 2] = ["far", "fork"];
/// In a registry. `wrap` depends on `leaf`, and on `fork`, which is patched.
const PUBLISHED: [&str; 3] = ["leaf", "wrap", "solo"];
const TABLES: [&str; 5] = [
    "dependencies",
    "dependencies",
    "dev-dependencies",
    "build-dependencies",
    "target.'cfg(unix)'.dependencies",
];

/// The files of a workspace, made from a few choices.
#[derive(Default)]
struct Model {
    /// By user and dependency: the table, and whether it is optional, renamed and inherited.
    edges: BTreeMap<(String, String), (&'static str, [bool; 3])>,
    /// Who reads which shared file.
    readers: BTreeSet<(String, usize)>,
    /// How often each thing was changed. No change undoes another.
    revisions: BTreeMap<String, usize>,
    resolver: usize,
}

fn member(index: usize) -> String {
    format!("m{index}")
}

fn folder(name: &str) -> String {
    match name {
        "m1" => "crates/m0/m1".into(),
        _ if OUTSIDERS.contains(&name) => format!("outside/{name}"),
        _ => format!("crates/{name}"),
    }
}

impl Model {
    fn new(rng: &mut Rng) -> Self {
        let mut model = Self {
            resolver: rng.usize(1..=2),
            ..Self::default()
        };
        for _ in 0..7 {
            model.add_edge(rng);
        }
        model
            .readers
            .extend((0..3).map(|file| (member(rng.usize(..MEMBERS)), file)));
        model
    }

    fn add_edge(&mut self, rng: &mut Rng) {
        let user = rng.usize(..MEMBERS);
        let others = OUTSIDERS
            .iter()
            .chain(&PUBLISHED)
            .map(|name| name.to_string());
        let used = rng
            .choice(Vec::from_iter(
                (0..user).chain(0..user).map(member).chain(others),
            ))
            .unwrap();
        let (table, key) = (rng.choice(TABLES).unwrap(), (member(user), used));
        if self.revision(&format!("{key:?}")) == 0 {
            self.edges.entry(key).or_insert((
                table,
                [
                    rng.bool() && !table.starts_with("dev"),
                    rng.bool(),
                    rng.bool(),
                ],
            ));
        }
    }

    fn change(&mut self, rng: &mut Rng) -> String {
        let local = rng
            .choice(Vec::from_iter(
                (0..MEMBERS).map(member).chain(OUTSIDERS.map(Into::into)),
            ))
            .unwrap();
        let published = rng.choice(PUBLISHED).unwrap();
        let thing = match rng.usize(..16) {
            0..=2 => format!("source {local}"),
            3..=4 => format!("shared {}", rng.usize(..3)),
            5..=6 => format!("lock {published}"),
            7 => format!("features {}", if rng.bool() { published } else { &local }),
            8 => format!("version {local}"),
            9 => format!("profile {published}"),
            10 => "inherited".into(),
            11 => rng.choice(["profile", "config"]).unwrap().into(),
            12 => format!("comment {local}"),
            13 => {
                self.add_edge(rng);
                "new edge".into()
            }
            _ => {
                // Removing an edge that this diff added would undo a change.
                let old = self.edges.keys().filter(|_| self.revision("new edge") == 0);
                let key = rng.choice(Vec::from_iter(old.cloned())).unwrap_or_default();
                self.edges.remove(&key);
                format!("{key:?}")
            }
        };
        *self.revisions.entry(thing.clone()).or_default() += 1;
        thing
    }

    fn revision(&self, thing: &str) -> usize {
        self.revisions.get(thing).copied().unwrap_or(0)
    }

    /// The keys that say where a dependency is, as seen from `up` folders below the root.
    fn source(&self, name: &str, up: usize) -> String {
        let features = ["", "'extra'"][self.revision(&format!("features {name}")).min(1)];
        let place = match name {
            "fork" => "version = '1'".into(),
            _ if PUBLISHED.contains(&name) => "version = '1'".into(),
            _ => format!("path = '{}{}'", "../".repeat(up), folder(name)),
        };
        format!("package = '{name}', {place}, features = [{features}]")
    }

    fn root_manifest(&self) -> String {
        let mut text = format!(
            "[workspace]\nmembers = ['crates/*', 'crates/m0/m1']\nexclude = ['outside']\nresolver = '{}'\n\
             package.description = 'r{}'\n[patch.crates-io]\nfork.path = 'outside/fork'\n\
             [profile.dev]\ncodegen-units = {}\n",
            self.resolver,
            self.revision("inherited"),
            self.revision("profile") + 1,
        );
        for name in PUBLISHED {
            _ = writeln!(
                text,
                "package.{name}.codegen-units = {}",
                self.revision(&format!("profile {name}")) + 20
            );
        }
        text += "[workspace.dependencies]\n";
        for name in (0..MEMBERS).map(member).chain(
            OUTSIDERS
                .iter()
                .chain(&PUBLISHED)
                .map(|name| name.to_string()),
        ) {
            _ = writeln!(
                text,
                "{name} = {{ {0} }}\nas_{name} = {{ {0} }}",
                self.source(&name, 0)
            );
        }
        text
    }

    fn add_crate(&self, name: &str, files: &mut BTreeMap<String, String>) {
        let (folder, revision) = (folder(name), |thing: &str| {
            self.revision(&format!("{thing} {name}"))
        });
        let up = folder.split('/').count();
        let inherits = if name == "m2" {
            "package.description.workspace = true"
        } else {
            ""
        };
        let mut manifest = format!(
            "# {}\npackage.name = '{name}'\npackage.version = '1.0.{}'\npackage.edition = '2021'\n{inherits}\nfeatures.extra = []\n",
            revision("comment"),
            revision("version"),
        );
        for ((_, used), (table, [optional, renamed, inherited])) in
            self.edges.iter().filter(|((user, _), _)| user == name)
        {
            let source = if *inherited {
                "workspace = true".into()
            } else {
                self.source(used, up)
            };
            let prefix = if *renamed { "as_" } else { "" };
            _ = writeln!(
                manifest,
                "{table}.{prefix}{used} = {{ {source}, optional = {optional} }}"
            );
        }
        let mut source = format!(
            "// {}\nconst _: &str = env!(\"CARGO_PKG_DESCRIPTION\");\n",
            revision("source")
        );
        for (_, file) in self.readers.iter().filter(|(reader, _)| reader == name) {
            let root = "../".repeat(up);
            source += &match file {
                0 => format!("const _: &str = include_str!(\n\"../{root}shared/0.md\");\n"),
                1 => format!(
                    "const _: &[u8] = include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{root}shared/1.md\"));\n"
                ),
                _ => format!("#[path = \"../{root}shared/mod.rs\"]\nmod shared;\n"),
            };
        }
        if name == "m4" {
            files.insert(
                format!("{folder}/build.rs"),
                "fn main() { println!(\"cargo::rerun-if-changed=build.rs\") }".into(),
            );
        }
        files.extend([
            (format!("{folder}/Cargo.toml"), manifest),
            (format!("{folder}/src/lib.rs"), source),
        ]);
    }

    fn write(&self, repo: &Repo) {
        let config = format!(
            "build.rustflags = ['--cfg=r{}']\nsource.crates-io.replace-with = 'local'\nsource.local.directory = '../registry'\n",
            self.revision("config")
        );
        let mut files = BTreeMap::from([
            ("Cargo.toml".into(), self.root_manifest()),
            (".cargo/config.toml".into(), config),
            ("shared/mod.rs".into(), "mod two;".into()),
        ]);
        for (index, file) in ["0.md", "1.md", "two.rs"].iter().enumerate() {
            files.insert(
                format!("shared/{file}"),
                format!("// {}", self.revision(&format!("shared {index}"))),
            );
        }
        for name in (0..MEMBERS).map(member).chain(OUTSIDERS.map(Into::into)) {
            self.add_crate(&name, &mut files);
        }
        for name in PUBLISHED {
            let version = format!("1.0.{}", self.revision(&format!("lock {name}")));
            let uses = if name == "wrap" {
                "dependencies = { leaf = '1', fork = '1' }"
            } else {
                ""
            };
            let manifest = format!(
                "package = {{ name = '{name}', version = '{version}' }}\nfeatures.extra = []\n{uses}"
            );
            let checksums = format!(r#"{{"files": {{}}, "package": "{name}{version}"}}"#);
            for (file, text) in [
                ("Cargo.toml", manifest),
                (".cargo-checksum.json", checksums),
                ("src/lib.rs", String::new()),
            ] {
                files.insert(format!("../registry/{name}-{version}/{file}"), text);
            }
        }
        // Cargo goes by mtime, so a file that stays the same must not be written.
        files.retain(|path, text| {
            std::fs::read_to_string(repo.path(path)).ok().as_ref() != Some(text)
        });
        for (path, text) in files {
            repo.write(path, text);
        }
    }
}

fn cargo(repo: &Repo, arguments: &str) -> String {
    let mut cargo = repo.program(env!("CARGO"));
    cargo
        .args(arguments.split(' '))
        .arg("--offline")
        .env_remove("RUSTFLAGS")
        .env("CARGO_INCREMENTAL", "0");
    cargo
        .env("CARGO_HOME", repo.path("../cargo"))
        .env("CARGO_TARGET_DIR", repo.path("../target"));
    Ran::from(cargo.output().unwrap()).exits(0).stdout
}

/// The members for whose tests Cargo has to compile that member.
fn compiled(repo: &Repo) -> BTreeSet<String> {
    cargo(repo, "update");
    let is_compiled = |name: &String| {
        let messages = cargo(
            repo,
            &format!("check -p {name} --tests --all-features --message-format=json"),
        );
        let mut messages = messages
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.any(|message| message["fresh"] == false && message["target"]["name"] == **name)
    };
    (0..MEMBERS).map(member).filter(is_compiled).collect()
}

#[test]
fn all_that_cargo_compiles_again_is_selected_and_the_selection_only_grows() {
    let seeds = std::env::var("GRAPH_AFFECTED_SEEDS").unwrap_or_else(|_| "0..2".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let (mut needed_in_all, mut selected_in_all, mut possible) = (0, 0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (mut rng, repo) = (Rng::with_seed(seed), Repo::new(&[]));
        let mut model = Model::new(&mut rng);
        model.write(&repo);
        assert_eq!(compiled(&repo).len(), MEMBERS);
        repo.start();
        let (mut changes, mut needed, mut earlier) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for _ in 0..CHANGES {
            changes.push(model.change(&mut rng));
            model.write(&repo);
            needed.extend(compiled(&repo));
            let selected =
                BTreeSet::from_iter(repo.crates().split_terminator(' ').map(String::from));
            assert!(
                selected.is_superset(&needed),
                "seed {seed}, {changes:?}: {selected:?} lacks some of {needed:?}"
            );
            assert!(
                selected.is_superset(&earlier),
                "seed {seed}, {changes:?}: {earlier:?} shrank to {selected:?}"
            );
            (needed_in_all, selected_in_all, possible) = (
                needed_in_all + needed.len(),
                selected_in_all + selected.len(),
                possible + MEMBERS,
            );
            earlier = selected;
        }
    }
    println!(
        "of {possible} crates, Cargo compiled {needed_in_all} and {selected_in_all} were selected"
    );
    assert!(
        0 < needed_in_all && selected_in_all < possible,
        "these cases prove nothing"
    );
}
