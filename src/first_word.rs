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
    let mut words = without_bare_j(env::args_os().collect());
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

/// As with make, `-j` takes the next word only if that is a number. Alone, it leaves the default.
fn without_bare_j(mut words: Vec<OsString>) -> Vec<OsString> {
    let options = words.iter().position(|word| word == "--");
    for at in (1..options.unwrap_or(words.len())).rev() {
        let next = words.get(at + 1).and_then(|word| word.to_str());
        if next.is_some_and(|word| word.parse::<f64>().is_ok_and(f64::is_finite)) {
            continue;
        }
        let word = words[at].to_str().unwrap_or_default();
        match word.strip_prefix('-').and_then(|it| it.strip_suffix('j')) {
            _ if matches!(word, "-j" | "--jobs") => _ = words.remove(at),
            Some(flags) if flags.chars().all(|flag| "knBv".contains(flag)) => {
                words[at] = format!("-{flags}").into();
            }
            _ => {}
        }
    }
    words
}

/// The better explanation of a failure, if the word is no target and is close to a command.
pub(crate) fn misspelt(word: &str) -> Option<Failure> {
    let top = Cli::command();
    let commands = top.get_subcommands().map(|command| command.get_name());
    let message = format!("`{word}` is neither a command nor a target");
    let mut mistake = Diagnostic::new(message, &Span::default()).suggest(word, commands);
    mistake.help = Some(mistake.help?.replacen('`', "`graph ", 1));
    let is_target = || root::of_every_target(|head| vec![head.name()]).map(|it| it.contains(word));
    let is_known = top.find_subcommand(word).is_some()
        || match is_target() {
            Ok(is_target) => is_target,
            // A mistake in a file may be hiding the target.
            Err(Failure::Invalid(mistakes)) => mistakes.iter().any(|it| it.span.file.is_some()),
            Err(_) => true,
        };
    (!is_known).then(|| mistake.into())
}
