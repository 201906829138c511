//! What everything in a target folder was built from.
//!
//! It is written before Cargo starts, once all that disagrees with it has been removed. What is
//! built after that rests on its view. So it stays true however the run ends.

use crate::action::Action;
use crate::fetch::Fetched;
use crate::layout::Layout;
use crate::trace::Trace;
use crate::units::{Unit, units_in};
use crate::view::{EVERYTHING, EVERYTHING_BUT_RUST, PRELUDE, REQUEST, UNCONFINED, View};
use graph_cache::{Digest, Hasher};
use graph_crates::path::join;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::{fs, io};

/// Starts the checksum, so that another version's record reads as a damaged one.
const VERSION: &str = "cargo record 10";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The script around rustc. It names the checkout, whose path build scripts keep.
    wrapper: String,
    /// Every tool that any action has brought here.
    tools: BTreeMap<String, Digest>,
    /// The last action's.
    view: View,
    /// By the name in their traces.
    units: BTreeMap<String, Built>,
    /// Each fact as it was, and the numbers of the units that rest on that.
    readers: BTreeMap<(String, Option<Digest>), Vec<u32>>,
    last_number: u32,
    /// By the workspace's folder.
    pub(crate) fetched: BTreeMap<String, Fetched>,
}

#[derive(Serialize, Deserialize)]
struct Built {
    number: u32,
    /// Its package's folder, if that is local. An action that cannot build it leaves it alone.
    folder: Option<String>,
    /// No later action may use it.
    is_spent: bool,
}

impl Record {
    pub(crate) fn new(wrapper: String) -> Self {
        Self {
            wrapper,
            ..Self::default()
        }
    }

    /// Nothing, if no part of the target folder can be trusted for this action.
    pub(crate) fn load(layout: &Layout, wrapper: &str, action: &Action<'_>) -> Option<Self> {
        let bytes = fs::read(layout.record()).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        let record: Self = (checksum(body) == *sum).then(|| graph_cache::decode(body))?;
        let same = |(name, now)| record.tools.get::<String>(name).is_none_or(|it| it == now);
        let holds = record.wrapper == wrapper && action.tools.iter().all(same);
        holds.then_some(record)
    }

    pub(crate) fn save(&self, layout: &Layout) -> io::Result<()> {
        let draft = layout.record().with_extension("new");
        let body = graph_cache::encode(self);
        fs::write(&draft, [&checksum(&body)[..], &body].concat())?;
        fs::rename(draft, layout.record())
    }

    /// Takes in what the last action built, and removes what this one would build differently.
    pub(crate) fn advance(
        &mut self,
        layout: &Layout,
        action: &Action<'_>,
        view: View,
    ) -> io::Result<()> {
        let target = layout.target();
        Trace::saved_in(layout).for_each(|trace| self.add(trace));
        let units = units_in(&target);
        for unit in &units {
            let is_known = self.built(unit).is_some();
            if (!is_known || unit.has_leavings()) && !unit.is_finished() {
                unit.forget(&target)?;
            } else if !is_known {
                self.add_unwatched(unit);
            }
        }
        let stale = self.stale_under(&view);
        for unit in &units {
            if self
                .built(unit)
                .is_some_and(|it| stale.contains(&it.number))
            {
                unit.forget(&target)?;
            }
        }
        if !stale.is_empty() {
            self.units.retain(|_, unit| !stale.contains(&unit.number));
            self.readers.retain(|_, readers| {
                readers.retain(|number| !stale.contains(number));
                !readers.is_empty()
            });
        }
        self.tools.extend(action.tools.clone());
        self.view = view;
        Ok(())
    }

    fn built(&self, unit: &Unit) -> Option<&Built> {
        self.units.get(&unit.hash).or(self.units.get(&unit.package))
    }

    /// A unit that Cargo built again by itself rests on what it used either time.
    fn add(&mut self, trace: Trace) {
        let view = &self.view;
        let is_local = view.builds(&trace.folder);
        let unseen = if is_local {
            EVERYTHING
        } else {
            EVERYTHING_BUT_RUST
        };
        let implied = [
            is_local.then(|| join(&trace.folder, "Cargo.toml")),
            (!trace.is_complete).then(|| unseen.to_owned()),
            (is_local && trace.ran_code).then(|| PRELUDE.to_owned()),
            // Another request may not run the script, and must not find what it left.
            trace.has_leavings.then(|| REQUEST.to_owned()),
            view.fact(UNCONFINED).map(|_| UNCONFINED.to_owned()),
        ];
        let unit = self.units.entry(trace.unit).or_insert_with(|| {
            self.last_number += 1;
            Built {
                number: self.last_number,
                folder: is_local.then_some(trace.folder),
                is_spent: false,
            }
        });
        let is_lost = |(name, &was_there): (&String, _)| view.has_lost(name, was_there);
        unit.is_spent |= trace.is_spent || trace.facts.iter().any(is_lost);
        for name in trace.facts.into_keys().chain(implied.into_iter().flatten()) {
            let fact = view.fact(&name);
            let readers = self.readers.entry((name, fact)).or_default();
            if !readers.contains(&unit.number) {
                readers.push(unit.number);
            }
        }
    }

    /// rustdoc's, and those of a program that puts another wrapper in the place of ours.
    fn add_unwatched(&mut self, unit: &Unit) {
        self.add(Trace {
            unit: unit.hash.clone(),
            folder: self.view.folder_of(&unit.package).unwrap_or("").to_owned(),
            ran_code: true,
            ..Trace::default()
        });
    }

    fn stale_under(&self, view: &View) -> HashSet<u32> {
        let changed = (self.readers.iter()).filter(|((name, was), _)| view.fact(name) != *was);
        let doubted: HashSet<_> = changed.flat_map(|(_, readers)| readers).collect();
        let units = self.units.values();
        units
            .filter(|unit| unit.is_spent || doubted.contains(&unit.number))
            .filter(|unit| unit.folder.as_ref().is_none_or(|it| view.builds(it)))
            .map(|unit| unit.number)
            .collect()
    }
}

fn checksum(body: &[u8]) -> [u8; 32] {
    Hasher::default().field(VERSION).field(body).finish().0
}
