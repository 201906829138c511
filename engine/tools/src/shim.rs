//! Version managers (pyenv, rbenv, asdf, mise), whose shims choose a program as they start.

use crate::ToolError;
use crate::finder::{Finder, file_name, folder_of, is_executable};
use graph_crates::TOOLCHAIN_FILES;
use std::path::{Path, PathBuf};

const TOOL_VERSIONS: &str = ".tool-versions";

/// Each manager, and the files in which a project tells it which version to use.
const MANAGERS: [(&str, &[&str]); 6] = [
    ("pyenv", &[".python-version"]),
    ("rbenv", &[".ruby-version"]),
    ("nodenv", &[".node-version"]),
    ("goenv", &[".go-version"]),
    ("asdf", &[TOOL_VERSIONS]),
    ("mise", &[TOOL_VERSIONS, "mise.toml", ".mise.toml"]),
];

/// Whether a file of this name chooses the version of some tool.
pub fn is_version_file(name: &str) -> bool {
    TOOLCHAIN_FILES.contains(&name) || MANAGERS.iter().any(|(_, files)| files.contains(&name))
}

impl Finder<'_> {
    /// The program that a shim would start at the root. Any other path is returned as it is.
    pub(crate) fn behind_shim(&mut self, name: &str, path: PathBuf) -> Result<PathBuf, ToolError> {
        let shims = folder_of(&path);
        let home = folder_of(shims);
        let named = file_name(home).trim_start_matches('.');
        let known = MANAGERS.iter().find(|(manager, _)| *manager == named);
        let (Some((manager, version_files)), "shims") = (known, file_name(shims)) else {
            return Ok(path);
        };
        for file in *version_files {
            self.watch_upwards(file);
        }
        for choice in ["version", "versions", "installs"] {
            self.watch(home.join(choice));
        }
        self.variable(&format!("{}_VERSION", manager.to_uppercase()));
        let mut program = home.join("bin").join(manager);
        if !is_executable(&program) {
            program = self.locate(manager)?;
        }
        let chosen = PathBuf::from(self.ask(&program, &["which", name])?);
        if version_files.contains(&TOOL_VERSIONS) {
            self.watch_users_choice(manager, chosen.strip_prefix(home.join("installs")).ok());
        }
        Ok(chosen)
    }

    /// A manager of many languages keeps its defaults in the home folder, and has a variable for
    /// each language. That is the first name in `installed`.
    fn watch_users_choice(&mut self, manager: &str, installed: Option<&Path>) {
        let defaults = self.home().join(TOOL_VERSIONS);
        self.watch(defaults);
        let settings = self.home_of("XDG_CONFIG_HOME", ".config").join(manager);
        self.watch(settings.join("config.toml"));
        if let Some(language) = installed.and_then(|path| path.iter().next()) {
            let name = format!("{manager}_{}_VERSION", language.display());
            self.variable(&name.to_uppercase().replace('-', "_"));
        }
    }
}
