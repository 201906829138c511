//! Why a session did not pass.

use std::fmt::Display;

/// What went wrong, and in which step.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ConsoleFailure {
    pub(crate) message: String,
    /// The console whose last lines explain it.
    pub(crate) console: Option<usize>,
    /// A device of the host is at fault, so this says nothing about the guest.
    pub(crate) is_infrastructure: bool,
}

pub(crate) type Result<T, E = ConsoleFailure> = std::result::Result<T, E>;

impl ConsoleFailure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            console: None,
            is_infrastructure: false,
        }
    }

    pub(crate) fn infrastructure(self) -> Self {
        Self {
            is_infrastructure: true,
            ..self
        }
    }

    /// Adds what the session was doing, and on which console.
    pub(crate) fn during(self, doing: &str, console: usize) -> Self {
        Self {
            message: format!("{}\n  while {doing}", self.message),
            ..self.on(console)
        }
    }

    pub(crate) fn on(self, console: usize) -> Self {
        Self {
            console: Some(console),
            ..self
        }
    }
}

pub(crate) trait OrCannot<T> {
    /// Fails with "cannot `action`: the cause".
    fn or_cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> OrCannot<T> for Result<T, E> {
    fn or_cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| ConsoleFailure::new(format!("cannot {action}: {error}")))
    }
}
