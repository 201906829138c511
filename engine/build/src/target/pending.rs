//! An action that has no result yet.

use super::{Keyed, PendingResults};
use crate::Event;
use crate::context::Context;
use std::sync::Arc;
use std::time::Duration;

/// An action in the queue.
pub(crate) struct Pending<'a> {
    pub results: Arc<PendingResults<'a>>,
    pub action: Keyed,
}

impl Pending<'_> {
    /// Tells the renderers that these actions, all of one target, have to run.
    pub(crate) fn announce(context: &Context<'_>, all: &[Self]) {
        let Some(target) = all.first().map(|it| &it.results.target) else {
            return;
        };
        let past = Duration::from_micros(all.iter().filter_map(Self::cost).sum());
        (context.sink)(&Event::Queued {
            node: target.id,
            label: target.head.label,
            actions: all.len(),
            past,
        });
    }

    /// What it took last time.
    pub(crate) fn cost(&self) -> Option<u64> {
        Some(
            self.results
                .target
                .earlier(&self.action)?
                .duration
                .as_micros() as u64,
        )
    }
}
