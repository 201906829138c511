//! What a scan of a Rust source finds.

/// A path in a source. It may not exist: it may stand in a comment, or under a false `cfg`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// It is only a string that looks like a path into `tests/`, `benches/` or `examples/`, or like
    /// that of a manifest or a lock file.
    pub is_guess: bool,
}

impl NamedPath {
    /// Of the `prefix` before a known name, only what starts with `../` is kept.
    pub(crate) fn guess(prefix: &str, rest: &str) -> Self {
        let upwards = prefix.find("../").map_or("", |at| &prefix[at..]);
        Self {
            path: [upwards, rest].concat(),
            from_crate: true,
            is_source: false,
            in_module: false,
            is_guess: true,
        }
    }
}
