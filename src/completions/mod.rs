//! `graph completions`. Each shell's script only hands the words typed so far back to `graph`, so
//! it never goes out of date, and offers files where `graph` offers nothing.

use crate::failure::Failure;
use crate::root;
use clap::{Arg, Command};
use graph_kdl::Kind;
use graph_plan::Head;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    /// The shell to print a script for
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn main(args: &CompletionsArgs) -> Result<ExitCode, Failure> {
    let script = match args.shell {
        Shell::Bash => include_str!("graph.bash"),
        Shell::Zsh => include_str!("graph.zsh"),
        Shell::Fish => include_str!("graph.fish"),
    };
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// `graph internal complete WORD…` prints what the last word may become.
pub(crate) fn complete(mut top: Command, words: &[String]) -> ExitCode {
    let Some((begun, before)) = words.split_last() else {
        return ExitCode::SUCCESS;
    };
    // In a query, a label follows a bracket.
    let (kept, begun) = begun.split_at(begun.rfind(['(', ' ']).map_or(0, |at| at + 1));
    top.build();
    let lines: String = (Position::after(&top, before).offers(begun).iter())
        .filter(|offer| offer.starts_with(begun))
        .map(|offer| format!("{kept}{offer}\n"))
        .collect();
    _ = io::stdout().write_all(lines.as_bytes());
    ExitCode::SUCCESS
}

/// Where some words leave the command line.
struct Position<'c> {
    command: &'c Command,
    /// The option whose value comes next.
    option: Option<&'c Arg>,
    operands: usize,
    folder: Option<&'c Path>,
    is_past_options: bool,
}

impl<'c> Position<'c> {
    fn after(top: &'c Command, words: &'c [String]) -> Self {
        let mut at = Self {
            command: top,
            option: None,
            operands: 0,
            folder: None,
            is_past_options: words.iter().any(|word| word == "--"),
        };
        for word in words {
            let subcommand = at
                .command
                .find_subcommand(word)
                .filter(|_| at.operands == 0);
            if let Some(option) = at.option.take() {
                at.folder = (option.get_short() == Some('C'))
                    .then(|| Path::new(word))
                    .or(at.folder);
            } else if word.starts_with('-') {
                let mut options = at.command.get_arguments();
                at.option = options.find(|it| it.get_action().takes_values() && is_named(it, word));
            } else if let Some(subcommand) = subcommand {
                at.command = subcommand;
            } else {
                at.operands += 1;
            }
        }
        at
    }

    fn offers(&self, begun: &str) -> BTreeSet<String> {
        if self.is_past_options {
            return BTreeSet::new();
        }
        if let Some(option) = self.option {
            return self.values(option, begun);
        }
        if begun.starts_with('-') {
            let options = self.command.get_arguments().filter(|it| !it.is_hide_set());
            return options
                .filter_map(|it| Some(format!("--{}", it.get_long()?)))
                .collect();
        }
        let operand = self
            .command
            .get_positionals()
            .take(self.operands + 1)
            .last();
        let mut offers = operand.map(|it| self.values(it, begun)).unwrap_or_default();
        let subcommands = self
            .command
            .get_subcommands()
            .filter(|_| self.operands == 0);
        offers.extend(
            subcommands
                .filter(|it| !it.is_hide_set())
                .map(|it| it.get_name().into()),
        );
        offers
    }

    fn values(&self, arg: &Arg, begun: &str) -> BTreeSet<String> {
        let name = arg.get_value_names().and_then(|names| names.first());
        match name.map(|name| name.as_str()) {
            Some("PATTERN" | "LABEL" | "EXPRESSION") => self.of_targets(|head| {
                let suits = self.command.get_name() != "test"
                    || matches!(head.kind, Kind::Test | Kind::Group);
                let is_bare = !begun.is_empty() && !begun.starts_with('/');
                let word = if is_bare { head.name() } else { head.label };
                Vec::from_iter(suits.then_some(word))
            }),
            Some("TAG") => self.of_targets(|head| head.tags.clone()),
            _ => (arg.get_possible_values().iter())
                .map(|it| it.get_name().into())
                .collect(),
        }
    }

    /// Nothing where the workspace has a mistake: a prompt is no place to report it.
    fn of_targets(&self, words: impl for<'a> Fn(&Head<'a>) -> Vec<&'a str>) -> BTreeSet<String> {
        (root::start_in(self.folder))
            .and_then(|()| root::of_every_target(words))
            .unwrap_or_default()
    }
}

fn is_named(option: &Arg, word: &str) -> bool {
    match word.strip_prefix("--") {
        Some(long) => option.get_long() == Some(long),
        None => option
            .get_short()
            .is_some_and(|short| word == format!("-{short}")),
    }
}
