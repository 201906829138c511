//! Cargo: its toolchain, its home, its configuration and the variables that steer it.

use crate::ToolError;
use crate::finder::{Finder, folder_of};
use std::fs;
use std::path::{Path, PathBuf};

/// What build scripts commonly start.
const BUILD_TOOLS: [&str; 4] = ["c++", "ar", "ranlib", "pkg-config"];

/// The caller's variables that change what Cargo makes.
const VARIABLES: [&str; 10] = [
    "RUSTFLAGS",
    "RUSTDOCFLAGS",
    "RUSTC_BOOTSTRAP",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_ENCODED_RUSTDOCFLAGS",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_BUILD_RUSTDOCFLAGS",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_INCREMENTAL",
    "CARGO_INCREMENTAL",
];

impl Finder<'_> {
    pub(crate) fn cargo(&mut self, program: &Path) -> Result<(), ToolError> {
        self.private_libraries(program);
        self.bring("rustc")?;
        for name in BUILD_TOOLS {
            self.bring_if_present(name)?;
        }
        for name in VARIABLES {
            if let Some(value) = self.variable(name) {
                self.set(name, &value);
            }
        }
        // Not the whole home, which holds the credentials. Cargo.lock pins what these hold.
        let home = self.home_of("CARGO_HOME", ".cargo");
        let downloads = ["registry", "git"].map(|part| home.join(part));
        self.tool.readable.extend(downloads);
        self.set("CARGO_HOME", &home);

        let above = self.root.ancestors().map(|folder| folder.join(".cargo"));
        let mut read = Vec::new();
        for folder in above.filter(|folder| *folder != home).chain([home.clone()]) {
            if !folder.is_dir() {
                self.watch(folder);
                continue;
            }
            for file in ["config.toml", "config"].map(|name| folder.join(name)) {
                self.configuration(&file, &mut read)?;
            }
        }
        Ok(())
    }

    /// Adds a configuration file and those that it includes to the ones that were `read`.
    fn configuration(&mut self, file: &Path, read: &mut Vec<PathBuf>) -> Result<(), ToolError> {
        self.watch(file);
        let (Ok(text), Ok(real)) = (fs::read_to_string(file), fs::canonicalize(file)) else {
            return Ok(());
        };
        if read.contains(&real) {
            return Ok(());
        }
        self.add_file(&real);
        read.push(real);
        // Cargo itself reports a file that does not parse, with the place.
        let config: toml::Table = text.parse().unwrap_or_default();
        let includes = config.get("include").and_then(toml::Value::as_array);
        for include in includes.into_iter().flatten() {
            if let Some(path) = include.get("path").unwrap_or(include).as_str() {
                self.configuration(&folder_of(file).join(path), read)?;
            }
        }
        self.configured(&config, folder_of(folder_of(file)))
    }

    /// Brings the programs and sources that a configuration file in `base` names.
    fn configured(&mut self, config: &toml::Table, base: &Path) -> Result<(), ToolError> {
        let tables = |name| {
            let table = config.get(name).and_then(toml::Value::as_table);
            table.into_iter().flat_map(toml::Table::values)
        };
        let of_targets = tables("target").flat_map(|it| [it.get("linker"), it.get("runner")]);
        let of_build = ["rustc", "rustdoc", "rustc-workspace-wrapper"]
            .map(|key| config.get("build")?.get(key));
        for setting in of_targets.chain(of_build).flatten() {
            let first = setting.get(0).unwrap_or(setting).as_str();
            match first.and_then(|command| command.split_whitespace().next()) {
                Some(name) if !name.contains('/') => self.bring_if_present(name)?,
                Some(path) => self.bring_if_present(&base.join(path).to_string_lossy())?,
                None => {}
            }
        }
        let of_sources =
            tables("source").flat_map(|it| [it.get("directory"), it.get("local-registry")]);
        for folder in of_sources.flatten().filter_map(toml::Value::as_str) {
            let folder = base.join(folder);

            self.open_folder(&folder);
        }
        Ok(())
    }
}
