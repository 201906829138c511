//! Finds what is already held on this process's behalf, so that it does not wait for itself.

use super::deleted::JOB_VARIABLES;
use super::folder::LockFolder;
use super::slot::resource_of;
use crate::history::BoardHistory;
use graph_kdl::resources::{Lab, Resource};
use serde::{Deserialize, Serialize};
use std::env;

/// Lists the slots of the supervisors above, outermost first, each as `SLOT=OWNER`.
pub(crate) const HELD: &str = "GRAPH_HELD";

/// What a process's environment says about the locks that are held for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct InheritedLocks {
    /// `RUNNER_NAME GITHUB_RUN_ID GITHUB_RUN_ATTEMPT`, as the job's hook writes it.
    job: Option<String>,
    held: String,
}

impl LockFolder {
    /// The history as this process must see it: whoever holds a board for it has chosen to use that.
    pub fn history_for_caller(&self, lab: &Lab) -> BoardHistory {
        InheritedLocks::from_environment().history(self, lab)
    }
}

impl InheritedLocks {
    pub(crate) fn from_environment() -> Self {
        let job = JOB_VARIABLES.map(env::var);
        let job: Result<Vec<_>, _> = job.into_iter().collect();
        Self {
            job: job.ok().map(|parts| parts.join(" ")),
            held: env::var(HELD).unwrap_or_default(),
        }
    }

    /// The history, less that of the boards which are held for this process.
    pub(crate) fn history(&self, folder: &LockFolder, lab: &Lab) -> BoardHistory {
        let mut history = folder.history(lab);
        for resource in lab.resources.iter().filter(|it| self.include(folder, it)) {
            history.0.remove(&resource.name);
        }
        history
    }

    pub(crate) fn include(&self, folder: &LockFolder, resource: &Resource) -> bool {
        self.key(folder, resource).0 != resource.name
    }

    /// The key to compete for, and its number of slots. A hold that has ended counts for nothing.
    pub(crate) fn key(&self, folder: &LockFolder, resource: &Resource) -> (String, u32) {
        let name = &resource.name;
        let mut innermost_first = self.entries().rev();
        let outer = innermost_first.find(|&it| resource_of(it.0) == name && is_held(folder, it));
        match outer {
            Some((slot, _)) => (format!("{slot}+"), 1),
            None if self.hook_holds(folder, name) => (format!("{name}+"), resource.slots),
            None => (name.clone(), resource.slots),
        }
    }

    /// Whether anything at all is held for this process, wanted or not.
    pub(crate) fn any(&self, folder: &LockFolder) -> bool {
        let by_hook = || {
            let names = folder.shared.stems(".holder").unwrap_or_default();
            names.iter().any(|name| self.hook_holds(folder, name))
        };
        // An entry may be of a hold on another machine, which this folder cannot confirm.
        self.entries().next().is_some() || self.job.is_some() && by_hook()
    }

    /// The value of [`HELD`] for a child, given the entries for this process's own slots.
    pub(crate) fn for_child(&self, own: &[String]) -> String {
        format!("{} {}", self.held, own.join(" ")).trim().to_owned()
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.held.split(' ').filter_map(|it| it.split_once('='))
    }

    fn hook_holds(&self, folder: &LockFolder, name: &str) -> bool {
        let is_ours = |job: &String| folder.hook_line(name).is_some_and(|line| line.0 == *job);
        self.job.as_ref().is_some_and(is_ours)
    }
}

/// One entry of [`HELD`].
pub(crate) fn entry(slot: &str, owner: &str) -> String {
    format!("{slot}={owner}")
}

fn is_held(folder: &LockFolder, (slot, owner): (&str, &str)) -> bool {
    (folder.holder_record(slot)).is_some_and(|record| record.owner == owner)
}
