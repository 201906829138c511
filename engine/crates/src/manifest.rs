//! One package's manifest, with what it inherits from its workspace filled in.

use crate::document::{ManifestError, TomlFile, digest, entries, get, items, text};
use crate::path;
use graph_cache::Digest;
use semver::{Version, VersionReq};
use std::collections::BTreeMap;
use toml::{Table, Value};

/// The tables that speak of the whole workspace, and count only in its root manifest.
pub(crate) const WORKSPACE_TABLES: [&str; 4] = ["workspace", "profile", "patch", "replace"];

const DEPENDENCY_TABLES: [&str; 5] = [
    "dependencies",
    "build-dependencies",
    "build_dependencies",
    "dev-dependencies",
    "dev_dependencies",
];

const DEFAULT_FEATURES: [&str; 2] = ["default-features", "default_features"];

#[derive(Debug, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) edition: String,
    pub(crate) folder: String,
    pub(crate) dependencies: Vec<ManifestDependency>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    pub(crate) is_macro: bool,
    /// Its library or one of its examples is a procedural macro.
    pub(crate) has_macro: bool,
    /// The entry files that it names, relative to the root.
    pub(crate) entries: Vec<String>,
    /// Those of its tests, benchmarks and examples.
    pub(crate) test_entries: Vec<String>,
    /// All but its dependencies and what speaks of the whole workspace.
    pub(crate) table: Table,
    /// Its meaning, less the dev-dependencies.
    pub(crate) digest: Digest,
    pub(crate) dev_digest: Digest,
}

/// A dependency of any platform, optional or not.
#[derive(Debug, PartialEq)]
pub(crate) struct ManifestDependency {
    /// As the manifest spells it.
    pub(crate) key: String,
    pub(crate) package: String,
    pub(crate) requirement: Option<VersionReq>,
    /// Where a path dependency is, relative to the root.
    pub(crate) folder: Option<String>,
    pub(crate) optional: bool,
    pub(crate) dev: bool,
    pub(crate) for_build: bool,
    /// As in `cfg(unix)`.
    pub(crate) platform: Option<String>,
    /// With `default`, unless that is turned off.
    pub(crate) features: Vec<String>,
    /// In its long form.
    pub(crate) declaration: Table,
}

impl ManifestDependency {
    /// From a declaration whose `path` is already relative to the root.
    pub(crate) fn new(key: &str, declaration: &Table) -> Self {
        let defaults = DEFAULT_FEATURES.map(|key| declaration.get(key));
        let defaults = Vec::from_iter(defaults.into_iter().flat_map(flattened));
        let has_default = defaults.is_empty() || defaults.contains(&&Value::Boolean(true));
        let features = flattened(declaration.get("features")).into_iter();
        Self {
            key: key.into(),
            package: text(declaration, &["package"]).unwrap_or(key).into(),
            requirement: text(declaration, &["version"]).and_then(|text| text.parse().ok()),
            folder: text(declaration, &["path"]).map(Into::into),
            optional: declaration.get("optional") == Some(&Value::Boolean(true)),
            dev: false,
            for_build: false,
            platform: None,
            features: (features.filter_map(Value::as_str))
                .chain(has_default.then_some("default"))
                .map(Into::into)
                .collect(),
            declaration: declaration.clone(),
        }
    }

    pub(crate) fn accepts(&self, version: &Version) -> bool {
        (self.requirement.as_ref()).is_none_or(|requirement| requirement.matches(version))
    }
}

/// The values of a key that both a workspace and its member may have set.
pub(crate) fn flattened(value: Option<&Value>) -> Vec<&Value> {
    match value {
        Some(Value::Array(values)) => values.iter().flat_map(|it| flattened(Some(it))).collect(),
        other => other.into_iter().collect(),
    }
}

/// A dependency's declaration in its long form, with its `path` relative to the root.
pub(crate) fn declaration(value: &Value, folder: &str) -> Table {
    let mut table = match value {
        Value::Table(table) => table.clone(),
        version => Table::from_iter([("version".into(), version.clone())]),
    };
    if let Some(Value::String(written)) = table.get_mut("path") {
        *written = path::join(folder, written);
    }
    table
}

fn is_macro(target: &Value) -> bool {
    let is_set = |key| target.get(key) == Some(&Value::Boolean(true));
    let is_listed = |key| items(target.get(key)).any(|it| it.as_str() == Some("proc-macro"));
    is_set("proc-macro")
        || is_set("proc_macro")
        || is_listed("crate-type")
        || is_listed("crate_type")
}

impl Manifest {
    pub(crate) fn new(own: &TomlFile, root: &TomlFile) -> Result<Self, ManifestError> {
        let inheritance = Inheritance { own, root };
        let folder = path::parent(&own.path);
        let mut table = own.table.clone();
        table.retain(|key, _| !WORKSPACE_TABLES.contains(&key));
        if let Some(Value::Table(package)) = table.get_mut("package") {
            for (key, value) in package {
                if key != "metadata" && is_inherited(value) {
                    *value = inheritance.lookup(&["package", key])?.clone();
                    // Such a path starts from the workspace's folder.
                    if let ("readme" | "license-file", Value::String(file)) = (&**key, value) {
                        file.insert(0, '/');
                    }
                }
            }
        }
        // With other keys beside `workspace`, it is a mistake, which must not be lost.
        let only_inherits = |it: &&mut Value| is_inherited(it) && entries(Some(it)).count() == 1;
        if let Some(lints) = table.get_mut("lints").filter(only_inherits) {
            *lints = inheritance.lookup(&["lints"])?.clone();
        }

        let mut declared = Vec::new();
        inheritance.take_dependencies(&mut table, "", &mut declared)?;
        if let Some(Value::Table(platforms)) = table.get_mut("target") {
            for (platform, tables) in platforms.iter_mut() {
                if let Value::Table(tables) = tables {
                    inheritance.take_dependencies(tables, platform, &mut declared)?;
                }
            }
            platforms.retain(|_, rest| !rest.as_table().is_some_and(Table::is_empty));
            if platforms.is_empty() {
                table.remove("target");
            }
        }
        let (dev, others): (Vec<_>, Vec<_>) = declared.iter().partition(|found| found.is_dev());

        let name = text(&table, &["package", "name"]).ok_or_else(|| {
            let message = format!("{} needs a [package] table with a `name`", own.path);
            own.error("package", message)
        })?;
        let has_macro_example = items(table.get("example")).any(is_macro);
        let version = text(&table, &["package", "version"]).unwrap_or("0.0.0");
        Ok(Self {
            name: name.into(),
            version: version.trim().parse().map_err(|error| {
                own.error(version, format!("`{version}` is not a version: {error}"))
            })?,
            edition: (text(&table, &["package", "edition"]).unwrap_or("2015")).into(),
            folder: folder.into(),
            dependencies: declared
                .iter()
                .map(DeclaredDependency::dependency)
                .collect(),
            features: entries(table.get("features"))
                .map(|(name, values)| {
                    let values = items(Some(values)).filter_map(Value::as_str);
                    (name.clone(), values.map(Into::into).collect())
                })
                .collect(),
            is_macro: table.get("lib").is_some_and(is_macro),
            has_macro: has_macro_example || table.get("lib").is_some_and(is_macro),
            entries: entry_files(&table, &["lib", "bin"])
                .chain(text(&table, &["package", "build"]))
                .map(|entry| path::join(folder, entry))
                .collect(),
            test_entries: entry_files(&table, &["test", "bench", "example"])
                .map(|entry| path::join(folder, entry))
                .collect(),
            digest: digest(&(folder, &table, others)),
            dev_digest: digest(&dev),
            table,
        })
    }

    /// An optional dependency is a feature too, unless a feature names it with `dep:`.
    pub(crate) fn has_feature(&self, name: &str) -> bool {
        let is_optional = |it: &ManifestDependency| it.optional && it.key == name;
        let hides = |value: &String| value.strip_prefix("dep:") == Some(name);
        self.features.contains_key(name)
            || self.dependencies.iter().any(is_optional)
                && !self.features.values().flatten().any(hides)
    }
}

fn entry_files<'a>(table: &'a Table, kinds: &[&str]) -> impl Iterator<Item = &'a str> {
    let targets = kinds.iter().flat_map(|&kind| flattened(table.get(kind)));
    targets.filter_map(|target| target.get("path")?.as_str())
}

fn is_inherited(value: &Value) -> bool {
    value.get("workspace") == Some(&Value::Boolean(true))
}

#[derive(serde::Serialize)]
struct DeclaredDependency {
    platform: String,
    kind: &'static str,
    key: String,
    declaration: Table,
}

impl DeclaredDependency {
    fn is_dev(&self) -> bool {
        self.kind.starts_with("dev")
    }

    fn dependency(&self) -> ManifestDependency {
        ManifestDependency {
            dev: self.is_dev(),
            for_build: self.kind.starts_with("build"),
            platform: Some(self.platform.clone()).filter(|it| !it.is_empty()),
            ..ManifestDependency::new(&self.key, &self.declaration)
        }
    }
}

struct Inheritance<'a> {
    own: &'a TomlFile,
    root: &'a TomlFile,
}

impl Inheritance<'_> {
    fn lookup(&self, keys: &[&str]) -> Result<&Value, ManifestError> {
        let keys = [&["workspace"], keys].concat();
        get(&self.root.table, &keys).ok_or_else(|| {
            let message = format!(
                "{} inherits `{}`, which its workspace does not set",
                self.own.path,
                keys.join(".")
            );
            self.own.error(keys[keys.len() - 1], message)
        })
    }

    /// Moves the dependency tables out of `table`.
    fn take_dependencies(
        &self,
        table: &mut Table,
        platform: &str,
        declared: &mut Vec<DeclaredDependency>,
    ) -> Result<(), ManifestError> {
        for kind in DEPENDENCY_TABLES {
            let Some(Value::Table(dependencies)) = table.get(kind).cloned() else {
                continue;
            };
            table.remove(kind);
            // The last edition refuses this spelling, so it leaves a trace.
            if kind.contains('_') {
                table.insert(kind.into(), Table::new().into());
            }
            for (key, value) in dependencies {
                declared.push(DeclaredDependency {
                    platform: platform.into(),
                    kind,
                    declaration: self.dependency(&key, &value)?,
                    key,
                });
            }
        }
        Ok(())
    }

    fn dependency(&self, key: &str, value: &Value) -> Result<Table, ManifestError> {
        let own = declaration(value, path::parent(&self.own.path));
        if !is_inherited(value) {
            return Ok(own);
        }
        let inherited = self.lookup(&["dependencies", key])?;
        let mut merged = declaration(inherited, path::parent(&self.root.path));
        let sets_defaults =
            |table: &Table| DEFAULT_FEATURES.iter().any(|&it| table.contains_key(it));
        // A member cannot turn off the default features that its workspace leaves on.
        if sets_defaults(&own) && !sets_defaults(&merged) {
            merged.insert(DEFAULT_FEATURES[0].into(), true.into());
        }
        for (key, value) in own {
            // Where both set a key, such as `features`, both count.
            let value = match (merged.remove(&key), value) {
                (Some(Value::Array(inherited)), Value::Array(own)) => {
                    [inherited, own].concat().into()
                }
                (Some(inherited), own) => vec![inherited, own].into(),
                (None, own) => own,
            };
            merged.insert(key, value);
        }
        merged.remove("workspace");
        Ok(merged)
    }
}
