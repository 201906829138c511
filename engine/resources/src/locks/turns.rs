//! Whose turn it is. Pure, so every process that sees the same queue gives the same answer.

use crate::matching::{Units, match_wants};
use std::collections::BTreeSet;

/// A request with a choice of boards lets one without it go first, if it came at most this many
/// arrivals later. The bound keeps the first from starving.
const MAX_OVERTAKE: u64 = 16;

/// A place in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueuedRequest<'a> {
    /// Counts the host's arrivals.
    pub number: u64,
    /// For each thing that it needs, the resources that would do, best first.
    pub wants: &'a [Vec<String>],
}

/// What each request in the queue may take now: one resource for each want, or nothing.
///
/// A request that cannot have everything keeps later ones off the part that is free.
pub(crate) fn take_turns(queue: &[QueuedRequest], mut free: Units) -> Vec<Option<Vec<String>>> {
    let mut grants = vec![None; queue.len()];
    for (index, turn) in queue.iter().enumerate() {
        if grants[index].is_some() || free.values().all(|&units| units == 0) {
            continue;
        }
        let mut unreserved = free.clone();
        for (later, other) in queue.iter().enumerate().skip(index) {
            if other.number > turn.number.saturating_add(MAX_OVERTAKE) {
                break;
            }
            if grants[later].is_none() && later > index && other.depends_on_a_choice_of(turn) {
                let given = match_wants(other.wants, &unreserved);
                if given.iter().all(Option::is_some) {
                    spend(&mut free, given.iter().flatten());
                    spend(&mut unreserved, given.iter().flatten());
                    grants[later] = given.into_iter().collect();
                }
            }
            if grants[later].is_none() {
                spend(&mut unreserved, other.only_options());
            }
        }
        let behind = queue[index + 1..].iter();
        let scarce: BTreeSet<_> = behind.flat_map(QueuedRequest::only_options).collect();
        let mut wants = turn.wants.to_vec();
        for options in &mut wants {
            options.sort_by_key(|option| scarce.contains(option));
        }
        let given = match_wants(&wants, &free);
        spend(&mut free, given.iter().flatten());
        grants[index] = given.into_iter().collect();
    }
    grants
}

fn spend<'a>(free: &mut Units, resources: impl Iterator<Item = &'a String>) {
    for resource in resources {
        if let Some(units) = free.get_mut(resource) {
            *units = units.saturating_sub(1);
        }
    }
}

impl QueuedRequest<'_> {
    /// The resources for which it has no alternative.
    fn only_options(&self) -> impl Iterator<Item = &String> {
        self.wants.iter().filter(|want| want.len() == 1).flatten()
    }

    fn depends_on_a_choice_of(&self, other: &Self) -> bool {
        let mut choices = other.wants.iter().filter(|want| want.len() > 1).flatten();
        choices.any(|choice| self.only_options().any(|only| only == choice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a resource. `"ab c"` wants a or b, and c.
    fn grants(queue: &[(u64, &str)], free: &str) -> Vec<String> {
        let letters = |word: &str| word.chars().map(String::from).collect::<Vec<_>>();
        let wants: Vec<Vec<_>> = (queue.iter())
            .map(|(_, wants)| wants.split(' ').map(letters).collect())
            .collect();
        let turns: Vec<_> = (queue.iter().zip(&wants))
            .map(|(&(number, _), wants)| QueuedRequest { number, wants })
            .collect();
        let mut units = Units::new();
        for name in letters(free) {
            *units.entry(name).or_default() += 1;
        }
        let grants = take_turns(&turns, units).into_iter();
        grants.map(|it| it.unwrap_or_default().concat()).collect()
    }

    #[test]
    fn a_request_for_two_boards_keeps_its_place() {
        let queue = [(1, "a b"), (2, "a"), (3, "c")];
        assert_eq!(grants(&queue, "ac"), ["", "", "c"]);
        assert_eq!(grants(&queue, "ab"), ["ab", "", ""]);
    }

    #[test]
    fn spare_slots_go_to_those_behind() {
        let queue = [(1, "l a"), (2, "l"), (3, "l"), (4, "l")];
        assert_eq!(grants(&queue, "lll"), ["", "l", "l", ""]);
    }

    #[test]
    fn the_only_board_of_another_is_left_to_it() {
        assert_eq!(grants(&[(1, "ab"), (2, "a")], "ab"), ["b", "a"]);
        assert_eq!(grants(&[(1, "ab"), (2, "a")], "a"), ["", "a"]);
        assert_eq!(grants(&[(1, "ab"), (99, "a")], "ab"), ["b", "a"]);
    }

    #[test]
    fn overtaking_neither_starves_nor_deadlocks() {
        assert_eq!(
            grants(&[(1, "ab"), (2 + MAX_OVERTAKE, "a")], "a"),
            ["a", ""]
        );
        let queue = [(1, "ab l"), (2, "a l"), (3, "b l")];
        assert_eq!(grants(&queue, "abl"), ["al", "", ""]);
        assert_eq!(
            grants(&[(1, "ab"), (2, "a c"), (3, "a")], "a"),
            ["a", "", ""]
        );
    }
}
