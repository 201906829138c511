//! Results that hold their checkout's path, which would lead another checkout back to this one.
//!
//! Such a result is kept under a second key, which holds the path too.

use super::{Action, Reads};
use crate::round::Round;
use crate::target::Opened;
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::layout::STATE;
use graph_plan::output_names;
use memchr::memmem::Finder;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The folder of private copies, which are gone before anything could follow their paths.
pub(super) const COPIES: &str = "work";

pub(super) fn tied(key: Digest, root: &Path) -> Digest {
    Digest::of_value(&(key, root.as_os_str().as_bytes()))
}

/// What a test leaves is for people to read, and with `{{root}}` the key holds the path already.
fn may_be_tied(opened: &Opened<'_>) -> bool {
    opened.head.kind == Kind::Build && !opened.kit.wants.root
}

impl Action {
    /// The keys under which its result may be, the likelier first.
    pub(super) fn keys<'r>(
        &self,
        round: &Round<'r>,
        opened: &Opened<'_>,
        reads: Option<&Reads>,
    ) -> impl Iterator<Item = Digest> + use<'r> {
        let (key, root) = (self.key(round, opened, reads), round.root);
        let second = may_be_tied(opened).then_some(key);
        iter::once(key).chain(second.into_iter().map(move |key| tied(key, root)))
    }

    /// Tells whether a part of an output, which it is given with its name, ties the result.
    pub(super) fn ties<'s>(
        &'s self,
        root: &'s Path,
        opened: &'s Opened<'_>,
    ) -> impl Fn(&str, &[u8]) -> bool + Sync + 's {
        let finder = Finder::new(root.as_os_str().as_bytes());
        let is_in_a_copy = |rest: &[u8]| rest.starts_with(format!("/{STATE}/{COPIES}/").as_bytes());
        let is_depfile = |output: &str| {
            let depfile = opened.target.recipe.depfile.iter();
            let mut names = depfile.flat_map(|name| output_names(name, self.file.as_deref()));
            names.any(|names| names.iter().any(|name| name == output))
        };
        move |output, bytes| {
            let mut ends = finder.find_iter(bytes).map(|at| at + finder.needle().len());
            may_be_tied(opened)
                && ends.any(|end| !is_in_a_copy(&bytes[end..]))
                && !is_depfile(output)
        }
    }
}
