//! Turns `lengths.txt` into a table. It does not tell Cargo that it reads that file.

use std::{env, fs, path::Path};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let imperial = env::var_os("CARGO_FEATURE_IMPERIAL").is_some();
    let mut rows = String::new();
    for line in fs::read_to_string("lengths.txt")?.lines() {
        if let [name, metres, system] = line.split_whitespace().collect::<Vec<_>>()[..]
            && (imperial || system == "metric")
        {
            rows += &format!("({name:?}, {metres}),");
        }
    }
    let out = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&out).join("lengths.rs"), format!("&[{rows}]"))
}
