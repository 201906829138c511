//! `graph log`.

use crate::failure::Failure;
use crate::one_target::OneTarget;
use crate::render;
use graph_build::History;
use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) fn main(target: &OneTarget) -> Result<ExitCode, Failure> {
    let label = target.inspect(|_, label| Ok(label.to_owned()))?;
    let history = History::open(&crate::root::current()?);
    let never = || {
        Failure::usage(
            format!("{label} has no log in this checkout"),
            format!("`graph build {label}` gives it one, from the cache too"),
        )
    };
    let actions = history.of(&label).ok_or_else(never)?;
    let mut out = io::stdout().lock();
    for action in &actions {
        if let Some(file) = action.file().filter(|_| action.has_log()) {
            writeln!(out, "==> {file} <==")?;
        }
        action.write_log(&mut out)?;
        action
            .message()
            .inspect(|message| render::remark(&format!("{label} failed: {message}")));
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
