//! Compiles this crate a second time, as the shared library that [`graph_preload::LIBRARY`] holds.

use std::path::Path;
use std::process::Command;
use std::{env, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(preloaded)");
    let variable = |name| env::var_os(name).unwrap_or_default();
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "src/lib.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--cfg=preloaded",
    ]);
    rustc.args(["-O", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    // It takes what it needs from the C library of the program that loads it.
    rustc.args(["-Ctarget-feature=-crt-static", "-Clink-arg=-nostdlib"]);
    rustc.args(env::var("RUSTC_LINKER").map(|it| format!("-Clinker={it}")));
    rustc.arg("--target").arg(variable("TARGET"));
    rustc
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")).join("library.so"));
    match rustc.status()?.success() {
        true => Ok(()),
        false => Err(io::Error::other("cannot compile the preloaded library")),
    }
}
