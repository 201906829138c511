//! Errors that end a command, and their exit codes.

use crate::render::{self, github};
use graph_build::BuildError;
use graph_kdl::{Diagnostic, Span};
use graph_plan::PlanError;
use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) const ACTION_FAILED: u8 = 1;
pub(crate) const REQUEST_IS_WRONG: u8 = 2;
pub(crate) const INFRASTRUCTURE_FAILED: u8 = 3;

pub(crate) enum Failure {
    /// The request or a target file is wrong.
    Invalid(Vec<Diagnostic>),
    Infrastructure(String),
    /// Nobody reads standard output any more.
    ClosedPipe,
}

impl Failure {
    /// A mistake on the command line.
    pub(crate) fn usage(message: impl Into<String>, help: impl Into<String>) -> Self {
        Diagnostic::new(message, &Span::default()).help(help).into()
    }

    /// Without places or help.
    pub(crate) fn message(&self) -> String {
        match self {
            Self::Invalid(mistakes) => PlanError::Invalid(mistakes.clone()).to_string(),
            Self::Infrastructure(message) => graph_process::masked(message).into_owned(),
            Self::ClosedPipe => "standard output was closed".to_owned(),
        }
    }

    /// Tells GitHub Actions, if this is one of its jobs.
    pub(crate) fn annotate(&self) {
        let annotations = match self {
            _ if !github::is_active() => return,
            Self::Invalid(mistakes) => mistakes.iter().map(render::annotation).collect(),
            _ => github::error("graph", &self.message()),
        };
        _ = io::stderr().write_all(annotations.as_bytes());
    }

    pub(crate) fn report(self) -> ExitCode {
        match self {
            Self::Invalid(mistakes) => {
                render::diagnostics(&mistakes);
                REQUEST_IS_WRONG.into()
            }
            Self::Infrastructure(message) => {
                render::diagnostics(&[Diagnostic::new(
                    graph_process::masked(&message),
                    &Span::default(),
                )]);
                INFRASTRUCTURE_FAILED.into()
            }
            Self::ClosedPipe => ExitCode::SUCCESS,
        }
    }
}

impl From<Diagnostic> for Failure {
    fn from(mistake: Diagnostic) -> Self {
        Self::Invalid(vec![mistake])
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Invalid(mistakes) => Self::Invalid(mistakes),
            PlanError::Infrastructure(message) => Self::Infrastructure(message),
        }
    }
}

impl From<BuildError> for Failure {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Plan(error) => error.into(),
            BuildError::Infrastructure(message) => Self::Infrastructure(message),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Infrastructure(error.to_string()),
        }
    }
}
