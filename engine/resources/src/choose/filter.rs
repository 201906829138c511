//! Stage 2: the boards that suit a request, and the runs that it makes on them.

use super::selection::Shortlist;
use super::version;
use graph_kdl::resources::{BoardFilter, Resource};

/// Applies the filters in order.
pub(super) fn filter<'a>(boards: Vec<&'a Resource>, filters: &[BoardFilter]) -> Shortlist<'a> {
    let mut selection = Shortlist::from(boards);
    for filter in filters {
        let among = selection.kept.clone();
        selection.remove(|board| {
            let reason = || format!("removed by `{filter}` ({})", facts(filter, board));
            (!keeps(filter, board, &among)).then(reason)
        });
    }
    selection
}

fn keeps(filter: &BoardFilter, board: &Resource, among: &[&Resource]) -> bool {
    match filter {
        BoardFilter::Where {
            attribute,
            is,
            min,
            max,
        } => board.attribute(attribute).is_some_and(|value| {
            is.iter().all(|is| version::same(value, is))
                && min.iter().all(|min| version::compare(value, min).is_ge())
                && max.iter().all(|max| version::compare(value, max).is_le())
        }),
        BoardFilter::Any(filters) => filters.iter().any(|filter| keeps(filter, board, among)),
        BoardFilter::Top { count, by } => {
            let mut values: Vec<_> = (among.iter())
                .filter_map(|other| Some((other.attribute(by)?, &other.name)))
                .collect();
            values.sort_by(|left, right| version::compare(right.0, left.0));
            let mut highest = values.iter().take(*count as usize);
            highest.any(|(_, name)| **name == board.name)
        }
    }
}

/// What the filter saw in the board.
fn facts(filter: &BoardFilter, board: &Resource) -> String {
    match filter {
        BoardFilter::Where { attribute, .. } | BoardFilter::Top { by: attribute, .. } => {
            match board.attribute(attribute) {
                Some(value) => format!("its {attribute} is {value:?}"),
                None => format!("it has no {attribute}"),
            }
        }
        BoardFilter::Any(filters) => {
            let mut all: Vec<_> = filters.iter().map(|filter| facts(filter, board)).collect();
            all.dedup();
            all.join(", ")
        }
    }
}

/// The distinct values of an attribute, ascending.
pub(super) fn distinct<'a>(boards: &[&'a Resource], attribute: &str) -> Vec<&'a str> {
    let mut values = Vec::<&str>::new();
    for value in boards.iter().filter_map(|board| board.attribute(attribute)) {
        if !values.iter().any(|known| version::same(known, value)) {
            values.push(value);
        }
    }
    values.sort_by(|left, right| version::compare(left, right));
    values
}
