//! What governs a whole workspace: its root manifest, Cargo's configuration and the toolchain file.

use crate::document::{ManifestError, TomlFile, digest, entries, get, items, text};
use crate::manifest::{ManifestDependency, WORKSPACE_TABLES, declaration};
use crate::{CONFIG_FILES, ConfigFile, FileTree, PathKind, TOOLCHAIN_FILES, path};
use graph_cache::Digest;
use std::collections::BTreeSet;
use toml::{Table, Value};

/// The keys of `[workspace]` that count only through the crates that they choose or fill in,
/// and through what Cargo checks.
const PER_CRATE_KEYS: [&str; 6] = [
    "members",
    "default-members",
    "exclude",
    "package",
    "dependencies",
    "lints",
];

/// One setting, by meaning.
#[derive(Debug, PartialEq)]
pub(crate) struct CargoSetting {
    pub(crate) name: String,
    pub(crate) digest: Digest,
    /// It governs only the crates that reach a package of this name.
    pub(crate) package: Option<String>,
}

#[derive(Default)]
pub(crate) struct CargoConfig {
    pub(crate) settings: Vec<CargoSetting>,
    /// From `[patch]` and `[replace]`.
    pub(crate) patches: Vec<ManifestDependency>,
    /// From `paths`: folders whose packages stand in for those of the same name.
    pub(crate) overrides: Vec<String>,
    /// Folders of vendored packages.
    pub(crate) vendors: Vec<String>,
    /// Files that the configuration names: linker scripts, target descriptions, runners.
    pub(crate) named_files: BTreeSet<String>,
    /// The files that were read.
    pub(crate) paths: BTreeSet<String>,
    /// `resolver.feature-unification`
    pub(crate) unification: Option<String>,
    pub(crate) has_runner: bool,
}

impl CargoConfig {
    pub(crate) fn read(files: &dyn FileTree, root: &TomlFile) -> Result<Self, ManifestError> {
        let mut config = Self::default();
        let workspace = path::parent(&root.path);
        config.add_root_manifest(root);
        for folder in path::ancestors(workspace) {
            for name in CONFIG_FILES {
                config.add_configuration(files, &path::join(folder, name), workspace)?;
            }
            for name in TOOLCHAIN_FILES {
                config.add_toolchain(files, path::join(folder, name));
            }
        }
        Ok(config)
    }

    fn set(&mut self, name: String, meaning: &impl serde::Serialize, package: Option<&str>) {
        self.settings.push(CargoSetting {
            name,
            digest: digest(meaning),
            package: package.map(Into::into),
        });
    }

    fn add_root_manifest(&mut self, root: &TomlFile) {
        let (file, table) = (&root.path, &root.table);
        for (key, value) in entries(table.get("workspace")) {
            if !PER_CRATE_KEYS.contains(&key.as_str()) {
                self.set(format!("workspace.{key} in {file}"), value, None);
            }
        }
        // With no package, nothing else stands for the other keys, most of which are mistakes.
        let is_virtual = !table.contains_key("package");
        for (key, value) in table {
            let is_read = WORKSPACE_TABLES.contains(&key.as_str()) && value.is_table();
            if key == "cargo-features" || is_virtual && !is_read {
                self.set(format!("{key} in {file}"), value, None);
            }
        }
        for (profile, keys) in entries(table.get("profile")) {
            let mut general = keys.as_table().cloned().unwrap_or_default();
            for (spec, keys) in entries(general.remove("package").as_ref()) {
                let name = format!("[profile.{profile}.package.{spec}] in {file}");
                self.set(name, keys, (spec != "*").then(|| package_of(spec)));
            }
            if !general.is_empty() {
                self.set(format!("[profile.{profile}] in {file}"), &general, None);
            }
        }
        self.add_patches(root, path::parent(file));
        for (spec, value) in entries(table.get("replace")) {
            let name = format!("[replace] of {spec} in {file}");
            self.add_patch(name, package_of(spec), value, path::parent(file));
        }
    }

    fn add_patches(&mut self, document: &TomlFile, base: &str) {
        for (source, patches) in entries(document.table.get("patch")) {
            for (key, value) in entries(Some(patches)) {
                let name = format!("[patch.{source}] of {key} in {}", document.path);
                self.add_patch(name, key, value, base);
            }
        }
    }

    fn add_patch(&mut self, name: String, key: &str, value: &Value, base: &str) {
        let declaration = declaration(value, base);
        let patch = ManifestDependency::new(key, &declaration);
        self.set(name, &declaration, Some(&patch.package));
        self.patches.push(patch);
    }

    fn add_configuration(
        &mut self,
        files: &dyn FileTree,
        file: &str,
        workspace: &str,
    ) -> Result<(), ManifestError> {
        if self.paths.contains(file) {
            return Ok(());
        }
        let Some(document) = TomlFile::read(files, file)? else {
            return Ok(());
        };
        self.paths.insert(file.into());
        let own = ConfigFile {
            path: file.into(),
            table: document.table.clone(),
        };
        let (table, base) = (&own.table, own.base());
        self.set(file.into(), table, None);
        self.add_patches(&document, &base);
        self.overrides.extend(own.overrides());
        self.vendors.extend(own.vendors());
        self.has_runner |= own.platforms_with_runner().next().is_some();
        let unification = text(table, &["resolver", "feature-unification"]);
        self.unification = self.unification.take().or(unification.map(Into::into));
        for key in ["build", "target", "host", "env"] {
            if let Some(value) = get(table, &[key]) {
                self.add_named_files(files, value, [&base, workspace]);
            }
        }
        for included in own.includes() {
            self.add_configuration(files, &included, workspace)?;
        }
        Ok(())
    }

    /// Any word that is the relative path of a file, as in `-Clink-arg=-Tlink.ld`.
    fn add_named_files(&mut self, files: &dyn FileTree, value: &Value, bases: [&str; 2]) {
        for inner in items(Some(value)).chain(entries(Some(value)).map(|(_, inner)| inner)) {
            self.add_named_files(files, inner, bases);
        }
        let words = value.as_str().unwrap_or_default().split([' ', '=', ',']);
        for word in words.map(|word| word.strip_prefix("-T").unwrap_or(word)) {
            let candidates = bases.map(|base| path::join(base, word)).into_iter();
            self.named_files.extend(
                candidates.filter(|file| {
                    !word.starts_with('/') && files.kind(file) == Some(PathKind::File)
                }),
            );
        }
    }

    fn add_toolchain(&mut self, files: &dyn FileTree, file: String) {
        let Some(bytes) = files.read(&file) else {
            return;
        };
        // The older form holds a channel's name and nothing else.
        let meaning = toml::from_slice::<Table>(&bytes).map_or_else(
            |_| String::from_utf8_lossy(&bytes).trim().into(),
            Value::Table,
        );
        self.set(file.clone(), &meaning, None);
        self.paths.insert(file);
    }
}

/// The name in `name`, `name@1.2.3`, `name:1.2.3`, `URL#name@1.2.3` or `URL/name#1.2.3`.
fn package_of(spec: &str) -> &str {
    let spec = match spec.split_once('#') {
        Some((url, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => path::name(url),
        Some((_, rest)) => rest,
        None => path::name(spec),
    };
    spec.split_once(['@', ':']).map_or(spec, |(name, _)| name)
}
