//! Finds what is already held on this process's behalf, so that it does not wait for itself.

use super::LockFolder;
use super::seat::resource_of;
use crate::History;
use graph_kdl::resources::{Lab, Resource};
use std::env;

/// Lists the seats of the guardians above, outermost first, each as `SEAT=TRAIL`.
pub(crate) const HELD: &str = "GRAPH_HELD";

/// Those who may have lent this process a resource.
pub(crate) struct Lenders {
    /// `RUNNER_NAME GITHUB_RUN_ID GITHUB_RUN_ATTEMPT`, as the job's hook writes it.
    job: Option<String>,
    held: String,
}

impl LockFolder {
    /// The history as this process must see it: whoever lent it a board has chosen to use that.
    pub fn history_for_caller(&self, lab: &Lab) -> History {
        let (mut history, lenders) = (self.history(lab), Lenders::from_environment());
        for resource in &lab.resources {
            if lenders.key(self, resource).0 != resource.name {
                history.0.remove(&resource.name);
            }
        }
        history
    }
}

impl Lenders {
    pub(crate) fn from_environment() -> Self {
        let job = ["RUNNER_NAME", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"].map(env::var);
        let job: Result<Vec<_>, _> = job.into_iter().collect();
        Self {
            job: job.ok().map(|parts| parts.join(" ")),
            held: env::var(HELD).unwrap_or_default(),
        }
    }

    /// The key to compete for, and its number of slots. A hold that has ended lends nothing.
    pub(crate) fn key(&self, folder: &LockFolder, resource: &Resource) -> (String, u32) {
        let name = &resource.name;
        let mut innermost_first = self.held.rsplit(' ').filter_map(|it| it.split_once('='));
        let outer = innermost_first.find(|(seat, trail)| {
            resource_of(seat) == name && folder.tenancy(seat).is_some_and(|it| it.trail == *trail)
        });
        let is_ours = |job: &String| folder.hook_line(name).is_some_and(|line| line.0 == *job);
        match outer {
            Some((seat, _)) => (format!("{seat}+"), 1),
            None if self.job.as_ref().is_some_and(is_ours) => (format!("{name}+"), resource.slots),
            None => (name.clone(), resource.slots),
        }
    }

    /// Whether anything at all is held for this process, wanted or not.
    pub(crate) fn hold_anything(&self, folder: &LockFolder) -> bool {
        let is_held = |(seat, trail)| folder.tenancy(seat).is_some_and(|it| it.trail == trail);
        let by_hook = |job: &String| {
            let names = folder.shared.stems(".holder").unwrap_or_default();
            (names.iter()).any(|name| folder.hook_line(name).is_some_and(|line| line.0 == *job))
        };
        let mut seats = self.held.split(' ').filter_map(|it| it.split_once('='));
        seats.any(is_held) || self.job.as_ref().is_some_and(by_hook)
    }

    /// The value of [`HELD`] for what runs on these seats.
    pub(crate) fn lend<'a>(&self, seats: impl Iterator<Item = &'a str>, trail: &str) -> String {
        let own = seats.map(|seat| format!(" {seat}={trail}"));
        (self.held.clone() + &own.collect::<String>())
            .trim()
            .to_owned()
    }
}
