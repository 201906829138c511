//! The crate graph of a Cargo workspace, and what each crate's results rest on.
//!
//! Manifests, `Cargo.lock` and Cargo's configuration are read by meaning through [`Files`], so the
//! same code serves the working tree and a past commit. Cargo is never started: it would need the
//! workspace's own toolchain, which may mean a download.

mod config;
mod document;
mod facts;
mod features;
mod files;
mod lexer;
mod link;
mod lock;
mod manifest;
mod members;
mod modules;
pub mod path;
mod scan;
mod sources;
mod test_folders;
#[cfg(test)]
mod tests;
mod workspace;

pub use document::Error;
pub use facts::ManifestPart;
pub use files::{Disk, Entry, Files, Kind};
pub use members::workspace_manifest;
pub use scan::{Named, scan};
pub use sources::{Sources, files_beneath, is_documentation};
pub use test_folders::is_in_test_folder;
pub use workspace::{Crate, Purpose, Workspace};
