//! What a file's name says about it.

use graph_plan::layout::{TARGETS, beneath, split};

pub(super) fn is_target_file(path: &str) -> bool {
    beneath(TARGETS, path).is_some() && path.ends_with(".kdl") && !split(path).1.starts_with('.')
}

pub(super) fn is_planned_from(name: &str) -> bool {
    [".kdl", ".toml", "Cargo.lock"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// Vim and Emacs write these while the user types. In a crate's folder they are inputs, but no save.
pub(super) fn is_editors_own(name: &str) -> bool {
    let is_swap = name.starts_with('.')
        && name
            .rsplit_once(".sw")
            .is_some_and(|(_, end)| end.len() == 1);
    is_swap
        || name.ends_with('~')
        || name.starts_with(".#")
        || name.starts_with('#') && name.ends_with('#')
}
