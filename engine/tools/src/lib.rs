//! Finds programs, and the files that each cannot work without.
//!
//! This crate only looks. What an action then really uses of them is traced, and enters its key.

mod c_compiler;
mod cargo;
mod dependencies;
mod finder;
mod listing;
mod prefix;
mod python;
mod rust;
mod script;
mod shim;
mod system;
#[cfg(test)]
mod tests;

pub use c_compiler::{is_c_compiler, without_target_and_version};
pub use dependencies::PAIRS;
pub use finder::{is_passed_over, search};
pub use script::interpreter_of;
pub use shim::is_version_file;
pub use system::{Packages, installed_packages};

use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// A program with everything that it brings. Every path is absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tool {
    /// Names for the action's `PATH`. The first is the program that was asked for.
    pub links: Vec<(String, PathBuf)>,
    /// Files and folders that the action may read and execute, by their real paths. Some may not
    /// exist yet.
    pub readable: Vec<PathBuf>,
    /// The programs, libraries and settings that stand for it where an action is not traced.
    pub files: Vec<PathBuf>,
    /// Paths, present or absent, whose change may alter this answer.
    pub watched: Vec<PathBuf>,
    /// The caller's variables that this answer rests on.
    pub variables: Vec<String>,
    /// It rests on more than these, so each build has to ask again.
    pub is_unwatchable: bool,
    /// Set for the action.
    pub env: Vec<(String, String)>,
}

/// Why a tool cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("`{0}` is not on PATH: install it, or name it by its absolute path")]
    NotFound(String),
    #[error("{} is not an executable file", .0.display())]
    NotExecutable(PathBuf),
    #[error("{} leads to an output, which cannot be or choose a tool: name a program through its target, as in `{{{{//package:name/file}}}}`", .0.display())]
    IsOutput(PathBuf),
    #[error("the path {0:?} is not UTF-8: rename it")]
    NotText(PathBuf),
    #[error("`{name}` needs another program: {cause}")]
    Needs { name: String, cause: Box<ToolError> },
    #[error("`{command}` failed: {message}")]
    Probe { command: String, message: String },
}

/// Finds a name on the caller's `PATH`, or an absolute path, as a shell would that is started in
/// `root` with these further variables. It takes nothing from the real folder `outputs`, which a build
/// changes.
pub fn find(
    name: &str,
    root: &Path,
    outputs: &str,
    further: &[(String, String)],
) -> Result<Tool, ToolError> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    finder::Finder::new(
        root,
        outputs,
        variables.chain(further.iter().cloned()).collect(),
    )
    .find(name)
}
