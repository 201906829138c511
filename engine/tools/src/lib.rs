//! Finds programs, and what each cannot work without.
//!
//! This crate only looks. Its caller hashes, stamps and remembers the answers.

mod c_compiler;
mod cargo;
mod companions;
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

pub use c_compiler::is_c_compiler;
pub use script::interpreter_of;
pub use system::system;

use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// A program with everything that it brings. Every path is absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tool {
    /// Names for the action's `PATH`. The first is the program that was asked for.
    pub links: Vec<(String, PathBuf)>,
    /// Files and folders that the action may read and execute. Some may not exist yet.
    pub runnable: Vec<PathBuf>,
    /// Files whose content enters the key, under names that are the same on other machines.
    pub keyed: Vec<(String, PathBuf)>,
    /// Other things that enter the key.
    pub facts: Vec<(String, String)>,
    /// Paths, present or absent, whose change may alter this answer.
    pub watched: Vec<PathBuf>,
    /// The caller's variables that this answer rests on.
    pub variables: Vec<String>,
    /// Set for the action. Not in the key by itself.
    pub env: Vec<(String, String)>,
}

/// Why a tool cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("`{0}` is not on PATH: install it, or name it by its absolute path")]
    NotFound(String),
    #[error("{} is not an executable file", .0.display())]
    NotExecutable(PathBuf),
    #[error("the path {0:?} is not UTF-8: rename it")]
    NotText(PathBuf),
    #[error("`{name}` needs another program: {cause}")]
    Needs { name: String, cause: Box<ToolError> },
    #[error("`{command}` failed: {message}")]
    Probe { command: String, message: String },
}

/// Finds a name on the caller's `PATH`, or an absolute path, as a shell started in `root` would.
pub fn find(name: &str, root: &Path) -> Result<Tool, ToolError> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    finder::Finder::new(root, variables.collect()).find(name)
}
