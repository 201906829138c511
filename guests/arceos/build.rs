//! Links with the script that `axhal` writes into the profile's folder.

use std::path::Path;

fn main() {
    let out = std::env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    let script = Path::new(&out).join("../../../linker_riscv64-qemu-virt.lds");
    println!("cargo::rustc-link-arg=-T{}", script.display());
    // ArceOS finds some of its sections only by their start and stop symbols.
    println!("cargo::rustc-link-arg=-znostart-stop-gc");
}
