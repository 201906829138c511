//! Names the linker script.

fn main() {
    let package = std::env::var("CARGO_MANIFEST_DIR").expect("run by Cargo");
    println!("cargo::rerun-if-changed={package}/link.ld");
    println!("cargo::rustc-link-arg=-T{package}/link.ld");
}
