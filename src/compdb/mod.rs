//! `graph compdb`: the compilation database that clangd and its like read.

mod script;

use crate::failure::Failure;
use crate::{overwrite, render, root};
use graph_plan::layout::split;
use graph_plan::{Purpose, Selection};
use serde::Serialize;
use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const COMPILERS: [&str; 9] = [
    "cc", "c++", "gcc", "g++", "clang", "clang++", "icx", "icpx", "nvcc",
];
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "env", "exec"];
const SOURCES: [&str; 11] = [
    "c", "cc", "cpp", "cxx", "c++", "C", "m", "mm", "s", "S", "cu",
];
/// Options whose value is a file that is not compiled by itself.
const TAKE_FILES: [&str; 5] = ["-o", "-include", "-imacros", "-MF", "-MT"];

#[derive(clap::Args)]
pub(crate) struct CompdbArgs {
    /// Which targets, with all that they depend on, and variables as NAME=value [default: all]
    #[arg(value_name = "PATTERN")]
    words: Vec<String>,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct CompileCommand<'e> {
    directory: &'e Path,
    file: &'e str,
    arguments: &'e [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'e str>,
}

pub(crate) fn main(args: &CompdbArgs) -> Result<ExitCode, Failure> {
    if let Some(file) = &args.output {
        overwrite::check("--output", file, |start| {
            start.trim() == "[]" || start.starts_with('[') && start.contains(r#""directory""#)
        })?;
    }
    let here = root::enter()?;
    let (planner, patterns) = root::planner_for(&args.words)?;
    let selection = Selection {
        patterns,
        purpose: Purpose::Inspect,
        ..Selection::default()
    };
    let planned = root::inspect(planner, |workspace| {
        Ok(graph_build::planned_commands(
            &root::current()?,
            workspace,
            &workspace.plan(&selection)?,
        )?)
    })?;
    let scripts = planned.scripts.iter().flat_map(|(folder, text)| {
        let commands = script::simple_commands(text).into_iter();
        commands.map(|words| (folder.clone(), words))
    });
    let commands = Vec::from_iter(planned.runs.into_iter().chain(scripts));
    let declared = commands
        .iter()
        .flat_map(|(folder, it)| entries(it, Path::new(folder)));
    let seen = planned
        .compiles
        .iter()
        .flat_map(|it| entries(&it.args, Path::new(&it.folder)));
    let (mut entries, mut listed) = (Vec::from_iter(declared.chain(seen)), HashSet::new());
    entries.retain(|it| listed.insert((it.directory, it.file, it.output)));
    if entries.is_empty() {
        render::remark(
            "warning: no command starts a C or C++ compiler on a source file; what make or CMake compiles is listed once it has been built",
        );
    }
    let json = serde_json::to_string_pretty(&entries).map_err(io::Error::from)? + "\n";
    match &args.output {
        Some(file) => fs::write(here.join(file), json).map_err(|error| {
            Failure::Infrastructure(format!("cannot write `{}`: {error}", file.display()))
        })?,
        None => io::stdout().write_all(json.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// One for each source that a command compiles.
fn entries<'e>(command: &'e [String], directory: &'e Path) -> Vec<CompileCommand<'e>> {
    let is_wrapper = |word: &&String| LAUNCHERS.contains(&split(word).1) || word.contains('=');
    let arguments = &command[command.iter().take_while(is_wrapper).count()..];
    if !arguments
        .first()
        .is_some_and(|program| is_compiler(program))
    {
        return Vec::new();
    }
    let pairs = || arguments.windows(2).map(|pair| (&*pair[0], &*pair[1]));
    let output = pairs().find(|(option, _)| *option == "-o").map(|it| it.1);
    let sources = pairs().filter(|(before, word)| {
        let is_source = word
            .rsplit_once('.')
            .is_some_and(|it| SOURCES.contains(&it.1));
        is_source && !word.starts_with('-') && !TAKE_FILES.contains(before)
    });
    sources
        .map(|(_, file)| CompileCommand {
            directory,
            file,
            arguments,
            output,
        })
        .collect()
}

/// Such as `cc`, `clang++-18` or `/opt/bin/riscv64-linux-gnu-gcc`.
fn is_compiler(program: &str) -> bool {
    let name = split(program).1;
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    name.rsplit('-')
        .next()
        .is_some_and(|last| COMPILERS.contains(&last))
}
