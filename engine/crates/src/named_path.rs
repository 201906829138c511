//! What a scan of a Rust source finds.

/// A path in a source. It may not exist: it may stand in a comment, or under a false `cfg`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedPath {
    /// Relative to the source's folder, unless `from_crate`. Where only the start of the path is
    /// literal, this is the folder that the start names.
    pub path: String,
    /// It starts from `CARGO_MANIFEST_DIR`.
    pub from_crate: bool,
    /// The file is Rust, and may name more.
    pub is_source: bool,
    /// It is inside `mod name { … }`, where some sources add their own name to the path.
    pub in_module: bool,
    /// It is only a string that looks like a path into `tests/`, `benches/` or `examples/`.
    pub is_guess: bool,
}
