//! `graph affected`.

use crate::failure::Failure;
use crate::{build, root};
use graph_affected::github::{self, Selected};
use graph_affected::{Affected, Reason, axci};
use graph_plan::{Purpose, Selection};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct AffectedArgs {
    /// Compare the working tree with the merge base of this commit and HEAD
    #[arg(long, value_name = "REF")]
    since: String,
    /// Targets to choose from [default: //...], and variables as NAME=value
    #[arg(value_name = "PATTERN")]
    words: Vec<String>,
    /// Take only tests
    #[arg(long)]
    tests: bool,
    #[command(flatten)]
    tags: build::Tags,
    /// Print the names of the crates whose tests are affected
    #[arg(long, conflicts_with_all = ["tests", "tags", "without_tags"])]
    crates: bool,
    /// Decide by axci's rules, and print its output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["crates", "tests", "tags", "without_tags"])]
    rules: Option<PathBuf>,
    /// Add the chain from a change to each
    #[arg(long)]
    why: bool,
    /// [default: labels, or json with --rules]
    #[arg(long)]
    format: Option<OutputFormat>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    /// One a line
    Labels,
    /// One document
    Json,
    /// Step outputs and a step summary for GitHub Actions
    Github,
}

#[derive(Serialize)]
struct AffectedJson<'a> {
    skip_all: bool,
    targets: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasons: Option<BTreeMap<&'a str, &'a Reason>>,
}

pub(crate) fn main(args: &AffectedArgs) -> Result<ExitCode, Failure> {
    let here = root::enter()?;
    let (patterns, overrides) = root::patterns_and_overrides(&args.words)?;
    if !patterns.is_empty() && (args.crates || args.rules.is_some()) {
        return Err(Failure::usage(
            "patterns choose targets, which `--crates` and `--rules` do not print",
            "leave the patterns out",
        ));
    }
    let rules = args
        .rules
        .as_ref()
        .map(|file| axci::AxciRules::read(&here.join(file).to_string_lossy()))
        .transpose()?;
    let mut selection = Selection {
        patterns,
        purpose: if args.tests {
            Purpose::Test
        } else {
            Purpose::Any
        },
        ..Selection::default()
    };
    args.tags.narrow(&mut selection);
    let selection = Some(&selection).filter(|_| rules.is_none() && !args.crates);
    let affected = Affected::with_selection(root::current()?, &args.since, overrides, selection)?;
    let format = args.format.unwrap_or(if rules.is_some() {
        OutputFormat::Json
    } else {
        OutputFormat::Labels
    });
    let named = |(name, reason)| Selected {
        name,
        reason,
        ..Selected::default()
    };
    let entries = match &rules {
        Some(rules) => rules.select(&affected)?.into_iter().map(named).collect(),
        None if args.crates => affected.crates()?.into_iter().map(named).collect(),
        None => affected.selected(format == OutputFormat::Github)?,
    };
    let text = match format {
        OutputFormat::Labels => entries.iter().map(|entry| line(entry, args.why)).collect(),
        OutputFormat::Json => document(&entries, args.why || rules.is_none()),
        OutputFormat::Github => for_github(args, &affected, &entries)?,
    };
    io::stdout().write_all(text.as_bytes())?;
    // The process is about to end, which frees it faster.
    std::mem::forget(affected);
    Ok(ExitCode::SUCCESS)
}

fn line(entry: &Selected, why: bool) -> String {
    match why {
        true => format!(
            "{}  {}\n",
            entry.name,
            entry.reason.join(" -> ").replace(char::is_control, " ")
        ),
        false => format!("{}\n", entry.name),
    }
}

fn document(entries: &[Selected], with_reasons: bool) -> String {
    let document = AffectedJson {
        skip_all: entries.is_empty(),
        targets: entries.iter().map(|entry| entry.name.as_str()).collect(),
        reasons: with_reasons.then(|| {
            entries
                .iter()
                .map(|entry| (entry.name.as_str(), &entry.reason))
                .collect()
        }),
    };
    serde_json::to_string(&document).expect("plain data serialises") + "\n"
}

/// Writes the files that GitHub names, and returns the outputs for the log.
fn for_github(
    args: &AffectedArgs,
    affected: &Affected,
    entries: &[Selected],
) -> Result<String, Failure> {
    let (key, mode) = match args.rules {
        Some(_) => ("target", "axci targets"),
        None if args.crates => ("crate", "crates"),
        None => ("target", "targets"),
    };
    let outputs = github::outputs(key, entries);
    let summary = github::summary(mode, &args.since, affected.base(), entries);
    for (variable, text) in [
        ("GITHUB_OUTPUT", &outputs),
        ("GITHUB_STEP_SUMMARY", &summary),
    ] {
        if let Some(file) = std::env::var_os(variable).filter(|file| !file.is_empty()) {
            let written = File::options()
                .append(true)
                .create(true)
                .open(file)
                .and_then(|mut file| file.write_all(text.as_bytes()));
            written.map_err(|error| {
                Failure::Infrastructure(format!("cannot write to ${variable}: {error}"))
            })?;
        }
    }
    Ok(outputs)
}
