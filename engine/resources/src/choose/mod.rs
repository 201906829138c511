//! From a request to the boards that can serve it, best first, in three pure stages.

mod candidates;
mod filter;
mod rank;
mod selection;
#[cfg(test)]
mod tests;
mod version;

pub use rank::{Score, rank};
pub use selection::Shortlist;

use crate::error::BoardError;
use crate::history::BoardHistory;
use crate::matching::match_wants;
use crate::user::User;
use graph_kdl::resources::{BoardFilter, Lab, Need, Resource};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Every stage for one need.
#[derive(Clone, Debug)]
pub struct Choice<'a> {
    pub candidates: Shortlist<'a>,
    pub filtered: Shortlist<'a>,
    pub ranked: Vec<(&'a Resource, Score)>,
}

/// Runs of a target that each take a different one of the same boards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunSeries {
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
    pub history: &'a BoardHistory,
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
    pub fn series(&self, needs: &[Need]) -> Result<Vec<RunSeries>, BoardError> {
        let suitable = needs.iter().map(|need| self.suitable(need));
        let suitable = suitable.collect::<Result<Vec<_>, _>>()?;
        let boards: Vec<_> = suitable.iter().map(|boards| names(boards)).collect();
        let mut fanned = (0..needs.len()).filter(|&index| needs[index].fans_out());
        let all = match (fanned.next(), fanned.next()) {
            (None, _) => vec![RunSeries {
                value: None,
                runs: 1,
                boards,
            }],
            (Some(index), None) => groups(&needs[index], &suitable[index])
                .into_iter()
                .map(|(value, group)| {
                    let mut boards = boards.clone();
                    boards[index] = names(&group);
                    RunSeries {
                        value: value.map(str::to_owned),
                        runs: needs[index].count.unwrap_or(1),
                        boards,
                    }
                })
                .collect(),
            (Some(_), Some(_)) => {
                let problem = "only one `needs` of a target can have `count` or `one-per`";
                return Err(BoardError::Request(format!("{problem}; use a `matrix`")));
            }
        };
        for series in &all {
            self.check_together(&series.boards)?;
        }
        Ok(all)
    }

    pub(crate) fn usable(&self, boards: Vec<&'a Resource>) -> Shortlist<'a> {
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
    pub(crate) fn check_together(&self, boards: &[Vec<String>]) -> Result<(), BoardError> {
        let resources = self.lab.resources.iter();
        let slots: BTreeMap<_, _> = resources.map(|it| (it.name.clone(), it.slots)).collect();
        if match_wants(boards, &slots).iter().all(Option::is_some) {
            return Ok(());
        }
        let wants: Vec<_> = boards.iter().map(|it| it.join(" or ")).collect();
        Err(BoardError::Request(format!(
            "there are too few boards to hold all of these at once: {}",
            wants.join("; ")
        )))
    }

    /// The boards that can serve a need, if they are enough for all of its runs.
    fn suitable(&self, need: &Need) -> Result<Vec<&'a Resource>, BoardError> {
        let name = &need.name.value;
        let members = candidates::members(self.lab, name);
        if members.is_empty() {
            return Err(self.unknown(name));
        }
        // What `count` and `one-per` must cover does not shrink when a board is out of use.
        let candidates = match need.fans_out() {
            true => candidates::candidates(members, self.user, &BoardHistory::default(), self.now),
            false => self.usable(members),
        };
        let filtered = filter::filter(candidates.kept.clone(), &filters(need));
        let usable = self.usable(filtered.kept.clone());
        let Some(problem) = shortfall(need, &filtered.kept, &usable.kept) else {
            return Ok(usable.kept);
        };
        Err(BoardError::Infrastructure(format!(
            "{problem}{candidates}{filtered}{usable}"
        )))
    }

    fn unknown(&self, name: &str) -> BoardError {
        let resources = self.lab.resources.iter();
        let known = resources.flat_map(|it| it.pools.iter().chain([&it.name]));
        let hint = graph_kdl::Diagnostic::new("", &graph_kdl::Span::default())
            .help("declare it in graph.kdl, or in the file that $GRAPH_LAB names")
            .suggest(name, known);
        BoardError::Request(format!(
            "this host has no resource `{name}`, and no board in a pool of that name; {}",
            hint.help.unwrap_or_default()
        ))
    }
}

/// The written filters, and one for the attribute that `one-per` relies on.
fn filters(need: &Need) -> Vec<BoardFilter> {
    let implied = need
        .one_per
        .iter()
        .map(|attribute| BoardFilter::has(attribute));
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

/// Says which runs on `boards` the `usable` ones cannot make.
fn shortfall(need: &Need, boards: &[&Resource], usable: &[&Resource]) -> Option<String> {
    let name = &need.name.value;
    if usable.is_empty() {
        return Some(format!("no board can serve `{name}`"));
    }
    let count = need.count.unwrap_or(1) as usize;
    let (value, group) = groups(need, boards)
        .into_iter()
        .find_map(|(value, mut group)| {
            group.retain(|board| usable.iter().any(|it| it.name == board.name));
            (group.len() < count).then_some((value, group))
        })?;
    let of_value = value.map_or(String::new(), |value| format!(" for {value:?}"));
    Some(match group.is_empty() {
        true => format!("`one-per` asks for a board{of_value}, and `{name}` has none left"),
        false => format!(
            "`count={count}` asks for more boards{of_value} than `{name}` has left: {}",
            names(&group).join(", ")
        ),
    })
}

pub(crate) fn names(boards: &[&Resource]) -> Vec<String> {
    boards.iter().map(|board| board.name.clone()).collect()
}
