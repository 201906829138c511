//! Why a build, or one action of it, did not get to its end.

use graph_plan::PlanError;
use std::fmt::Display;

/// Why a build has no outcome. A failed action is an outcome.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("{0}")]
    Surroundings(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// The action is at fault.
    Failed(String),
    /// The machine is at fault, so the result says nothing about the action.
    Surroundings(String),
    Cancelled,
    /// An output that it reads has left the cache, so another round must make that first.
    Postponed,
}

pub(crate) trait Context<T> {
    /// Blames the surroundings, saying what could not be done.
    fn cannot(self, what: impl Display) -> Result<T, Halt>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T, Halt> {
        self.map_err(|error| Halt::Surroundings(format!("cannot {what}: {error}")))
    }
}

impl From<Halt> for RunError {
    fn from(halt: Halt) -> Self {
        Self::Surroundings(halt.message().to_owned())
    }
}

impl From<graph_kdl::Diagnostic> for Halt {
    fn from(mistake: graph_kdl::Diagnostic) -> Self {
        Self::Failed(match mistake.help {
            Some(help) => format!("{}: {help}", mistake.message),
            None => mistake.message,
        })
    }
}

impl Halt {
    pub(crate) fn message(&self) -> &str {
        match self {
            Self::Failed(message) | Self::Surroundings(message) => message,
            Self::Cancelled => "cancelled",
            Self::Postponed => "outputs keep vanishing from `graph-out` and from the cache",
        }
    }
}
