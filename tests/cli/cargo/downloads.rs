//! Packages from a registry or from git, the lock file, and Cargo's home.

use super::{APP, Crates, PRINTS_DEP, PRINTS_VALUE, USES_DEP};
use std::fs;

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
    project.shell(
        "cd ../dep; git init -q; git add .
        git -c user.name=test -c user.email=test@example.com commit -qm first",
    );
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
    project.script("../dep", "2").shell(
        "rm Cargo.lock; cd ../dep
        git -c user.name=test -c user.email=test@example.com commit -qam second",
    );
    assert_eq!(project.printed(""), "2");
}

#[test]
fn an_edited_download_is_compiled_and_an_absent_one_is_not_needed() {
    let project = Crates::new(APP);
    project.package("../dep", "", "lib.rs", "pub const VALUE: u8 = 1;");
    project.shell(
        "cd ../dep; git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a",
    );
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
