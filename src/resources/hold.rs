//! `graph resources hold`.

use crate::failure::Failure;
use crate::render::remark;
use graph_build::boards::{BoardHost, Loan, hold};
use graph_kdl::resources::Need;
use graph_process::Exit;
use graph_resources::BoardNotice;
use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(super) struct HoldArgs {
    /// Resources or pools, all taken at once
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Give up after this long, such as 10m
    #[arg(long, value_name = "TIME")]
    wait: Option<humantime::Duration>,
    /// End the hold, and the command, this long after it begins, such as 2h
    #[arg(long = "for", value_name = "TIME")]
    limit: Option<humantime::Duration>,
    /// For a repair: take a board that is out of use too, and do not reset it
    #[arg(long)]
    as_is: bool,
    /// What to run [default: $SHELL]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

/// The command starts in `folder`.
pub(super) fn main(
    host: &BoardHost,
    folder: PathBuf,
    args: &HoldArgs,
) -> Result<ExitCode, Failure> {
    let need = |name| Need {
        wait: args.wait.map(Into::into),
        limit: args.limit.map(Into::into),
        ..Need::new(name)
    };
    let shell = || vec![env::var("SHELL").unwrap_or_else(|_| "sh".to_owned())];
    let loan = Loan {
        needs: args.names.iter().map(need).collect(),
        command: if args.command.is_empty() {
            shell()
        } else {
            args.command.clone()
        },
        folder,
        as_is: args.as_is,
    };
    let mut notify = |notice| match notice {
        BoardNotice::Waiting(wait) => remark(&format!("waiting for {wait}")),
        BoardNotice::Warning(text) => remark(&format!("warning: {text}")),
    };
    let until = match (args.command.is_empty(), args.limit) {
        (true, Some(limit)) => format!(" until this shell exits, for at most {limit}"),
        (true, None) => " until this shell exits".to_owned(),
        (false, Some(limit)) => format!(" for at most {limit}"),
        (false, None) => String::new(),
    };
    let granted = |boards: &[&str]| remark(&format!("holding {}{until}", boards.join(" and ")));
    let exit = hold(host, &loan, &mut notify, granted);
    let code = match graph_build::interrupt::received().map_or(exit, |it| Ok(Exit::Signal(it)))? {
        Exit::Code(code) => code,
        Exit::Signal(signal) => 128 + signal,
        Exit::NotStarted(error) | Exit::NotRedirected(_, error) => {
            let message = format!("cannot start `{}`: {error}", loan.command[0]);
            return Err(Failure::usage(message, "check the command after `--`"));
        }
        Exit::TimedOut | Exit::Cancelled => {
            return Err(graph_resources::BoardError::Cancelled.into());
        }
    };
    Ok(ExitCode::from(code as u8))
}
