//! What a build script is able to read, judged from its text. Any doubt counts as "able".

use std::fs;
use std::path::Path;
use toml::{Table, Value};

const WAYS_OUT: [&str; 7] = [
    "../",
    "\"..\"",
    "parent",
    "ancestors",
    "WORKSPACE",
    ".pop()",
    "MetadataCommand",
];
const WAYS_TO_READ: [&str; 7] = [
    "read",
    "open(",
    "copy(",
    "link(",
    "metadata(",
    "Command",
    "extern",
];
const WAYS_TO_MORE_CODE: [&str; 2] = ["mod ", "include!"];
/// Build dependencies that never open a package's Rust sources.
const BLIND_TO_RUST: [&str; 6] = [
    "autocfg",
    "cc",
    "cfg_aliases",
    "pkg-config",
    "rustc_version",
    "version_check",
];

#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub(crate) other_packages: bool,
    pub(crate) rust_sources: bool,
}

impl Reach {
    const UNKNOWN: Self = Self {
        other_packages: true,
        rust_sources: true,
    };

    pub(crate) fn of_script_in(folder: &Path) -> Self {
        Self::judge(folder).unwrap_or(Self::UNKNOWN)
    }

    fn judge(folder: &Path) -> Option<Self> {
        let script = fs::read_to_string(folder.join("build.rs")).ok()?;
        let manifest: Table = fs::read_to_string(folder.join("Cargo.toml"))
            .ok()?
            .parse()
            .ok()?;
        let has = |ways: &[&str]| ways.iter().any(|way| script.contains(way));
        let named = manifest
            .get("package")?
            .get("build")
            .and_then(Value::as_str);
        if named.is_some_and(|path| path != "build.rs") || has(&WAYS_TO_MORE_CODE) {
            return None;
        }
        let platforms = manifest.get("target").and_then(Value::as_table);
        let platforms = platforms
            .into_iter()
            .flat_map(Table::values)
            .filter_map(Value::as_table);
        let dependencies: Vec<_> = (platforms.chain([&manifest]))
            .flat_map(|it| [it.get("build-dependencies"), it.get("build_dependencies")])
            .filter_map(|it| it?.as_table())
            .flatten()
            .collect();
        let is_blind = |(name, how): (&String, &Value)| {
            BLIND_TO_RUST.contains(&&**name) && how.get("package").is_none()
        };
        let has_local_helper = dependencies
            .iter()
            .any(|(_, how)| how.get("path").is_some());
        Some(Self {
            other_packages: has(&WAYS_OUT) || has_local_helper,
            rust_sources: has(&WAYS_TO_READ) || !dependencies.into_iter().all(is_blind),
        })
    }
}
