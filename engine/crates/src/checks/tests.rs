//! Edits beside the member `a`, with Cargo as the judge of each.

use crate::CratePurpose;
use crate::tests::Project;
use std::process::Command;

const ROOT: &str = "[workspace]\nmembers = ['libs/*']\nresolver = '2'\n";

/// Each is a script. `add` appends a line to the manifest of `b`, and `lock` has Cargo lock again.
const REFUSED: [&str; 51] = [
    "add \"dependencies.c.features = ['default']\"",
    "add \"package.build = ''\"",
    "touch libs/b/src/main.rs; add \"package.default-run = 'b'\"
     add \"bin = [{ name = 'tool', path = 'src/main.rs' }]\"",
    "add \"dependencies.a.path = '../a'\"",
    "add \"dev-dependencies.a.path = '../a'\"",
    "add \"dependencies.log = '1'\"",
    "sed -i /^dependencies/d libs/b/Cargo.toml",
    "sed -i s/1.0.0/1.0.1/ libs/b/Cargo.toml",
    "add \"dependencies.c.version = '2'\"",
    "add \"dependencies.c.features = ['none']\"",
    "add \"dependencies.far.features = ['more']\"",
    "add \"dependencies.far.branch = 'other'\"",
    "add \"features.all = ['far/more']\"",
    "add \"features.all = ['far/none']\"",
    "add \"features.all = ['none']\"",
    "add \"features.all = ['c/none']\"",
    "add \"features.all = ['c?/fast']\"",
    "add \"features.all = ['dep:c']\"",
    "add \"features.'a b' = []\"",
    "add \"package.edition = '2020'\"",
    "add \"package.description = 1\"",
    "add \"package.links = 'z'\"",
    "add \"package.default-run = 'none'\"",
    "add \"package.autolib = false\"",
    "add \"lints.rust.unused = 'loud'\"",
    "add \"lib.name = 'a-b'\"",
    "add \"bin = [{ name = 'none' }]\"",
    "add \"bench = [{ name = 'none' }]\"",
    "add \"target.'cfg('.dependencies.c.path = '../c'\"",
    "add '[workspace]'",
    "add \"target.'cfg('.dependencies = {}\"",
    "add \"lints.clippy.'clippy::all' = 'warn'\"",
    "echo \"package.rust-version = '>=1.80'\" >> Cargo.toml",
    "echo '[profile]\nlto = true' >> Cargo.toml",
    "echo '[profile.ci]' >> Cargo.toml",
    "echo '[patch.nowhere]' >> Cargo.toml",
    "echo '[metadata]\nx = 1' >> Cargo.lock",
    "sed -i '/^name = \"c\"/a checksum = \"00\"' Cargo.lock",
    "add 'profile.dev.debug = []'",
    "rm libs/b/src/lib.rs",
    "mkdir libs/b/src/bin; touch libs/b/src/bin/deps.rs",
    "mkdir -p libs/b/tests/t; touch libs/b/tests/t.rs libs/b/tests/t/main.rs",
    "mkdir libs/stray",
    "rm -r libs/b",
    "cp -r libs/c libs/d",
    "echo \"default-members = ['none']\" >> Cargo.toml",
    "echo \"dependencies.x = { version = '1', optional = true }\" >> Cargo.toml",
    "echo '[dependencies]' >> Cargo.toml",
    "echo '[profile.dev.package.c]\npanic = \"abort\"' >> Cargo.toml",
    "sed -i 's/^version = 4/version = 99/' Cargo.lock",
    "sed -i \"1i dependencies.b.path = '../b'\" libs/c/Cargo.toml
     sed -i '/^name = \"c\"/a dependencies = [\"b\"]' Cargo.lock",
];

const HARMLESS: [&str; 11] = [
    "add '# a comment'",
    "add \"package.description = 'new'\"",
    "add \"package.metadata.docs.all = true\"",
    "add \"features.all = ['c/fast']\"",
    "add \"dependencies.c.features = ['fast']\"",
    "add \"lints.rust.unused = { level = 'deny', priority = -1 }\"",
    "add \"dev-dependencies.a.path = '../a'\"; lock",
    "sed -i s/1.0.0/1.0.1/ libs/b/Cargo.toml; lock",
    "mkdir libs/b/tests; touch libs/b/tests/t.rs; add \"test = [{ name = 't', harness = false }]\"",
    "touch libs/b/src/main.rs",
    "echo \"dependencies.x = '1'\" >> Cargo.toml",
];

fn shell(project: &Project, script: &str) -> bool {
    let start =
        "add() { echo \"$1\" >> libs/b/Cargo.toml; }; lock() { $CARGO update --workspace; }";
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{start}\n{script}")]);
    shell.env("CARGO", env!("CARGO"));
    shell.env("CARGO_HOME", project.path().join("home"));
    let output = shell.current_dir(project.path()).output().unwrap();
    output.status.success()
}

#[test]
fn what_cargo_refuses_changes_the_facts_and_what_is_harmless_does_not() {
    let project = Project::new(ROOT);
    project.package("libs/a", "");
    project.package("libs/c", "[features]\nfast = []");
    project.package("far/extra", "");
    let far = "[workspace]\n[features]\nmore = ['dep:extra']\n\
               [dependencies]\nextra = { path = 'extra', optional = true }";
    project.package("far", far);
    let b = format!(
        "package.name = 'b'\npackage.version = '1.0.0'\n\
         dependencies.c.path = '../c'\ndependencies.far.git = 'file://{}/far'\n",
        project.path().display()
    );
    project.package("libs/b", "");
    project.write("libs/b/Cargo.toml", &b);
    let start = "(cd far; git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a)
                 $CARGO fetch; mkdir sound; cp -r Cargo.* libs sound";
    assert!(shell(&project, start));

    let facts = || {
        let (workspace, a) = project.load("a");
        let own = workspace.facts(&[a], CratePurpose::Tests);
        [own, workspace.acceptance(&project.disk())]
    };
    let sound = facts();
    let edits = REFUSED.map(|it| (it, false)).into_iter();
    for (edit, is_harmless) in edits.chain(HARMLESS.map(|it| (it, true))) {
        let script = format!("rm -r libs; cp -r sound/* .\n{edit}");
        assert!(shell(&project, &script), "{edit}");
        let is_accepted = shell(
            &project,
            "$CARGO check -p a --locked --offline --target-dir t",
        );
        assert_eq!(is_accepted, is_harmless, "by Cargo: {edit}");
        assert_eq!(facts() == sound, is_harmless, "{edit}");
    }
}
