//! The `graph` command: arguments in, events out.

mod affected;
mod build;
mod cache;
mod check;
mod cli;
mod compdb;
mod completions;
mod failure;
mod first_word;
mod fmt;
mod init;
mod internal;
mod list;
mod log;
mod one_target;
mod overwrite;
mod query;
mod remote;
mod render;
mod repeat;
mod report;
mod resources;
mod root;
mod run;
mod shell;
mod watch;
mod why;

use cli::{Cli, CliCommand};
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
    first_word::parse()
        .and_then(dispatch)
        .unwrap_or_else(|failure| failure.report())
}

fn dispatch(cli: Cli) -> Result<ExitCode, Failure> {
    root::start_in(cli.directory.as_deref())?;
    let Some(command) = cli.command else {
        let first = cli.build.words.first().cloned().unwrap_or_default();
        return execute(CliCommand::Build(cli.build)).map_err(|failure| match failure {
            Failure::Invalid(_) => first_word::misspelt(&first).unwrap_or(failure),
            _ => failure,
        });
    };
    execute(command)
}

fn execute(command: CliCommand) -> Result<ExitCode, Failure> {
    match command {
        CliCommand::Build(args) => build::main(&args, Purpose::Build, &Default::default()),
        CliCommand::Test(args) => build::main(&args.build, Purpose::Test, &args.test),
        CliCommand::Run(args) => run::main(&args),
        CliCommand::Shell(args) => shell::main(&args),
        CliCommand::Affected(args) => affected::main(&args),
        CliCommand::Watch(args) => watch::main(&args),
        CliCommand::Why(args) => why::main(&args),
        CliCommand::Log(args) => log::main(&args),
        CliCommand::Resources(args) => resources::main(&args),
        CliCommand::List(args) => list::main(&args),
        CliCommand::Query(args) => query::main(&args),
        CliCommand::Init => init::main(),
        CliCommand::Check(args) => check::main(&args),
        CliCommand::Fmt(args) => fmt::main(&args),
        CliCommand::Compdb(args) => compdb::main(&args),
        CliCommand::Completions(args) => completions::main(&args),
        CliCommand::Cache(args) => cache::main(&args),
        CliCommand::Clean => {
            root::enter()?;
            let declared = || {
                let labels = root::of_every_target(|head| {
                    Vec::from_iter(head.has_outputs.then_some(head.label))
                });
                let labels = labels.into_iter().flatten();
                labels
                    .map(|it| graph_plan::layout::out_folder(&it))
                    .collect()
            };
            graph_build::clean(
                &root::current()?,
                &|event| render::plain_notice(event),
                declared,
            )?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
