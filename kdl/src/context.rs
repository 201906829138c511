//! Where in a file a value is read.

use crate::git::Git;
use crate::report::Diagnostics;
use crate::scope::Scope;

/// What a value needs in order to be read.
#[derive(Clone, Copy)]
pub(crate) struct ValueContext<'a> {
    pub report: &'a Diagnostics,
    pub scope: &'a Scope,
    /// The package that `:name` is of.
    pub package: &'a str,
    /// In a console's `script`, an unknown name is a recorded value.
    pub in_script: bool,
    /// In `sh`, shell syntax ends a repeated word.
    pub in_shell: bool,
    /// Present inside a target, unless it needs a board called `git`.
    pub git: Option<&'a Git<'a>>,
}

impl<'a> ValueContext<'a> {
    pub(crate) fn new(report: &'a Diagnostics, scope: &'a Scope, package: &'a str) -> Self {
        Self {
            report,
            scope,
            package,
            in_script: false,
            in_shell: false,
            git: None,
        }
    }
}
