//! Turns `CPU_SCHED` and `USER_PROGRAMS` into constants, and names the linker script.

use std::path::{Path, PathBuf};
use std::{env, fs};

use abi::MAX_CPUS;
use sched::PolicyKind;

fn main() {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("run by Cargo"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("run by Cargo"));
    let script = package.join("link.ld");
    println!("cargo::rerun-if-changed={}", script.display());
    println!("cargo::rustc-link-arg=-T{}", script.display());

    let generate = |variable, file, source: &dyn Fn(&str) -> Result<String, String>| {
        println!("cargo::rerun-if-env-changed={variable}");
        let value = env::var(variable).unwrap_or_default();
        match source(&value) {
            Ok(source) => fs::write(out.join(file), source).expect("OUT_DIR is writable"),
            Err(problem) => println!("cargo::error={variable}={value:?}: {problem}"),
        }
    };
    generate("CPU_SCHED", "policies.rs", &policies);
    generate("USER_PROGRAMS", "programs.rs", &|folder| {
        programs(&package.join("../..").join(folder))
    });
}

/// Reads a list such as `0:eevdf,1:fifo,2:rr`. A CPU that it leaves out gets the default.
fn policies(list: &str) -> Result<String, String> {
    let mut chosen = [None; MAX_CPUS];
    for item in list
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let (cpu, name) = item
            .split_once(':')
            .ok_or(format!("write {item:?} as CPU:POLICY, as in 0:eevdf,1:rr"))?;
        let kind = PolicyKind::from_name(name.trim()).ok_or_else(|| {
            let names = PolicyKind::ALL.map(PolicyKind::name).join(", ");
            format!("{name:?} is not a policy: use one of {names}")
        })?;
        let slot = cpu.trim().parse().ok();
        let slot: &mut Option<_> = slot
            .and_then(|cpu: usize| chosen.get_mut(cpu))
            .ok_or(format!("{cpu:?} is not a CPU: use 0 to {}", MAX_CPUS - 1))?;
        if slot.replace(kind).is_some() {
            return Err(format!("CPU {cpu} is named twice"));
        }
    }
    let kinds = chosen.map(|kind| format!("PolicyKind::{:?}", kind.unwrap_or_default()));
    Ok(format!("[{}]", kinds.join(", ")))
}

/// Embeds the programs in `folder`: its files with no dot in their names.
fn programs(folder: &Path) -> Result<String, String> {
    if !folder.join("sh").is_file() {
        return Err(
            "name the folder that holds the built `user` programs, from the repository's root"
                .into(),
        );
    }
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| error.to_string())? {
        let entry = entry.map_err(|error| error.to_string())?;
        let (name, path) = (entry.file_name(), entry.path());
        if path.is_file() && !name.as_encoded_bytes().contains(&b'.') {
            entries.push(format!("({name:?}, include_bytes!({path:?}))"));
        }
    }
    entries.sort();
    Ok(format!("&[{}]", entries.join(",\n")))
}
