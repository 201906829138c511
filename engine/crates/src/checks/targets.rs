//! Whether a manifest fits the sources beside it.

use super::syntax::is_name;
use crate::discovery::{FoundTarget, TARGET_FOLDERS};
use crate::document::{get, items, text};
use std::collections::BTreeSet;
use toml::{Table, Value};

/// Cargo's own folders, which lie beside the programs.
const TAKEN_NAMES: [&str; 4] = ["build", "deps", "examples", "incremental"];

/// It has a target, each that it declares has a source, and no two have one name.
pub(super) fn are_sound(manifest: &Table, found: &[FoundTarget]) -> bool {
    let found_names = |kind| {
        let found = found.iter().filter(move |it| it.kind == kind);
        found.map(|it| it.name.as_str())
    };
    let is_automatic = |folder: &str| {
        let key = format!("auto{folder}");
        get(manifest, &["package", &key]).is_none_or(|it| it.as_bool() == Some(true))
    };
    let has_lib_file = found_names("lib").next().is_some();
    let mut has_target = has_lib_file && is_automatic("lib");
    if let Some(lib) = manifest.get("lib") {
        let is_named_well = name_of(lib).is_none_or(|it| is_name(it) && !it.contains('-'));
        if !is_named_well || !has_lib_file && lib.get("path").is_none() {
            return false;
        }
        has_target = true;
    }
    for (kind, folder) in TARGET_FOLDERS {
        let mut names = BTreeSet::new();
        if !found_names(kind).all(|it| !it.trim().is_empty() && names.insert(it)) {
            return false;
        }
        let mut declared = BTreeSet::new();
        let is_sound = |target: &Value| {
            name_of(target).is_some_and(|name| {
                is_name(name)
                    && declared.insert(name.to_owned())
                    && (target.get("path").is_some() || names.contains(name))
            })
        };
        if !items(manifest.get(kind)).all(is_sound) {
            return false;
        }
        let default = text(manifest, &["package", "default-run"]);
        // Cargo drops a target that it found if a declared one takes its source, or in edition 2015.
        let may_be_dropped =
            !declared.is_empty() && default.is_some_and(|it| !declared.contains(it));
        if is_automatic(if kind == "bin" { "bins" } else { folder }) {
            declared.extend(names.into_iter().map(String::from));
        }
        let lacks_default = may_be_dropped || default.is_some_and(|it| !declared.contains(it));
        if kind == "bin" && (lacks_default || TAKEN_NAMES.iter().any(|&it| declared.contains(it))) {
            return false;
        }
        has_target |= !declared.is_empty();
    }
    has_target
}

fn name_of(target: &Value) -> Option<&str> {
    target.get("name")?.as_str()
}
