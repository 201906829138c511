//! Stage 1: the boards that this user could have at all.

use super::selection::Shortlist;
use crate::history::BoardHistory;
use crate::user::User;
use graph_kdl::resources::{Lab, Resource};

/// The resource of this name, or else the members of the pool.
pub(super) fn members<'a>(lab: &'a Lab, name: &str) -> Vec<&'a Resource> {
    match lab.resource(name) {
        Some(resource) => vec![resource],
        None => (lab.resources.iter())
            .filter(|resource| resource.pools.iter().any(|pool| pool == name))
            .collect(),
    }
}

/// Leaves out the members that `allow` denies, and those that are out of use.
pub(super) fn candidates<'a>(
    members: Vec<&'a Resource>,
    user: &User,
    history: &BoardHistory,
    now: f64,
) -> Shortlist<'a> {
    let mut selection = Shortlist::from(members);
    selection.remove(|board| {
        let name = &board.name;
        let record = history.of(name);
        let cure = format!("`graph resources enable {name}` brings it back");
        if !user.is_allowed(board) {
            let allowed = board.allow.join(", ");
            Some(format!("`allow` admits {allowed}, not {}", user.name))
        } else if let Some(note) = &record.disabled {
            Some(format!("disabled by {note}; {cure}"))
        } else {
            let set_aside = record.is_set_aside(now);
            set_aside.then(|| format!("set aside, as its `reset` kept failing; {cure}"))
        }
    });
    selection
}
