//! Results that hold their checkout's path, which would lead another checkout back to this one.
//!
//! Such a result is kept under a second key, which holds the path too.

use super::private_copy::COPIES;
use super::{Action, Reads};
use crate::address::Address;
use crate::round::Round;
use crate::target::Opened;
use graph_cache::Digest;
use graph_kdl::{Hole, Kind};
use graph_plan::{has_hole, named_outputs, output_names};
use memchr::memmem::Finder;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(super) fn tied(key: Digest, address: &Address<'_>) -> Digest {
    Digest::of_value(&(
        key,
        Vec::from_iter(address.folders().map(|(real, _)| real.as_os_str())),
    ))
}

/// A build may read what a test writes. What `graph` leaves of any other test is for people.
fn may_be_tied(opened: &Opened<'_>) -> bool {
    let recipe = &opened.target.recipe;
    match opened.head.kind {
        Kind::Test => named_outputs(recipe).next().is_some() || has_hole(recipe, &Hole::Out),
        kind => kind == Kind::Build,
    }
}

impl Action {
    /// The keys under which its result may be, the likelier first.
    pub(super) fn keys<'r, 'a>(
        &self,
        round: &'r Round<'a>,
        opened: &Opened<'_>,
        reads: Option<&Reads>,
    ) -> impl Iterator<Item = Digest> + use<'r, 'a> {
        let key = self.key(round, opened, reads);
        let second = may_be_tied(opened).then_some(key);
        iter::once(key).chain(second.into_iter().map(|key| tied(key, &round.address)))
    }

    /// Tells whether a part of an output, which it is given with its name, ties the result.
    pub(super) fn ties<'s>(
        &'s self,
        address: &'s Address<'_>,
        opened: &'s Opened<'_>,
    ) -> impl Fn(&str, &[u8]) -> bool + Sync + 's {
        let folders: Vec<_> = address.folders().map(Sought::new).collect();
        let is_depfile = |output: &str| {
            let depfile = opened.target.recipe.depfile.iter();
            let mut names = depfile.flat_map(|name| output_names(name, self.file.as_deref()));
            names.any(|names| names.iter().any(|name| name == output))
        };
        let may_be_tied = may_be_tied(opened);
        move |output, bytes| {
            may_be_tied && folders.iter().any(|folder| folder.is_in(bytes)) && !is_depfile(output)
        }
    }
}

/// The real path of one of the checkout's folders.
struct Sought<'p> {
    path: Finder<'p>,
    /// The way from there into the private copies.
    to_copies: &'static str,
}

impl<'p> Sought<'p> {
    fn new((real, name): (&'p Path, &str)) -> Self {
        let from_root = COPIES
            .strip_prefix(name)
            .expect("the copies lie in every such folder");
        Self {
            path: Finder::new(real.as_os_str().as_bytes()),
            to_copies: from_root.trim_start_matches('/'),
        }
    }

    /// A private copy is gone before anything could follow its path, which so ties nothing.
    fn is_in(&self, bytes: &[u8]) -> bool {
        self.path.find_iter(bytes).any(|at| {
            let beneath = bytes[at + self.path.needle().len()..].strip_prefix(b"/");
            !beneath.is_some_and(|rest| rest.starts_with(self.to_copies.as_bytes()))
        })
    }
}
