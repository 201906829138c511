//! The keys and values of a manifest that every Cargo accepts.

use super::Doubts;
use crate::discovery::TARGET_FOLDERS;
use crate::document::{TomlFile, entries, get, items};
use crate::manifest::{Manifest, declaration};
use semver::{Version, VersionReq};
use toml::{Table, Value};

/// These are valid or not together, whichever package has them.
const LANGUAGE_KEYS: [&str; 3] = ["edition", "rust-version", "resolver"];

pub(crate) fn manifest_doubts(manifest: &Manifest, doubts: &mut Doubts) {
    let package = |key| get(&manifest.table, &["package", key]);
    doubts.add(&LANGUAGE_KEYS.map(package));
    // A later edition refuses some of what an earlier one warns of.
    let place = (&manifest.folder, &manifest.edition);
    let mut doubt = |key: &str, value: &Value| doubts.add(&(place, key, value));
    for (key, value) in entries(manifest.table.get("package")) {
        let lacks_version =
            key == "publish" && package("version").is_none() && value.as_bool() != Some(false);
        if lacks_version || !is_plain_in_package(key, value) {
            doubt(key, value);
        }
    }
    for (key, value) in &manifest.table {
        let is_plain = match &**key {
            "package" => true,
            "features" => is_table_of(value, |name, list| is_name(name) && is_texts(list)),
            "lints" => is_lints(value),
            "lib" => is_table_of(value, is_plain_in_target),
            _ if TARGET_FOLDERS.iter().any(|(kind, _)| kind == key) => {
                value.is_array() && items(Some(value)).all(|it| is_table_of(it, is_plain_in_target))
            }
            _ => false,
        };
        if !is_plain {
            doubt(key, value);
        }
    }
    for it in &manifest.dependencies {
        if !is_plain_dependency(&it.key, &it.declaration) || it.dev && it.optional {
            doubts.add(&(place, it.dev, &it.key, &it.declaration));
        }
    }
}

/// What Cargo parses in any manifest, even where it has no effect or nothing in it.
pub(crate) fn document_doubts(document: &TomlFile, doubts: &mut Doubts) {
    for key in ["profile", "patch", "replace"] {
        (document.table.get(key)).inspect(|it| doubts.add(&(key, it)));
    }
    entries(document.table.get("target")).for_each(|(platform, _)| doubts.add(platform));
}

/// What members may inherit counts even where none does.
pub(crate) fn root_doubts(root: &TomlFile, doubts: &mut Doubts) {
    for (key, value) in entries(root.table.get("workspace")) {
        let mut doubt_unless = |is_plain: fn(&str, &Value) -> bool| {
            let odd = entries(Some(value)).filter(|(name, it)| !is_plain(name, it));
            odd.for_each(|it| doubts.add(&(key, it)));
            value.is_table()
        };
        let is_plain = match &**key {
            "package" => doubt_unless(|key, it| {
                !LANGUAGE_KEYS.contains(&key) && is_plain_in_package(key, it)
            }),
            "dependencies" => doubt_unless(|key, it| {
                it.get("optional").is_none() && is_plain_dependency(key, &declaration(it, ""))
            }),
            "lints" => is_lints(value),
            "members" | "default-members" | "exclude" => is_texts(value),
            // The others are in every key.
            _ => true,
        };
        if !is_plain {
            doubts.add(&(key, value));
        }
    }
}

fn is_plain_in_package(key: &str, value: &Value) -> bool {
    match key {
        "metadata" => true,
        "name" => value.as_str().is_some_and(is_name),
        "version" => value.as_str().is_some_and(|it| Version::parse(it).is_ok()),
        "description" | "homepage" | "documentation" | "repository" | "license"
        | "license-file" => value.is_str(),
        "authors" | "keywords" | "categories" | "include" | "exclude" => is_texts(value),
        // A member cannot inherit `readme = false`.
        "readme" => value.is_str() || value.as_bool() == Some(true),
        "build" => value.as_str().is_some_and(|it| !it.is_empty()) || value.is_bool(),
        "publish" => value.is_bool() || is_texts(value),
        _ => LANGUAGE_KEYS.contains(&key) && value.is_str(),
    }
}

fn is_plain_in_target(key: &str, value: &Value) -> bool {
    match key {
        "name" | "path" => value.is_str(),
        "test" | "doctest" | "bench" | "doc" | "harness" => value.is_bool(),
        "required-features" => is_texts(value),
        _ => false,
    }
}

/// A git repository or another registry is not plain, since only Cargo can match it with the lock.
fn is_plain_dependency(key: &str, declaration: &Table) -> bool {
    let is_plain = |(key, value): (&String, &Value)| match &**key {
        "version" => (value.as_str()).is_some_and(|it| VersionReq::parse(it).is_ok()),
        "path" => value.is_str(),
        "package" => value.as_str().is_some_and(is_name),
        "optional" | "default-features" => value.is_bool(),
        "features" => (value.as_array())
            .is_some_and(|all| all.iter().all(|it| it.as_str().is_some_and(is_name))),
        _ => false,
    };
    is_name(key)
        && (declaration.contains_key("version") || declaration.contains_key("path"))
        && declaration.iter().all(is_plain)
}

fn is_lints(value: &Value) -> bool {
    let is_level = |it: &Value| matches!(it.as_str(), Some("allow" | "warn" | "deny" | "forbid"));
    let is_lint = |name: &str, lint: &Value| {
        let is_plain = |key: &str, it: &Value| match key {
            "priority" => it.as_integer().is_some_and(|it| i8::try_from(it).is_ok()),
            "check-cfg" => is_texts(it),
            _ => key == "level",
        };
        let is_table = lint.get("level").is_some_and(is_level) && is_table_of(lint, is_plain);
        is_name(name) && (is_level(lint) || is_table)
    };
    is_table_of(value, |tool, lints| {
        matches!(tool, "rust" | "clippy" | "rustdoc") && is_table_of(lints, is_lint)
    })
}

fn is_table_of(value: &Value, is_plain: impl Fn(&str, &Value) -> bool) -> bool {
    value.is_table() && entries(Some(value)).all(|(key, it)| is_plain(key, it))
}

fn is_texts(value: &Value) -> bool {
    value.is_array() && items(Some(value)).all(Value::is_str)
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && (name.bytes()).all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}
