//! Times `graph` beside other build tools, and prints Markdown tables.
//!
//! The tools take turns, so a machine that slows down slows all of them.

mod cells;
mod edit;
mod files;
mod project;
mod table;
mod timing;

use clap::{Parser, ValueEnum};
use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Parser)]
#[command(about, args_override_self = true)]
enum Benchmark {
    /// Times generated work and a C project beside ninja
    Table(table::TableArgs),
    /// Times a real project beside its own build and compiler caches
    Project(project::ProjectArgs),
}

fn main() -> ExitCode {
    let result = match Benchmark::parse() {
        Benchmark::Table(args) => table::run(&args),
        Benchmark::Project(args) => project::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn name(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}
