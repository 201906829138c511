//! `crate` blocks.

use super::{Crates, PRINTS_DEP, USES_DEP};

#[test]
fn a_crate_block_takes_the_settings_of_a_target() {
    let crates = Crates::new(
        r#"
        build "data" { run "echo" "made" stdout="data"; }
        resource "board"
        crate "*" { timeout "1ms"; sandbox #false; }
        crate "dep" { env VALUE="from the block"; }
        crate "app" {
            about "The program"
            deps "//:data"
            outputs "app"
            needs "board"
            retries 2
            timeout "10m"
            sandbox #true
        }
        "#,
    );
    let value = r#"pub const VALUE: &str = env!("VALUE");"#;
    crates.package("crates/dep", "", "lib.rs", value);
    crates.package("crates/app", USES_DEP, "main.rs", PRINTS_DEP);
    let ran = crates.graph("run //crates/app:build").exits(0);
    assert_eq!(ran.stdout, "from the block");
    assert_eq!(crates.build("//crates/app:build //:data"), 0);
    crates.graph("list //crates/app:doc").says("The program");
    crates
        .graph("//crates/dep:build")
        .exits(1)
        .says("timed out");
}
