//! Getting boards for a target or a person: the host's lab, the choice, and the supervisor.

mod gate;
mod held;
mod host;
mod loan;

pub(crate) use held::Held;
pub use host::BoardHost;
pub(crate) use host::supervisor;
pub use loan::{Loan, hold};

use gate::Gate;
use graph_action::ActionError;
use graph_kdl::resources::{BoardFilter, Lab, Need};
use graph_kdl::{Placeholder, Recipe, Text};
use graph_plan::{NodeId, Plan};
use graph_resources::{BoardError, BoardHistory, lab_path};
use std::collections::BTreeSet;
use std::sync::OnceLock;

/// What the actions of one pass share. Nothing is read until one of them needs a resource.
#[derive(Default)]
pub(crate) struct Boards {
    host: OnceLock<Result<BoardHost, ActionError>>,
    /// The targets that only one board suits, with that board.
    only_choices: OnceLock<Vec<(NodeId, String)>>,
    pub gate: Gate,
}

impl Boards {
    pub(crate) fn host(&self, lab: &Lab) -> Result<&BoardHost, ActionError> {
        let open = || {
            BoardHost::open(lab).map_err(|mistakes| {
                let (path, first) = (lab_path(), &mistakes[0]);
                ActionError::Infrastructure(format!(
                    "the lab file `{}` is wrong: {first}; `graph resources` shows the place",
                    path.display()
                ))
            })
        };
        self.host.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// The boards that unfinished targets of this build cannot do without. They may not have
    /// reached the host's queue yet.
    pub(crate) fn reserved(
        &self,
        plan: &Plan<'_>,
        host: &BoardHost,
        is_unsettled: &dyn Fn(NodeId) -> bool,
    ) -> Vec<String> {
        let only_choices = self.only_choices.get_or_init(|| {
            let (blank, mut found) = (BoardHistory::default(), Vec::new());
            for node in plan.ids().filter(|&node| is_unsettled(node)) {
                let series = host
                    .chooser(&blank)
                    .series(&needs_of(&plan[node].target().recipe));
                let wants = series
                    .into_iter()
                    .flatten()
                    .flat_map(|series| series.boards);
                let only = wants.filter(|boards| boards.len() == 1).flatten();
                found.extend(only.map(|board| (node, board)));
            }
            found
        });
        let unfinished = only_choices.iter().filter(|(node, _)| is_unsettled(*node));
        Vec::from_iter(BTreeSet::from_iter(
            unfinished.map(|(_, board)| board.clone()),
        ))
    }
}

/// A target's needs, narrowed to the boards that have every attribute that it uses.
pub fn needs_of(recipe: &Recipe) -> Vec<Need> {
    let mut needs = recipe.needs.clone();
    for placeholder in recipe.texts().into_iter().flat_map(Text::placeholders) {
        if let Placeholder::Board { alias, attribute } = placeholder
            && let Some(need) = needs.iter_mut().find(|need| need.alias() == alias)
            && !need.filters.contains(&BoardFilter::has(attribute))
        {
            need.filters.insert(0, BoardFilter::has(attribute));
        }
    }
    needs
}

/// Which boards there are is a fact of the host, so no error here is the action's fault.
pub(crate) fn action_error(error: BoardError) -> ActionError {
    match error {
        BoardError::Cancelled => ActionError::Cancelled,
        BoardError::Request(message) | BoardError::Infrastructure(message) => {
            ActionError::Infrastructure(message)
        }
    }
}
