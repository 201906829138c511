//! How large a target file may be, before and after expansion. `docs/language.md` lists these.

pub(crate) const FILE_BYTES: usize = 64 << 20;
/// The names and values written in one file, each of which takes far more memory than its text.
pub(crate) const WORDS: usize = 5_000_000;
/// Of `{ }`, of `{{ }}`, of variables in variables and of templates in templates.
pub(crate) const NESTING: usize = 32;
/// Uses of templates and combinations of matrices, together, in one file.
pub(crate) const EXPANSIONS: usize = 250_000;
/// The memory that one variable's words may take.
pub(crate) const VARIABLE_BYTES: usize = 32 << 20;
/// The same for one target, which is copied whole several times on the way to its command.
pub(crate) const TARGET_BYTES: usize = 256 << 20;
/// The memory that all of one file's values may take, beyond its share for each byte written.
pub(crate) const EXPANDED_BYTES: usize = 512 << 20;
pub(crate) const EXPANDED_PER_BYTE: usize = 64;
/// Reading a file stops after this many different mistakes.
pub(crate) const ERRORS: usize = 100;
/// Or after this many, when a template or a matrix repeats them.
pub(crate) const REPEATED_ERRORS: usize = 2000;
/// An unknown variable is compared with this many, from the innermost on.
pub(crate) const SUGGESTIONS: usize = 2000;
