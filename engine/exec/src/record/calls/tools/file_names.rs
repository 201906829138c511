//! Finds C and C++ that can compute with the paths of its own sources.
//!
//! An optimiser may split such a path among instructions, or keep only its length or its hash.

use graph_action::layout::split;
use memchr::memmem;

const OWN_NAMES: [&str; 4] = [
    "__FILE__",
    "__BASE_FILE__",
    "__builtin_FILE",
    "source_location",
];

pub(crate) fn uses_file_names(code: &[u8]) -> bool {
    (OWN_NAMES.iter()).any(|name| memmem::find(code, name.as_bytes()).is_some())
}

/// The standard libraries' assertions pass the whole path to a function, so a search finds it.
pub(crate) fn only_reports_file_names(header: &str) -> bool {
    split(header).1 == "assert.h" || header.contains("/c++/")
}
