//! The first word of a command line is a command, or else a target to build.

use crate::cli::Cli;
use crate::failure::Failure;
use crate::root;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches};
use graph_kdl::{Diagnostic, Span};
use std::env;
use std::ffi::OsString;

/// Ends the process for `--help`, and for a mistake that is not in the first word.
pub(crate) fn parse() -> Result<Cli, Failure> {
    let mut words: Vec<OsString> = env::args_os().collect();
    let read = |words: &[OsString]| Cli::command().try_get_matches_from(words);
    let mut matches = match read(&words) {
        Ok(matches) => matches,
        Err(error) => match words.get(1).and_then(|word| misspelt(word.to_str()?)) {
            Some(failure) if error.use_stderr() => return Err(failure),
            _ => error.exit(),
        },
    };
    // In `graph -j4 test`, the option is the command's, and not the implied `build`'s.
    if let Some(name) = matches.subcommand_name() {
        let is_given = |id: &clap::Id| {
            id != "directory" && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine)
        };
        if matches.ids().any(is_given)
            && let Some(at) =
                (1..words.len()).find(|&at| words[at] == name && read(&words[..at]).is_ok())
        {
            words[1..=at].rotate_right(1);
            matches = read(&words).unwrap_or_else(|error| error.exit());
        }
    }
    Ok(Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit()))
}

/// The better explanation of a failure, if the word is no target and is close to a command.
pub(crate) fn misspelt(word: &str) -> Option<Failure> {
    let top = Cli::command();
    let commands = top.get_subcommands().map(|command| command.get_name());
    let message = format!("`{word}` is neither a command nor a target");
    let mut mistake = Diagnostic::new(message, &Span::default()).suggest(word, commands);
    mistake.help = Some(mistake.help?.replacen('`', "`graph ", 1));
    let is_target = || {
        root::enter()?;
        let (planner, _) = root::planner_for(&[])?;
        root::inspect(planner, |workspace| {
            let plan = workspace.plan(&graph_plan::Selection {
                purpose: graph_plan::Purpose::Inspect,
                ..Default::default()
            })?;
            Ok(plan.heads().iter().any(|head| head.name() == word))
        })
    };
    let is_known = top.find_subcommand(word).is_some()
        || match is_target() {
            Ok(is_target) => is_target,
            // A mistake in a file may be hiding the target.
            Err(Failure::Invalid(mistakes)) => mistakes.iter().any(|it| it.span.file.is_some()),
            Err(_) => true,
        };
    (!is_known).then(|| mistake.into())
}
