//! Which crates a target rests on.

use super::{APP, Crates};

#[test]
fn a_member_that_git_ignores_is_tested() {
    for pattern in ["/crates/dep/", "/crates/dep/**"] {
        let project = Crates::new("");
        project.app("", "fn main() {}").dep("", "");
        project.write(".gitignore", pattern);
        project.shell("git init -q");
        let test = || project.with(&[], "test //crates/...:test");
        test().exits(0).says("2 passed");
        project.write("crates/dep/tests/new.rs", "#[test] fn new() { panic!() }");
        test().exits(1).says("new ... FAILED");
    }
}

#[test]
fn an_optional_dependency_is_built_only_where_it_is_on() {
    let project = Crates::new(
        r#"let features "plain"
        build "app" { cargo "build" package="app" features="{{features}}"; }"#,
    );
    let manifest = "[dependencies]\ndep = { path = '../dep', optional = true }\n\
                    [features]\nplain = []\nfancy = ['dep:dep']";
    let main = r#"fn main() { #[cfg(feature = "fancy")] print!("{}", dep::VALUE) }"#;
    project
        .app(manifest, main)
        .dep("", "pub const VALUE: u8 = 1;");
    assert_eq!(project.printed(""), "");
    project.swap("crates/dep/src/lib.rs", "1", "2");
    assert_eq!(project.with(&[], "build --json app").exits(0).executed(), 0);
    assert_eq!(project.printed("features=fancy"), "2");
}

#[test]
fn an_unused_member_whose_source_leads_nowhere_fails_the_build() {
    let project = Crates::new(APP);
    project.app("", "fn main() {}").dep("", "");
    project.shell(
        "mv crates/dep/src/lib.rs shared.rs; ln -s ../../../shared.rs crates/dep/src/lib.rs",
    );
    project.with(&[], "build app").exits(0);
    project.shell("rm shared.rs");
    project.with(&[], "build app").exits(1);
}
