//! The `graph` command: arguments in, events out.

mod affected;
mod build;
mod cli;
mod failure;
mod internal;
mod log;
mod render;
mod report;
mod resources;
mod root;
mod run;
mod shard;
mod why;

use clap::Parser;
use cli::{Cli, Command};
use failure::Failure;
use graph_plan::Purpose;
use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    if env::args_os()
        .nth(1)
        .is_some_and(|first| first == internal::COMMAND)
    {
        return internal::main();
    }
    dispatch(Cli::parse()).unwrap_or_else(|failure| failure.report())
}

fn dispatch(cli: Cli) -> Result<ExitCode, Failure> {
    root::start_in(cli.directory.as_deref())?;
    match cli.command.unwrap_or(Command::Build(cli.build)) {
        Command::Build(args) => build::main(&args, Purpose::Build, false),
        Command::Test(args) => build::main(&args.build, Purpose::Test, args.rerun),
        Command::Run(args) => run::main(&args),
        Command::Affected(args) => affected::main(&args),
        Command::Why(args) => why::main(&args),
        Command::Log(args) => log::main(&args),
        Command::Resources(args) => resources::main(&args),
        Command::Clean => {
            root::enter()?;
            graph_run::clean(&|event| render::plain_notice(event))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
