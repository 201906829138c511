//! The absolute paths of a checkout.

use graph_cache::store::{Content, Output};
use graph_plan::layout::{OUT, beneath, join, normalize, split};

/// Both paths lead through no symlink.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub root: String,
    /// Where `graph-out` leads, if it is a symlink.
    pub linked_out: Option<String>,
}

impl Location {
    /// The path from the root, if a normal, absolute path lies in the checkout.
    pub fn inside(&self, path: &str) -> Option<String> {
        let under = |folder: &str| {
            (path == folder)
                .then_some("")
                .or_else(|| beneath(folder, path))
        };
        match self.linked_out.as_deref().and_then(under) {
            Some(rest) => Some(join(OUT, rest)),
            None => under(&self.root).map(str::to_owned),
        }
    }

    /// The absolute form of a path that starts at the root, with `graph-out` followed.
    pub fn absolute(&self, path: &str) -> String {
        let in_out = (path == OUT).then_some("").or_else(|| beneath(OUT, path));
        match self.linked_out.as_deref().zip(in_out) {
            Some((out, rest)) => join(out, rest),
            None if path.starts_with('/') => path.to_owned(),
            None if path.starts_with("..") => normalize(&join(&self.root, path)),
            None => join(&self.root, path),
        }
    }

    /// The path that an output names, if it is a symlink: from the root, if it lies in the checkout.
    pub fn link_end(&self, output: &Output) -> Option<String> {
        let Content::Symlink { target } = &output.content else {
            return None;
        };
        if !target.starts_with('/') {
            return Some(normalize(&join(split(&output.path).0, target)));
        }
        let end = normalize(target);
        Some(self.inside(&end).unwrap_or(end))
    }
}
