//! Target files, read into typed declarations. This crate does no I/O.

pub mod console;
mod diagnostic;
mod label;
pub mod resources;
mod settings;
mod target;
mod text;

pub use diagnostic::{Diagnostic, Span, Spanned};
pub use label::{Label, Pattern};
pub use settings::{AffectedRules, CrateSettings, RemoteSettings, Rule, Settings};
pub use target::{
    Body, Cargo, Checksum, CrateUse, Fetch, Files, Input, Kind, Recipe, Step, Target,
};
pub use text::{Hole, Part, Text};
