//! Why a build has no outcome. A failed action is an outcome.

use graph_action::ActionError;
use graph_plan::PlanError;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("{0}")]
    Infrastructure(String),
}

impl From<ActionError> for BuildError {
    fn from(error: ActionError) -> Self {
        Self::Infrastructure(error.message().to_owned())
    }
}
