//! From a request to the boards that can serve it, best first, in three pure stages.

mod candidates;
mod filter;
mod rank;
#[cfg(test)]
mod tests;
mod version;

pub use rank::{Score, rank};

use crate::locks::matching::match_wants;
use crate::{Error, History, User};
use graph_kdl::resources::{Filter, Lab, Need, Resource};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a stage kept, and what it removed with the reason.
#[derive(Clone, Debug, Default)]
pub struct Sifted<'a> {
    pub kept: Vec<&'a Resource>,
    pub removed: Vec<(&'a Resource, String)>,
}

/// Every stage for one need.
#[derive(Clone, Debug)]
pub struct Choice<'a> {
    pub candidates: Sifted<'a>,
    pub filtered: Sifted<'a>,
    pub ranked: Vec<(&'a Resource, Score)>,
}

/// Runs of a target that each take a different one of the same boards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    /// The `one-per` value that its boards share.
    pub value: Option<String>,
    pub runs: u32,
    /// For each need, the boards that suit it.
    pub boards: Vec<Vec<String>>,
}

/// All that a choice depends on.
#[derive(Clone, Copy)]
pub struct Chooser<'a> {
    pub lab: &'a Lab,
    pub user: &'a User,
    pub history: &'a History,
    pub now: f64,
}

impl<'a> Chooser<'a> {
    /// Runs the three stages.
    pub fn choose(&self, need: &Need, chance: &mut fastrand::Rng) -> Choice<'a> {
        let members = candidates::members(self.lab, &need.name.value);
        let candidates = self.usable(members);
        let filtered = filter::filter(candidates.kept.clone(), &filters(need));
        Choice {
            ranked: self.rank(need, &filtered.kept, chance),
            candidates,
            filtered,
        }
    }

    /// The runs that a target with these needs makes, or why it can make none.
    pub fn series(&self, needs: &[Need]) -> Result<Vec<Series>, Error> {
        let choices: Vec<_> = (needs.iter())
            .map(|need| self.choose(need, &mut fastrand::Rng::with_seed(0)))
            .collect();
        for (need, choice) in needs.iter().zip(&choices) {
            self.check(need, choice)?;
        }
        let boards: Vec<_> = choices.iter().map(|it| names(&it.filtered.kept)).collect();
        let mut fanned = (0..needs.len()).filter(|&index| needs[index].fans_out());
        let all = match (fanned.next(), fanned.next()) {
            (None, _) => vec![Series {
                value: None,
                runs: 1,
                boards,
            }],
            (Some(index), None) => groups(&needs[index], &choices[index].filtered.kept)
                .into_iter()
                .map(|(value, group)| {
                    let mut boards = boards.clone();
                    boards[index] = names(&group);
                    Series {
                        value: value.map(str::to_owned),
                        runs: needs[index].count.unwrap_or(1),
                        boards,
                    }
                })
                .collect(),
            (Some(_), Some(_)) => {
                let problem = "only one `needs` of a target can have `count` or `one-per`";
                return Err(Error::Request(format!("{problem}; use a `matrix`")));
            }
        };
        for series in &all {
            self.check_together(&series.boards)?;
        }
        Ok(all)
    }

    pub(crate) fn usable(&self, boards: Vec<&'a Resource>) -> Sifted<'a> {
        candidates::candidates(boards, self.user, self.history, self.now)
    }

    pub(crate) fn rank(
        &self,
        need: &Need,
        boards: &[&'a Resource],
        chance: &mut fastrand::Rng,
    ) -> Vec<(&'a Resource, Score)> {
        let weights = need.weights.or(self.lab.weights(&need.name.value));
        let weights = weights.unwrap_or_default();
        rank(boards, self.history, weights, self.now, chance)
    }

    /// Fails unless a board can be had for each need at the same time.
    pub(crate) fn check_together(&self, boards: &[Vec<String>]) -> Result<(), Error> {
        let resources = self.lab.resources.iter();
        let slots: BTreeMap<_, _> = resources.map(|it| (it.name.clone(), it.slots)).collect();
        if match_wants(boards, &slots).iter().all(Option::is_some) {
            return Ok(());
        }
        let wants: Vec<_> = boards.iter().map(|it| it.join(" or ")).collect();
        Err(Error::Request(format!(
            "there are too few boards to hold all of these at once: {}",
            wants.join("; ")
        )))
    }

    fn check(&self, need: &Need, choice: &Choice) -> Result<(), Error> {
        let name = &need.name.value;
        if candidates::members(self.lab, name).is_empty() {
            return Err(self.unknown(name));
        }
        shortfall(need, &choice.filtered.kept).map_or(Ok(()), |problem| {
            let removed = format!("{}{}", choice.candidates, choice.filtered);
            Err(Error::Surroundings(problem + &removed))
        })
    }

    fn unknown(&self, name: &str) -> Error {
        let resources = self.lab.resources.iter();
        let known = resources.flat_map(|it| it.pools.iter().chain([&it.name]));
        let hint = graph_kdl::Diagnostic::new("", &graph_kdl::Span::default())
            .help("declare it in graph.kdl, or in the file that $GRAPH_LAB names")
            .suggest(name, known);
        Error::Request(format!(
            "this host has no resource `{name}`, and no board in a pool of that name; {}",
            hint.help.unwrap_or_default()
        ))
    }
}

/// The written filters, and one for the attribute that `one-per` relies on.
fn filters(need: &Need) -> Vec<Filter> {
    let implied = need.one_per.iter().map(|attribute| Filter::has(attribute));
    need.filters.iter().cloned().chain(implied).collect()
}

fn groups<'a>(need: &Need, boards: &[&'a Resource]) -> Vec<(Option<&'a str>, Vec<&'a Resource>)> {
    let Some(attribute) = &need.one_per else {
        return vec![(None, boards.to_vec())];
    };
    let group = |value| {
        let mut group = boards.to_vec();
        group.retain(|board| {
            (board.attribute(attribute)).is_some_and(|it| version::same(it, value))
        });
        (Some(value), group)
    };
    let values = filter::distinct(boards, attribute);
    values.into_iter().map(group).collect()
}

fn shortfall(need: &Need, boards: &[&Resource]) -> Option<String> {
    let name = &need.name.value;
    if boards.is_empty() {
        return Some(format!("no board can serve `{name}`"));
    }
    let count = need.count? as usize;
    let (value, group) = (groups(need, boards).into_iter()).find(|it| it.1.len() < count)?;
    let of_value = value.map_or(String::new(), |value| format!(" for {value:?}"));
    Some(format!(
        "`count={count}` asks for more boards{of_value} than `{name}` has left: {}",
        names(&group).join(", ")
    ))
}

pub(crate) fn names(boards: &[&Resource]) -> Vec<String> {
    boards.iter().map(|board| board.name.clone()).collect()
}

impl<'a> From<Vec<&'a Resource>> for Sifted<'a> {
    fn from(kept: Vec<&'a Resource>) -> Self {
        let removed = Vec::new();
        Self { kept, removed }
    }
}

impl Sifted<'_> {
    fn remove(&mut self, reason: impl Fn(&Resource) -> Option<String>) {
        for board in std::mem::take(&mut self.kept) {
            match reason(board) {
                Some(reason) => self.removed.push((board, reason)),
                None => self.kept.push(board),
            }
        }
    }
}

/// A new, indented line for each board that was removed.
impl std::fmt::Display for Sifted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.removed.iter()).try_for_each(|(board, why)| write!(f, "\n  {}: {why}", board.name))
    }
}
