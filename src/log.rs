//! `graph log`.

use crate::failure::Failure;
use crate::root;
use graph_run::History;
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The target, and variables as NAME=value
    #[arg(value_name = "LABEL", required = true)]
    words: Vec<String>,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (planner, patterns) = root::planner_for(&args.words)?;
    let (label, _) = root::one_target(&planner, patterns)?;
    let history = History::open();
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
            .inspect(|message| eprintln!("{label} failed: {message}"));
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
