//! Workspaces on disk, with Cargo as the oracle where it can answer.

use crate::{CargoWorkspace, CratePurpose, DiskTree};
use std::collections::BTreeSet;
use std::process::Command;
use tempfile::TempDir;

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new(root_manifest: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("Cargo.toml", root_manifest);
        project
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub(crate) fn package(&self, folder: &str, rest: &str) {
        let name = crate::path::name(folder);
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\n{rest}");
        self.write(&format!("{folder}/Cargo.toml"), &manifest);
        self.write(&format!("{folder}/src/lib.rs"), "");
    }

    pub(crate) fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub(crate) fn disk(&self) -> DiskTree {
        DiskTree(self.0.path().into())
    }

    pub(crate) fn load(&self, name: &str) -> (CargoWorkspace, usize) {
        let workspace = CargoWorkspace::load(&self.disk(), "Cargo.toml").unwrap();
        let index = workspace.crates.iter().position(|own| own.name == name);
        (workspace, index.unwrap())
    }

    /// The facts of `name` that `edit` changes, adds or removes.
    fn changed(&self, name: &str, purpose: CratePurpose, edit: impl FnOnce()) -> Vec<String> {
        let facts = || {
            let (workspace, index) = self.load(name);
            BTreeSet::from_iter(workspace.facts(&[index], purpose))
        };
        let before = facts();
        edit();
        let mut names: Vec<_> = (&before ^ &facts()).into_iter().map(|f| f.0).collect();
        names.dedup();
        names
    }
}

fn locked(name: &str, version: &str, dependencies: &[&str], registry: bool) -> String {
    let source = if registry {
        "source = 'registry+x'"
    } else {
        ""
    };
    format!(
        "[[package]]\nname = '{name}'\nversion = '{version}'\n{source}\n\
         dependencies = {dependencies:?}\n"
    )
}

#[test]
fn members_are_those_that_cargo_finds() {
    let project = Project::new(
        "[workspace]\nmembers = ['libs/*', './deep/**/x?', 'out/kept/', 'tools/[ab]']\n\
         exclude = ['libs/skipped', 'out']\ndefault-members = ['tools/*']\n\
         [patch.crates-io]\npatched = { path = 'patched' }",
    );
    project.package(
        "libs/one",
        "[dev-dependencies]\nimplied.path = '../../implied'\n\
         [target.'cfg(windows)'.build-dependencies]\nouter.path = '../../out/outer'",
    );
    project.package("out/outer", "[dependencies]\nbehind.path = '../../behind'");
    project.write("libs/notes.txt", "");
    let others = "libs/skipped deep/x1 deep/er/x2 deep/y out/kept tools/a implied patched behind";
    for folder in others.split(' ') {
        project.package(folder, "");
    }

    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(project.0.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let by_cargo = |key: &str| -> BTreeSet<&str> {
        let packages = metadata["packages"].as_array().unwrap().iter();
        packages
            .filter(|package| metadata[key].as_array().unwrap().contains(&package["id"]))
            .map(|package| package["name"].as_str().unwrap())
            .collect()
    };
    let (workspace, _) = project.load("one");
    let names = |crates: Vec<usize>| -> BTreeSet<&str> {
        crates.iter().map(|&i| &*workspace.crates[i].name).collect()
    };
    assert_eq!(
        names(workspace.members().collect()),
        by_cargo("workspace_members")
    );
    assert_eq!(
        names(workspace.default_members("Cargo.toml")),
        by_cargo("workspace_default_members")
    );
    let root_of = |manifest| crate::workspace_manifest(&project.disk(), manifest).unwrap();
    assert_eq!(root_of("libs/one/Cargo.toml"), "Cargo.toml");
    assert_eq!(root_of("out/outer/Cargo.toml"), "out/outer/Cargo.toml");
}

#[test]
fn a_lock_change_counts_only_for_the_version_that_is_reached() {
    let project = Project::new("[workspace]\nmembers = ['a']\nresolver = '2'");
    project.package(
        "a",
        "[dependencies]\nnew = { package = 'log', version = '2' }\n[dev-dependencies]\nlog = '1'",
    );
    let lock = |old: &str| {
        let entries = [
            locked("a", "1.0.0", &[&format!("log {old}"), "log 2.0.0"], false),
            locked("log", old, &[], true),
            locked("log", "2.0.0", &[], true),
        ];
        project.write("Cargo.lock", &entries.concat());
    };
    lock("1.0.0");
    assert_eq!(
        project.changed("a", CratePurpose::Library, || lock("1.0.1")),
        [""; 0]
    );
    assert_eq!(
        project.changed("a", CratePurpose::Tests, || lock("1.0.2")),
        ["log in Cargo.lock"]
    );
}

#[test]
fn under_the_first_resolver_other_packages_choose_features() {
    for (resolver, expected) in [("1", &["Cargo.toml"][..]), ("2", &[])] {
        let root = |features| {
            format!(
                "[package]\nname = 'top'\nresolver = '{resolver}'\n[workspace]\n\
                 [dependencies]\na = {{ path = 'a', features = [{features}] }}"
            )
        };
        let project = Project::new(&root(""));
        project.package("a", "[features]\nfast = []");
        let edit = || project.write("Cargo.toml", &root("'fast'"));
        assert_eq!(project.changed("a", CratePurpose::Library, edit), expected);
    }
}

#[test]
fn configuration_is_followed_to_the_files_that_it_names() {
    let project = Project::new("[workspace]\nmembers = ['a']");
    project.package("a", "[dependencies]\nlog = '1'");
    project.package("vendor/log", "");
    project.package("vendor/other", "");
    let lock = [
        locked("a", "1.0.0", &["log"], false),
        locked("log", "1.0.0", &[], true),
    ];
    project.write("Cargo.lock", &lock.concat());
    project.write("link.ld", "");
    project.write(".cargo/config.toml", "include = ['more.toml']");
    let more = "build.rustflags = ['-Clink-arg=-Tlink.ld']\nsource.v.directory = 'vendor'";
    let changed = project.changed("a", CratePurpose::Library, || {
        project.write(".cargo/more.toml", more)
    });
    assert_eq!(changed, [".cargo/more.toml", "log in Cargo.lock"]);

    let (workspace, a) = project.load("a");
    assert_eq!(Vec::from_iter(&workspace.configured_files), ["link.ld"]);
    assert_eq!(
        workspace.vendored(&project.disk(), &[a], CratePurpose::Library),
        ["vendor/log"]
    );
}

#[test]
fn a_crate_has_its_folder_and_what_its_sources_name() {
    let project = Project::new("[workspace]\nmembers = ['a', 'a/tests/member']");
    for folder in ["a", "a/tests/member", "a/tests/fixture", "a/fuzz"] {
        project.package(folder, "");
    }
    project.write(
        "a/src/lib.rs",
        "#[path = \"../../shared/mod.rs\"] mod shared;",
    );
    project.write("shared/mod.rs", "mod inner;");
    project.write(
        "shared/inner.rs",
        "mod deep; const _: &str = include_str!(\"../a/GUIDE.md\");",
    );
    let others = "shared/inner/deep.rs shared/unused.rs a/GUIDE.md a/README.md a/LICENSE-MIT \
                  a/tests/case.md a/link.ld a/target/junk";
    for file in others.split(' ') {
        project.write(file, "");
    }
    let (workspace, a) = project.load("a");
    assert_eq!(
        workspace.sources(&project.disk(), a).all.join(" "),
        "a/GUIDE.md a/link.ld a/src/lib.rs a/tests/case.md a/tests/fixture/Cargo.toml \
         a/tests/fixture/src/lib.rs shared/inner.rs shared/inner/deep.rs shared/mod.rs"
    );
}

#[test]
fn mistakes_are_reported_with_their_place() {
    for (rest, culprit) in [
        (
            "[dependencies]\nlogger.path = '.'\nlog.workspace = true",
            "log",
        ),
        ("[dependencies]\ngone.path = '../nowhere'", "gone"),
        ("edition = twenty", "twenty"),
    ] {
        let project = Project::new("\u{feff}[workspace]\r\nmembers = ['a']\r\n");
        project.package("a", rest);
        let error = CargoWorkspace::load(&project.disk(), "Cargo.toml").unwrap_err();
        let text = std::fs::read_to_string(project.0.path().join(&error.file)).unwrap();
        assert_eq!(error.span.start, text.rfind(culprit).unwrap(), "{error}");
    }
}

#[test]
fn a_damaged_file_loads_or_is_a_mistake_within_it() {
    let root = "[workspace]\nmembers = ['libs/*']\ndependencies.b = { path = 'libs/b' }\n\
                [patch.x]\nc = { path = 'libs/b' }\n[profile.dev.package.'u#b@1']\ndebug = 1";
    let member = "[package]\nname = 'a'\nversion = '1.0.0'\n[dependencies]\nb.workspace = true\n\
                  c = '1'\n[[bin]]\nname = '字'\npath = '../m.rs'";
    let lock = locked("a", "1.0.0", &["b", "c 1.0.0 (registry+x)"], false)
        + &locked("c", "1.0.0", &[], true);
    let config = "paths = ['libs']\ninclude = ['config.toml']\n[build]\nrustflags = ['-Tx']";
    let files = [
        ("Cargo.toml", root),
        ("libs/a/Cargo.toml", member),
        ("Cargo.lock", &lock),
        (".cargo/config.toml", config),
    ];
    let project = Project::new("");
    project.package("libs/b", "");
    files
        .iter()
        .for_each(|(path, text)| project.write(path, text));
    let pieces = [
        "",
        "''",
        "1",
        "[]",
        "{}",
        "'..'",
        "'/'",
        "'*['",
        "'a b c d'",
        "true",
    ];
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..600 {
        let (path, sound) = files[random.usize(..files.len())];
        let mut words: Vec<_> = sound
            .split_inclusive([' ', '\n'])
            .map(String::from)
            .collect();
        let word = random.choice(&mut words).unwrap();
        word.replace_range(
            ..word.trim_end().len(),
            pieces[random.usize(..pieces.len())],
        );
        project.write(path, &words.concat());
        match CargoWorkspace::load(&project.disk(), "Cargo.toml") {
            Ok(workspace) => {
                let all = Vec::from_iter(0..workspace.crates.len());
                workspace.facts(&all, CratePurpose::Tests);
                loaded += 1;
            }
            Err(error) => {
                let text = std::fs::read(project.0.path().join(&error.file)).unwrap_or_default();
                assert!(text.get(error.span.clone()).is_some(), "{error:?}");
            }
        }
        project.write(path, sound);
    }
    assert!((30..570).contains(&loaded), "{loaded}");
}

/// Five members that depend on each other, each with a few of these choices.
fn with_features(choices: &[usize]) -> Project {
    let project = Project::new("[workspace]\nmembers = ['m*']\nresolver = '2'");
    let mut choices = choices.iter().copied();
    let mut choose = |options: &[&'static str]| options[choices.next().unwrap() % options.len()];
    for user in 0..5 {
        let mut text = String::from("edition = '2021'\n");
        let (mut tables, mut forwarded) = (String::new(), Vec::new());
        for used in 0..user {
            let table = choose(&[
                "",
                "dependencies",
                "dependencies",
                "dev-dependencies",
                "build-dependencies",
                "target.'cfg(unix)'.dependencies",
                "target.'cfg(windows)'.dependencies",
            ]);
            let optional = choose(&["false", "true"]) == "true" && !table.starts_with("dev");
            let features = choose(&["", "", "'a'", "'b'"]);
            let defaults = choose(&["true", "false"]);
            let forward = choose(&["", "'M/a',", "'M/b',", "'M?/b',"]);
            if !table.is_empty() {
                tables += &format!(
                    "[{table}.m{used}]\npath = '../m{used}'\noptional = {optional}\n\
                     features = [{features}]\ndefault-features = {defaults}\n"
                );
                let forward = forward.replace('M', &format!("m{used}"));
                forwarded.push(forward.replace('?', if optional { "?" } else { "" }));
            }
        }
        let (default, b) = (choose(&["", "", "'a'"]), choose(&["", "'a'"]));
        text += &format!(
            "[features]\ndefault = [{default}]\na = [{}]\nb = [{b}]\n{tables}",
            forwarded.concat()
        );
        project.package(&format!("m{user}"), &text);
        project.write(&format!("m{user}/build.rs"), "fn main() {}");
    }
    project
}

/// For each member, its features and those of all beneath it in a test of the whole workspace.
fn features_by_cargo(project: &Project) -> Vec<String> {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--workspace", "--offline", "--no-dedupe"])
        .args(["--format", "{lib} {f}"])
        .current_dir(project.0.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let trees = String::from_utf8(output.stdout).unwrap();
    // A member that is a build dependency too has a second tree.
    let of = |member| {
        let own = |tree: &&str| tree.starts_with(&format!("m{member}"));
        Vec::from_iter(trees.split("\n\n").map(str::trim).filter(own)).concat()
    };
    (0..5).map(of).collect()
}

#[test]
fn what_changes_the_features_in_cargo_changes_the_facts() {
    let facts = |project: &Project| {
        let (workspace, _) = project.load("m0");
        let of = |root| {
            (
                workspace.facts(&[root], CratePurpose::Tests),
                workspace.features(&[root], CratePurpose::Tests),
            )
        };
        Vec::from_iter(workspace.members().map(of))
    };
    let steps = std::env::var("GRAPH_FEATURE_STEPS").map_or(40, |it| it.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(7);
    let mut choices = Vec::from_iter((0..60).map(|_| random.usize(..84)));
    let (mut last, mut from_afar, mut needless) = (None, 0, 0);
    for step in 0..steps {
        let project = with_features(&choices);
        let now = (features_by_cargo(&project), facts(&project));
        if let Some((trees, facts)) = last.replace(now.clone()) {
            for member in 0..5 {
                let in_cargo = trees[member] != now.0[member];
                let (before, after) = (&facts[member], &now.1[member]);
                let (then, tree) = (&trees[member], &now.0[member]);
                assert!(
                    !in_cargo || before != after,
                    "step {step}:\n{then}\nbecame\n{tree}"
                );
                from_afar += usize::from(in_cargo && before.0 == after.0);
                needless += usize::from(!in_cargo && before.0 == after.0 && before.1 != after.1);
            }
        }
        for _ in 0..2 {
            choices[random.usize(..60)] = random.usize(..84);
        }
    }
    println!("{from_afar} changes came from another member, and {needless} were needless");
    assert!(from_afar > 0, "these cases prove nothing");
}

#[test]
fn a_weak_feature_counts_once_its_dependency_is_on() {
    let project = Project::new("[workspace]\nmembers = ['a', 'b', 'c']\nresolver = '2'");
    project.package("a", "[features]\nfast = []");
    let weak = "[features]\ndefault = ['a?/fast']\n\
                [dependencies]\na = { path = '../a', optional = true, default-features = false }";
    project.package("b", weak);
    let features_of_a = |asked: &str| {
        let uses_b = format!("[dependencies]\nb = {{ path = '../b', features = [{asked}] }}");
        project.package("c", &uses_b);
        let (workspace, a) = project.load("a");
        workspace.features(&[a], CratePurpose::Tests)
    };
    assert_ne!(features_of_a(""), features_of_a("'a'"));
}
