//! `graph internal NAME ARG…`: the helpers that `graph` starts as processes of their own.

use crate::cli::Cli;
use crate::failure::REQUEST_IS_WRONG;
use clap::CommandFactory;
use std::env;
use std::process::ExitCode;

pub(crate) const COMMAND: &str = "internal";

pub(crate) fn main() -> ExitCode {
    let args: Vec<String> = env::args_os()
        .skip(2)
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    match args.split_first().map(|(name, args)| (name.as_str(), args)) {
        Some(("cargo", args)) => graph_cargo::main(args),
        Some(("cargo-runner", args)) => graph_cargo::runner_main(args),
        Some(("complete", args)) => crate::completions::complete(Cli::command(), args),
        Some(("console", args)) => graph_console::main(args),
        Some(("boards", args)) => graph_resources::supervisor_main(args),
        Some(("sweep", args)) => graph_process::sweep_main(args),
        Some(("worker", _)) => graph_build::worker_main(),
        _ => {
            crate::render::remark("error: `graph internal` is for graph's own use");
            REQUEST_IS_WRONG.into()
        }
    }
}
