//! Links the program at a fixed address. Relocating it would take a fifth of its start-up.

fn main() {
    println!("cargo::rustc-link-arg-bins=-no-pie");
    println!("cargo::rerun-if-changed=build.rs");
}
