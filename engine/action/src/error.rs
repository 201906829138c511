//! Why an action did not get to its end.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ActionError {
    /// The action is at fault.
    Failed(String),
    /// The machine is at fault, so the result says nothing about the action.
    Infrastructure(String),
    Cancelled,
    /// An output that it reads has left the cache, so that must be made first.
    LostInput,
}

impl ActionError {
    pub fn message(&self) -> &str {
        match self {
            Self::Failed(message) | Self::Infrastructure(message) => message,
            Self::Cancelled => "cancelled",
            Self::LostInput => "outputs keep vanishing from `graph-out` and from the cache",
        }
    }
}

pub trait ErrorContext<T> {
    /// Blames the machine, saying what could not be done.
    fn cannot(self, what: impl Display) -> Result<T, ActionError>;
}

impl<T, E: Display> ErrorContext<T> for Result<T, E> {
    fn cannot(self, what: impl Display) -> Result<T, ActionError> {
        self.map_err(|error| ActionError::Infrastructure(format!("cannot {what}: {error}")))
    }
}

impl From<graph_kdl::Diagnostic> for ActionError {
    fn from(mistake: graph_kdl::Diagnostic) -> Self {
        Self::Failed(match mistake.help {
            Some(help) => format!("{}: {help}", mistake.message),
            None => mistake.message,
        })
    }
}
