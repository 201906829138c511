//! One action's requests for boards.

use crate::boards::{BoardHost, Held, action_error, needs_of, supervisor};
use crate::context::Context;
use crate::locks::Locks;
use crate::{ActionName, Event};
use graph_action::ActionError;
use graph_kdl::Recipe;
use graph_kdl::resources::Need;
use graph_plan::NodeId;
use graph_resources::{BoardNotice, RunSeries, Supervisor, UseOutcome};

/// An action's needs, and the runs that they call for.
pub(super) struct Requests<'r, 'a> {
    pub series: Vec<RunSeries>,
    needs: Vec<Need>,
    host: &'r BoardHost,
    context: &'r Context<'a>,
    action: ActionName<'r>,
    on_terminal: bool,
}

impl<'r, 'a> Requests<'r, 'a> {
    /// Fails at once if no board could serve it.
    pub(super) fn new(
        context: &'r Context<'a>,
        recipe: &Recipe,
        action: ActionName<'r>,
        on_terminal: bool,
    ) -> Result<Self, ActionError> {
        let (host, needs) = (
            context.boards.host(&context.workspace.settings.lab)?,
            needs_of(recipe),
        );
        let series = host.series(&needs, false).map_err(action_error)?;
        Ok(Self {
            series,
            needs,
            host,
            context,
            action,
            on_terminal,
        })
    }

    /// Waits for the boards of the next run of a series.
    pub(super) fn acquire(
        &self,
        series: &mut RunSeries,
        is_unsettled: &dyn Fn(NodeId) -> bool,
    ) -> Result<Held, ActionError> {
        let Self { context, host, .. } = *self;
        let root = context.host.root.path();
        let mut request = host.request(
            self.action.to_string(),
            root,
            &self.needs,
            series.boards.clone(),
        );
        request.reserved = context.boards.reserved(context.plan, host, is_unsettled);
        request.on_terminal = self.on_terminal;
        // Should this process die, no other build starts until what ran on the boards is dead.
        let checkout = context.finished.locks.map(Locks::descriptor);
        let supervisor = context.boards.gate.pass(&request.boards, || {
            if context.is_stopped() {
                return Err(ActionError::Cancelled);
            }
            let notify = &mut |notice| self.notify(notice);
            Supervisor::acquire(
                supervisor(),
                &request,
                checkout,
                context.cancel,
                context.stopped,
                notify,
            )
            .map_err(action_error)
        })?;
        Ok(Held::new(supervisor, &self.needs, series))
    }

    /// Frees the boards, and says in a failure which they were.
    pub(super) fn release(
        &self,
        held: Held,
        outcome: Result<(), ActionError>,
    ) -> Result<(), ActionError> {
        let verdict = match &outcome {
            Ok(()) => UseOutcome::Passed,
            Err(ActionError::Failed(_)) => UseOutcome::Failed,
            Err(_) => UseOutcome::Unknown,
        };
        let boards = held.supervisor.boards().join(" and ");
        held.supervisor
            .finish(verdict, &mut |notice| self.notify(notice))
            .map_err(action_error)?;
        outcome.map_err(|error| match error {
            ActionError::Failed(message) => ActionError::Failed(format!("on {boards}, {message}")),
            other => other,
        })
    }

    fn notify(&self, notice: BoardNotice) {
        match notice {
            BoardNotice::Waiting(wait) => (self.context.sink)(&Event::Waiting {
                action: self.action,
                reason: &wait.to_string(),
            }),
            BoardNotice::Warning(text) => self.context.warn(&text),
        }
    }
}
