//! Target files, read into typed declarations. This crate does no I/O.
//!
//! [`parse`] turns bytes into a [`Document`]. [`RootFile::new`] reads that of `graph.kdl`, and
//! [`RootFile::package`] expands any file's templates, matrices and variables into [`Target`]s.

mod braces;
pub mod console;
mod context;
mod diagnostic;
mod expand;
mod git;
mod kind;
mod label;
mod limits;
mod loader;
mod lower;
mod name;
mod overrides;
mod path;
mod reader;
mod repeat;
mod report;
pub mod resources;
mod root;
mod scope;
mod shell;
mod syntax;
mod target;
mod text;
mod tree;
mod value;
mod variable_names;
mod workspace_settings;

pub use diagnostic::{Diagnostic, Span, Spanned};
pub use kind::Kind;
pub use label::{Label, Pattern};
pub use loader::{GitValue, Loader};
pub use overrides::{LOCAL_FILE, Overrides};
pub use root::{Package, RootFile, parse_lab};
pub use syntax::{format, parse};
pub use target::{
    Body, Cargo, Checksum, CrateUse, Each, Fetch, Files, InputArgument, Recipe, Step, Target,
};
pub use text::{Placeholder, Text, TextPart};
pub use tree::Document;
pub use workspace_settings::{AffectedRules, CrateSettings, RemoteSettings, Rule, Settings};
