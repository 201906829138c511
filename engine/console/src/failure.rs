//! Why a session did not pass.

use std::fmt::Display;

/// What went wrong, and in which step.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(crate) message: String,
    /// The console whose last lines explain it.
    pub(crate) console: Option<usize>,
    /// The host lacks a device, so this says nothing about the guest.
    pub(crate) is_the_hosts: bool,
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            console: None,
            is_the_hosts: false,
        }
    }

    pub(crate) fn of_the_host(self) -> Self {
        Self {
            is_the_hosts: true,
            ..self
        }
    }

    pub(crate) fn on(self, console: usize) -> Self {
        Self {
            console: Some(console),
            ..self
        }
    }
}

pub(crate) trait Context<T> {
    /// Fails with "cannot `action`: the cause".
    fn or_cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(format!("cannot {action}: {error}")))
    }
}
