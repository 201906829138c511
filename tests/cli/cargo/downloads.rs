//! Packages from a registry or from git, the lock file, and Cargo's home.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use std::fs;

const COMMIT: &str = "git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a";

/// Adds the package in `../published` to the registry `own`.
fn publish(project: &Crates, version: &str) {
    let outside = project.outside.path().display();
    project.write(
        "../index/config.json",
        format!(r#"{{"dl": "file://{outside}/{{crate}}-{{version}}.crate"}}"#),
    );
    project.write(
        ".cargo/config.toml",
        format!("[registries.own]\nindex = 'file://{outside}/index'"),
    );
    project.shell(&format!(
        r#"cd ..; it=published-{version}; cp -r published $it
        sed -i s/1.0.0/{version}/ $it/Cargo.toml; tar czf $it.crate $it
        mkdir -p index/pu/bl
        printf '{{"name":"published","vers":"{version}","deps":[],"features":{{}},"cksum":"%s"}}\n' \
            "$(sha256sum $it.crate | cut -c-64)" >> index/pu/bl/published
        cd index; {COMMIT}"#
    ));
}

#[test]
fn downloads_are_fetched_first_and_follow_their_variables() {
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
    publish(&project, "1.0.0");
    project.shell(&format!("cd ../from_git; {COMMIT}"));
    let dependencies = format!(
        "[dependencies]\npublished = {{ version = '1', registry = 'own' }}\nfrom_git = {{ git = 'file://{outside}/from_git' }}"
    );
    project.app(
        &dependencies,
        r#"fn main() { print!("{}{}", published::VALUE, from_git::VALUE) }"#,
    );
    assert_eq!(project.printed(""), "a7");
    assert_eq!(project.printed("word=b"), "b7");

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
fn a_build_script_cannot_read_cargos_credentials() {
    let project = Crates::new(APP);
    let reads =
        r#"fs::read(env::var("CARGO_HOME").unwrap() + "/credentials.toml").unwrap_err().kind()"#;
    project.app("", PRINTS_VALUE).script("crates/app", reads);
    project.write("../cargo/credentials.toml", "");
    assert_eq!(project.printed(""), "permission denied");
}

/// An app that prints what the build script of a package from git made of the app's `settings`.
fn reading_settings(settings: &str, script: &str) -> Crates {
    let project = Crates::new(&APP.replace("cargo", &format!("{settings}\ncargo")));
    let library = r#"pub const VALUE: &str = env!("VALUE");"#;
    project
        .package("../dep", "", "lib.rs", library)
        .script("../dep", script);
    project.shell(&format!("cd ../dep; {COMMIT}"));
    let outside = project.outside.path().display();
    project.app(
        &format!("[dependencies]\ndep.git = 'file://{outside}/dep'"),
        PRINTS_DEP,
    );
    project.write("crates/app/settings", "a");
    project
}

#[track_caller]
fn follows_its_settings(project: &Crates) {
    assert_eq!(project.printed(""), "a");
    project.swap("crates/app/settings", "a", "b");
    assert_eq!(project.printed(""), "b");
    project.swap("crates/app/src/main.rs", "{}", "<{}>");
    assert_eq!(project.printed(""), "<b>");
    assert_eq!(project.compiled("app"), ["app"]);
}

const READS: &str = r#"fs::read_to_string(env::var("SETTINGS").unwrap()).unwrap()"#;

#[test]
fn a_download_follows_the_file_that_a_variable_names() {
    follows_its_settings(&reading_settings(
        r#"env SETTINGS="{{root}}/crates/app/settings""#,
        READS,
    ));
    for (settings, path) in [
        ("", "crates/app/settings"),
        (r#"inputs "crates/app/settings" at="placed""#, "placed"),
    ] {
        let project = reading_settings(settings, READS);
        let config = format!("[env]\nSETTINGS = {{ value = '{path}', relative = true }}");
        project.write(".cargo/config.toml", config);
        follows_its_settings(&project);
    }
}

#[test]
fn a_download_follows_a_file_that_it_finds_by_itself() {
    let script = r#"let out = env::var("OUT_DIR").unwrap();
        let file = out.split("graph-out").next().unwrap().to_owned() + "crates/app/settings";
        fs::read_to_string(file).unwrap()"#;
    follows_its_settings(&reading_settings("", script));
}

#[test]
fn a_download_follows_a_variable_whose_name_it_computes() {
    let project = reading_settings(
        r#"env WORD="{{word}}""#,
        r#"env::var("word".to_uppercase()).unwrap()"#,
    );
    let kdl = project.read("graph.kdl");
    project.write("graph.kdl", format!("let word \"a\"\n{kdl}"));
    for word in ["a", "b", "c", "d"] {
        assert_eq!(project.printed(&format!("word={word}")), word);
    }
}

#[test]
fn versions_that_no_lock_file_held_are_chosen_again() {
    let project = reading_settings("", "1");
    assert_eq!(project.printed(""), "1");
    project
        .script("../dep", "2")
        .shell(&format!("rm Cargo.lock; cd ../dep; {COMMIT}"));
    assert_eq!(project.printed(""), "2");
}

#[test]
fn versions_that_a_cargo_in_an_action_chooses_are_chosen_again() {
    let action = |name: &str, script: &str| {
        format!(
            r#"build "{name}" {{
                tools "cargo"; inputs "Cargo.*" ".cargo/**" "crates/**"; writable-inputs
                run "sh" "-c" "{script}"
            }}
            "#
        )
    };
    let kdl = [
        action(
            "install",
            "cargo install --path crates/app --debug --root {{out}}",
        ),
        action(
            "lock",
            "rm Cargo.lock; cargo generate-lockfile; cp Cargo.lock {{out}}",
        ),
        action(
            "pruned",
            "cargo remove -p app other; cargo tree --prefix none -p published >{{out}}/tree",
        ),
    ];
    for is_in_git in [false, true] {
        let project = Crates::new(&kdl.concat());
        let outside = project.outside.path().display();
        let source = match is_in_git {
            true => format!("git = 'file://{outside}/published'"),
            false => "version = '1', registry = 'own'".to_owned(),
        };
        let uses = format!("[dependencies]\npublished = {{ {source} }}");
        project.package("crates/other", "", "lib.rs", "").app(
            &format!("{uses}\nother.path = '../other'"),
            r#"fn main() { print!("{}", published::VALUE) }"#,
        );
        project.package("../user", &uses, "lib.rs", "");
        let mut locks = Vec::new();
        for (value, locked) in [(0, "."), (1, "../user")] {
            let library = format!("pub const VALUE: u8 = {value};");
            project.package("../published", "", "lib.rs", &library);
            publish(&project, &format!("1.{value}.0"));
            project.shell(&format!(
                "(cd ../published; {COMMIT})
                CARGO_HOME={outside}/cargo cargo fetch --manifest-path {locked}/Cargo.toml"
            ));
            let ran = project.with(&[], "build install lock pruned").exits(0);
            assert!(!ran.stderr.contains("//:pruned is not cached"));
            ran.says("//:install is not cached: Cargo chose versions")
                .says("//:lock is not cached: Cargo chose versions");
            assert_eq!(
                project.output_of("graph-out/install/bin/app"),
                value.to_string()
            );
            locks.push(project.read("graph-out/lock/Cargo.lock"));
        }
        assert_ne!(locks[0], locks[1]);
    }
}

#[test]
fn an_edited_download_is_compiled_and_an_absent_one_is_not_needed() {
    let project = Crates::new(APP);
    project.package("../dep", "", "lib.rs", "pub const VALUE: u8 = 1;");
    project.shell(&format!("cd ../dep; {COMMIT}"));
    let source = project.path("../dep").canonicalize().unwrap();
    let uses = format!(
        "[dependencies]\ndep = {{ git = 'file://{}' }}",
        source.display()
    );
    project.app(&uses, PRINTS_DEP);
    project.shell("CARGO_HOME=$PWD/../cargo cargo generate-lockfile");
    assert_eq!(project.printed(""), "1");
    project.shell(
        "cd ../cargo/git/checkouts/*/*/src; sed -i s/1/2/ lib.rs; touch -d 2020-01-01 lib.rs",
    );
    assert_eq!(project.printed(""), "2");
    // A copy makes its files in any order.
    project.shell("cd ../cargo; mv git old; cp -r old git; touch git/checkouts/*/*/.cargo-ok");
    assert_eq!(project.printed(""), "2");
    project.shell("rm -r ../cargo/git");
    assert_eq!(project.printed(""), "1");
    assert!(!project.path("../cargo/git/checkouts").exists());
}
