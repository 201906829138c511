//! Renderers: they read events and outcomes, and change nothing.

mod diagnostics;
pub(crate) mod github;
mod json;
mod screen;
pub(crate) mod text;

pub(crate) use diagnostics::{annotation, diagnostics, diagnostics_in, warnings};
pub(crate) use json::json;
pub(crate) use screen::{Manner, Screen, plain_notice};

/// A line on standard error. Unlike `eprintln!`, it does not panic when nobody reads.
pub(crate) fn remark(line: &str) {
    use std::io::Write;
    _ = std::io::stderr().write_all(format!("{}\n", graph_process::masked(line)).as_bytes());
}
