//! Renderers: they read events and outcomes, and change nothing.

mod diagnostics;
mod json;
mod screen;

pub(crate) use diagnostics::diagnostics;
pub(crate) use json::json;
pub(crate) use screen::{Screen, plain_notice};
