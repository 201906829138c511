//! Version managers (pyenv, rbenv, asdf, mise), whose shims choose a program as they start.

use crate::ToolError;
use crate::finder::{Finder, file_name, folder_of, is_executable};
use graph_crates::TOOLCHAIN_FILES;
use std::path::PathBuf;

/// The managers of one language, and the file in which a project tells each which version to use.
const OF_ONE_LANGUAGE: [(&str, &str); 4] = [
    ("pyenv", ".python-version"),
    ("rbenv", ".ruby-version"),
    ("nodenv", ".node-version"),
    ("goenv", ".go-version"),
];
/// These and their plug-ins read more files and variables than can be watched.
const OF_MANY_LANGUAGES: [&str; 2] = ["asdf", "mise"];

/// Whether a file, by its path from a project's folder, may choose the version of some tool.
pub fn is_version_file(path: &str) -> bool {
    let in_settings = path.strip_prefix(".config/").unwrap_or(path);
    let first = in_settings.trim_start_matches('.').split(['.', '/']).next();
    TOOLCHAIN_FILES.contains(&path)
        || [".tool-versions", ".nvmrc"].contains(&path)
        || path.starts_with('.') && path.ends_with("-version") && !path.contains('/')
        || first == Some("mise") && (path.ends_with(".toml") || path.ends_with(".lock"))
}

impl Finder<'_> {
    /// The program that a shim would start at the root. Any other path is returned as it is.
    pub(crate) fn behind_shim(&mut self, name: &str, path: PathBuf) -> Result<PathBuf, ToolError> {
        let shims = folder_of(&path);
        let home = folder_of(shims);
        let manager = file_name(home).trim_start_matches('.');
        let known = OF_ONE_LANGUAGE.iter().find(|it| it.0 == manager);
        if file_name(shims) != "shims" || known.is_none() && !OF_MANY_LANGUAGES.contains(&manager) {
            return Ok(path);
        }
        let mut program = home.join("bin").join(manager);
        if !is_executable(&program) {
            program = self.locate(manager)?;
        }
        let chosen = PathBuf::from(self.ask(&program, &["which", name])?);
        let Some((_, version_file)) = known else {
            self.tool.is_unwatchable = true;
            return Ok(chosen);
        };
        self.watch_upwards(version_file)?;
        self.watch(home.join("version"));
        self.variable(&format!("{}_VERSION", manager.to_uppercase()));
        // It takes the first chosen version that has the program. The system's is on `PATH`.
        let versions = home.join("versions");
        for version in versions.read_dir().into_iter().flatten().flatten() {
            self.watch(version.path().join("bin"));
        }
        if !chosen.starts_with(&versions) {
            let search = self.variable("PATH").unwrap_or_default();
            search
                .split(':')
                .for_each(|folder| self.watch(self.root.join(folder)));
        }
        self.watch(versions);
        Ok(chosen)
    }
}

#[test]
fn mise_has_many_files() {
    for path in [
        "mise.local.toml",
        ".config/mise.toml",
        ".mise/config.toml",
        ".java-version",
    ] {
        assert!(is_version_file(path), "{path}");
    }
    for path in ["promise.toml", "docs/mise.toml", "mise/tasks/build"] {
        assert!(!is_version_file(path), "{path}");
    }
}
