//! Cargo's configuration files, and the paths and programs that they name.

use crate::document::{entries, get, items};
use crate::path;
use std::fs;
use toml::{Table, Value};

/// Where a folder keeps its configuration.
pub const CONFIG_FILES: [&str; 2] = [".cargo/config", ".cargo/config.toml"];
/// The files in which a project tells rustup which toolchain to use.
pub const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];

/// One configuration file. The paths that it gives start where its own path does.
pub struct ConfigFile {
    pub path: String,
    pub(crate) table: Table,
}

impl ConfigFile {
    /// The files that a Cargo started in `folder` reads. Both paths are absolute. `look` hears of
    /// each path whose change could alter the answer.
    pub fn on_disk(folder: &str, home: &str, look: &mut dyn FnMut(&str)) -> Vec<Self> {
        let above = path::ancestors(folder).map(|it| path::join(it, ".cargo"));
        let mut pending = Vec::new();
        for folder in above.chain([home.to_owned()]) {
            match fs::metadata(&folder) {
                Ok(_) => pending.extend(CONFIG_FILES.map(|it| path::join(&folder, path::name(it)))),
                Err(_) => look(&folder),
            }
        }
        let (mut found, mut met) = (Vec::new(), Vec::new());
        while let Some(path) = pending.pop() {
            look(&path);
            let (Ok(text), Ok(real)) = (fs::read_to_string(&path), fs::canonicalize(&path)) else {
                continue;
            };
            if !met.contains(&real) {
                met.push(real);
                // Cargo itself reports a file that does not parse, with the place.
                let table = text.parse().unwrap_or_default();
                let file = Self { path, table };
                pending.extend(file.includes());
                found.push(file);
            }
        }
        found
    }

    /// The folder at which its relative paths start.
    pub(crate) fn base(&self) -> String {
        path::join(&self.path, "../..")
    }

    fn resolved<'a>(&self, paths: impl Iterator<Item = &'a Value>) -> Vec<String> {
        let paths = paths.filter_map(Value::as_str);
        paths.map(|it| path::join(&self.base(), it)).collect()
    }

    pub(crate) fn includes(&self) -> impl Iterator<Item = String> {
        let includes = items(self.table.get("include"));
        let paths = includes.filter_map(|it| it.get("path").unwrap_or(it).as_str());
        paths.map(|it| path::join(path::parent(&self.path), it))
    }

    /// The folders of vendored packages.
    pub fn vendors(&self) -> Vec<String> {
        let sources = entries(self.table.get("source"));
        self.resolved(
            sources.filter_map(|(_, it)| it.get("directory").or(it.get("local-registry"))),
        )
    }

    /// From `paths`: folders whose packages stand in for those of the same name.
    pub fn overrides(&self) -> Vec<String> {
        self.resolved(items(self.table.get("paths")))
    }

    /// The folders that its `[patch]` names.
    pub fn patched(&self) -> Vec<String> {
        let patches = entries(self.table.get("patch")).flat_map(|(_, it)| entries(Some(it)));
        self.resolved(patches.filter_map(|(_, it)| it.get("path")))
    }

    /// Its linkers, runners and compilers, each by a path or by its name on `PATH`.
    pub fn programs(&self) -> Vec<String> {
        let targets = entries(self.table.get("target"));
        let of_targets = targets.flat_map(|(_, it)| [it.get("linker"), it.get("runner")]);
        let of_build = ["rustc", "rustdoc", "rustc-workspace-wrapper"]
            .map(|key| get(&self.table, &["build", key]));
        let program = |setting: &Value| {
            let command = setting.get(0).unwrap_or(setting).as_str()?;
            Some(match command.split_whitespace().next()? {
                name if !name.contains('/') => name.to_owned(),
                relative => path::join(&self.base(), relative),
            })
        };
        let settings = of_targets.chain(of_build).flatten();
        settings.filter_map(program).collect()
    }

    pub(crate) fn platforms_with_runner(&self) -> impl Iterator<Item = &String> {
        let targets = entries(self.table.get("target"));
        targets.filter_map(|(platform, it)| it.get("runner").and(Some(platform)))
    }

    /// Whether it gives a runner to the platforms that match a `cfg(…)`.
    pub fn has_cfg_runner(&self) -> bool {
        self.platforms_with_runner()
            .any(|it| it.starts_with("cfg("))
    }
}
