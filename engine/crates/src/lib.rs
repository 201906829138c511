//! The crate graph of a Cargo workspace, and what each crate's results rest on.
//!
//! Manifests, `Cargo.lock` and Cargo's configuration are read by meaning through [`FileTree`], so the
//! same code serves the working tree and a past commit. Cargo is never started: it would need the
//! workspace's own toolchain, which may mean a download.

mod cargo_files;
mod checks;
mod config;
mod config_file;
mod discovery;
mod document;
mod facts;
mod features;
mod files;
mod item_lines;
mod lexer;
mod link;
mod lints;
mod lock;
mod manifest;
mod members;
mod modules;
mod named_path;
pub mod path;
mod scan;
mod sources;
mod subcommand;
mod test_folders;
mod test_programs;
#[cfg(test)]
mod tests;
mod workspace;

pub use checks::{DOUBTS, MISTAKE};
pub use config_file::{CONFIG_FILES, ConfigFile, TOOLCHAIN_FILES};
pub use discovery::FoundTarget;
pub use document::ManifestError;
pub use facts::ManifestPart;
pub use features::{FeatureRequest, OptionalDependencies};
pub use files::{DirEntry, DiskTree, FileTree, PathKind};
pub use item_lines::{ItemLines, item_lines};
pub use members::workspace_manifest;
pub use named_path::NamedPath;
pub use scan::scan;
pub use sources::{CrateSources, files_beneath, is_documentation};
pub use subcommand::Subcommand;
pub use test_folders::is_in_test_folder;
pub use workspace::{CargoWorkspace, Crate, CratePurpose};
