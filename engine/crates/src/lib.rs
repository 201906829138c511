//! The crate graph of a Cargo workspace.
