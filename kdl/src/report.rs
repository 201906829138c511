//! The mistakes found in one file, and how much of its limits it has used.

use crate::{Diagnostic, Document, Span, limits};
use std::cell::{Cell, RefCell};

#[derive(Default)]
pub(crate) struct Diagnostics {
    errors: RefCell<Vec<Diagnostic>>,
    failures: Cell<usize>,
    bytes: Cell<usize>,
    allowance: usize,
    /// What had been charged when the target being read began.
    before_target: Cell<Option<usize>>,
    stopped: Cell<bool>,
    origin: RefCell<Option<Span>>,
}

impl Diagnostics {
    pub(crate) fn new(document: &Document) -> Self {
        let allowance = limits::EXPANDED_BYTES + limits::EXPANDED_PER_BYTE * document.bytes;
        Self {
            allowance,
            ..Self::default()
        }
    }

    /// Says which use of a template the mistakes that follow come from.
    pub(crate) fn set_origin(&self, origin: Option<&Span>) {
        self.origin.replace(origin.cloned());
    }

    /// A mistake in a template or matrix is kept once, however often it is expanded.
    pub(crate) fn error(&self, error: Diagnostic) {
        self.fail();
        let mut errors = self.errors.borrow_mut();
        let same = |old: &Diagnostic| old.span == error.span && old.message == error.message;
        if !self.stopped() && !errors.iter().any(same) {
            errors.push(match &*self.origin.borrow() {
                Some(origin) if error.span != *origin => {
                    error.related(origin, "in this use of the template")
                }
                _ => error,
            });
        }
        if errors.len() >= limits::ERRORS || self.failures() >= limits::REPEATED_ERRORS {
            self.stopped.set(true);
        }
    }

    /// The value, or nothing once the mistake is reported.
    pub(crate) fn ok<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.error(error)).ok()
    }

    /// Reports a mistake after which reading cannot go on.
    pub(crate) fn stop(&self, error: Diagnostic) {
        self.error(error);
        self.stop_quietly();
    }

    /// Stops reading, after a mistake that has been reported.
    pub(crate) fn stop_quietly(&self) {
        self.stopped.set(true);
    }

    pub(crate) fn stopped(&self) -> bool {
        self.stopped.get()
    }

    /// Notes a failure whose cause has been reported already.
    pub(crate) fn fail(&self) {
        self.failures.set(self.failures.get() + 1);
    }

    /// Grows with every failure, repeated ones too.
    pub(crate) fn failures(&self) -> usize {
        self.failures.get()
    }

    /// What is charged from now on is the next target's.
    pub(crate) fn begin_target(&self) {
        self.before_target.set(Some(self.bytes.get()));
    }

    /// Accounts for memory that expansion is about to take.
    pub(crate) fn charge(&self, bytes: usize, span: &Span) -> Option<()> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        if self.bytes.get() > self.allowance && !self.stopped() {
            let limit = self.allowance >> 20;
            let error = Diagnostic::new(format!("this file expands to over {limit} MiB"), span);
            self.stop(error.help("split it into several packages, or use `each` with a glob"));
        }
        let of_target = self.before_target.get().map(|it| self.bytes.get() - it);
        if of_target > Some(limits::TARGET_BYTES) && !self.stopped() {
            let message = format!(
                "this target expands to over {} MiB",
                limits::TARGET_BYTES >> 20
            );
            let help = "name files with a glob, and put long lists of arguments in a file";
            self.stop(Diagnostic::new(message, span).help(help));
        }
        (!self.stopped()).then_some(())
    }

    /// The value, or else the mistakes in the order of their places.
    pub(crate) fn finish<T>(self, value: T) -> Result<T, Vec<Diagnostic>> {
        let mut errors = self.errors.into_inner();
        errors.sort_by_key(|error| (error.span.file.clone(), error.span.start));
        if errors.is_empty() {
            Ok(value)
        } else {
            Err(errors)
        }
    }
}
