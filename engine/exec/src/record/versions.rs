//! Notices when a Cargo in the action chooses a version that no lock file pins.
//!
//! It chooses among what has been downloaded so far. No key holds that, since a result is found
//! before anything is downloaded.

use super::{Area, Recorder, ThreadContext};
use crate::Uncacheable;
use graph_action::layout::split;
use graph_cargo::Locked;
use graph_trace::Operation;
use std::fs;
use std::rc::Rc;

/// What one Cargo has done to resolve its dependencies.
#[derive(Clone, Default)]
pub(crate) struct Resolution {
    /// The packages of the lock files that it has read.
    locked: Rc<Vec<Locked>>,
    /// It has asked about an archive that is not among those, if only to suggest an update.
    has_a_candidate: bool,
    /// Without this or a candidate, a download's manifest is only the one that it was given.
    has_opened_a_repository: bool,
}

impl Resolution {
    fn pins(&self, name: &str) -> bool {
        self.locked.iter().any(|it| it.is_kept_as(name))
    }
}

impl Recorder<'_> {
    /// A Cargo has named this real path.
    pub(super) fn note_resolving(
        &mut self,
        context: &mut ThreadContext,
        operation: Operation,
        path: &str,
        area: Area,
    ) {
        let (resolution, name) = (&mut context.resolution, split(path).1);
        let mut has_chosen = false;
        if name == "Cargo.lock" && operation == Operation::Read {
            let text = fs::read_to_string(path).unwrap_or_default();
            Rc::make_mut(&mut resolution.locked).extend(Locked::all_in(&text));
        } else if name == "Cargo.lock" && operation.writes() {
            has_chosen = resolution.has_a_candidate;
        } else if area == Area::Unkeyed {
            resolution.has_opened_a_repository |= path.contains("/db/");
            let archive = name.strip_suffix(".crate");
            resolution.has_a_candidate |= archive.is_some_and(|it| !resolution.pins(it));
        } else if resolution.has_a_candidate || resolution.has_opened_a_repository {
            let download = self.areas.view.in_downloads(path);
            let package = download.and_then(|it| it.split('/').nth(1));
            has_chosen = name == "Cargo.toml" && package.is_some_and(|it| !resolution.pins(it));
        }
        if has_chosen {
            (self.calls).spoil(context.call, "a Cargo in it chose versions");
            self.uncacheable = Some(Uncacheable::ChoseVersions);
        }
    }
}
