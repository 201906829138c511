//! Links the program at a fixed address. Relocating it would take a fifth of its start-up.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    // A static program comes with start-up code that relocates it.
    let is_static = setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if setting("CARGO_CFG_TARGET_ENV") == "gnu" && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
