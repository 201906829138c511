//! What everything in a target folder was built from.
//!
//! It is written before Cargo starts, once all that disagrees with it has been removed. So it
//! stays true however the run ends.

use crate::action::{Action, Package};
use crate::basis::{Bases, Basis};
use crate::changes::Changes;
use crate::fetch::Fetched;
use crate::units::{Staleness, Units};
use graph_cache::{Digest, Hasher};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// Starts the checksum, so that another version's record reads as a damaged one.
const VERSION: &str = "cargo record 5";

/// How far a file's time may lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The script around rustc. It names the checkout, whose path build scripts keep.
    wrapper: String,
    /// Every tool that any action has brought here.
    tools: BTreeMap<String, Digest>,
    /// The last action's variables, its files, and those that none of its packages claimed.
    variables: BTreeMap<String, Digest>,
    files: BTreeMap<String, Digest>,
    unclaimed: Digest,
    packages: BTreeMap<String, Basis>,
    /// When the sandbox was first left off, if it has not been on since.
    unconfined_since: Option<SystemTime>,
    /// By the workspace's folder.
    pub(crate) fetched: BTreeMap<String, Fetched>,
}

impl Record {
    pub(crate) fn new(wrapper: String) -> Self {
        Self {
            wrapper,
            ..Self::default()
        }
    }

    /// Nothing, if no part of the target folder can be trusted for this action.
    pub(crate) fn load(path: &Path, wrapper: &str, action: &Action<'_>) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        let record: Self = (checksum(body) == *sum).then(|| graph_cache::decode(body))?;
        let same = |(name, now)| record.tools.get::<String>(name).is_none_or(|it| it == now);
        let holds = record.wrapper == wrapper && action.tools.iter().all(same);
        holds.then_some(record)
    }

    pub(crate) fn save(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let body = graph_cache::encode(self);
        fs::write(&draft, [&checksum(&body)[..], &body].concat())?;
        fs::rename(draft, path)
    }

    /// Removes the units that this action might build differently, and records it in their place.
    pub(crate) fn advance(
        &mut self,
        [root, place]: [&Path; 2],
        action: &Action<'_>,
        packages: &[Package],
        units: &Units,
    ) -> io::Result<()> {
        let Bases {
            mut by_name,
            unclaimed,
            files,
        } = Bases::of(root, action, packages);
        for Package { name, folder, .. } in packages {
            let now = by_name.get_mut(name).expect("each package has a basis");
            let staleness = self.packages.get(name).map(|before| {
                now.lints = now.lints.or(before.lints);
                now.staleness(before, folder)
            });
            if let Some(staleness) = staleness.unwrap_or(Some(Staleness::Whole)) {
                units.forget(name, &staleness)?;
            }
        }
        self.packages.extend(by_name);
        let changes = Changes::between(
            [&self.files, &files],
            [root, place],
            unclaimed != self.unclaimed,
        );
        let mut variables = changes.variables(action);
        variables.extend(
            self.changed_variables(action, unclaimed)
                .into_iter()
                .map(String::from),
        );
        units.forget_readers_of(&variables)?;
        units.forget_watchers_of(&changes)?;
        units.forget_unfinished_scripts()?;
        self.follow_sandbox(action.confined, units)?;

        let variables = action.variables.iter();
        self.variables = variables.map(|(&name, &it)| (name.into(), it)).collect();
        self.tools.extend(action.tools.clone());
        (self.files, self.unclaimed) = (files, unclaimed);
        Ok(())
    }

    /// What was compiled with no sandbox may rest on files that nobody declared.
    fn follow_sandbox(&mut self, confined: bool, units: &Units) -> io::Result<()> {
        if !confined {
            let now = SystemTime::now() - CLOCK_TICK;
            self.unconfined_since.get_or_insert(now);
        } else if let Some(since) = self.unconfined_since.take() {
            for package in self.packages.keys() {
                units.forget(package, &Staleness::BuiltSince(since))?;
            }
        }
        Ok(())
    }

    /// A package from elsewhere learns of the workspace's files only through a variable, so a
    /// change to those files counts as a change to every variable.
    fn changed_variables<'a>(
        &'a self,
        action: &Action<'a>,
        unclaimed: Digest,
    ) -> BTreeSet<&'a str> {
        let names = self.variables.keys().map(String::as_str);
        let mut names: BTreeSet<_> = names.chain(action.variables.keys().copied()).collect();
        if unclaimed == self.unclaimed {
            names.retain(|&name| self.variables.get(name) != action.variables.get(name));
        }
        names
    }
}

fn checksum(body: &[u8]) -> [u8; 32] {
    Hasher::default().field(VERSION).field(body).finish().0
}
