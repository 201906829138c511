//! The commands. Each keeps its own arguments in its own file.

use crate::one_target::OneTarget;
use crate::{affected, build, run};
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// A build graph and make replacement that never gives a stale result
#[derive(Parser)]
#[command(version, after_help = "Example:\n  graph build //:app")]
pub(crate) struct Cli {
    /// Start in this folder
    #[arg(short = 'C', long, global = true, value_name = "FOLDER")]
    pub directory: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    #[command(flatten)]
    pub build: build::BuildArgs,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum CliCommand {
    /// Build targets
    #[command(after_help = "Example:\n  graph build //:app cflags=-O0 -j8")]
    Build(build::BuildArgs),
    /// Run tests
    #[command(after_help = "Example:\n  graph test //kernel/... --without-tag slow")]
    Test(build::TestArgs),
    /// Run a task, or the program that a target builds
    #[command(after_help = "Example:\n  graph run //:app -- --version")]
    Run(run::RunArgs),
    /// Start a shell where a target's commands run
    #[command(after_help = "Example:\n  graph shell //:app -- env")]
    Shell(crate::shell::ShellArgs),
    /// Build again whenever an input changes
    #[command(after_help = "Example:\n  graph watch //kernel/... --test")]
    Watch(crate::watch::WatchArgs),
    /// Name the targets that a change can reach
    #[command(after_help = "Example:\n  graph affected --since main --why")]
    Affected(affected::AffectedArgs),
    /// Say why a target would run now, or else why it last ran
    #[command(after_help = "Example:\n  graph why //:app")]
    Why(OneTarget),
    /// Print what a target printed when it last ran
    #[command(after_help = "Example:\n  graph log //:objects")]
    Log(OneTarget),
    /// Show who holds each board, and who waits; lend, disable or enable one
    #[command(after_help = "Example:\n  graph resources hold board-phytiumpi")]
    Resources(crate::resources::ResourcesArgs),
    /// Measure, shrink or check the cache that all checkouts share
    #[command(after_help = "Example:\n  graph cache gc --max-size 2GB")]
    Cache(crate::cache::CacheArgs),
    /// Remove this checkout's outputs; the cache stays
    #[command(after_help = "Example:\n  graph clean")]
    Clean,
    /// Show the targets, and what each is about
    #[command(after_help = "Example:\n  graph list //kernel/...")]
    List(crate::list::ListArgs),
    /// Ask about the graph of targets
    #[command(after_help = crate::query::HELP)]
    Query(crate::query::QueryArgs),
    /// Start a project: write a graph.kdl for the sources or the build system here
    #[command(after_help = "Example:\n  graph init && graph")]
    Init,
    /// Report every mistake in the target files, and run nothing
    #[command(after_help = "Example:\n  graph check")]
    Check(crate::check::CheckArgs),
    /// Lay out the target files, keeping their comments
    #[command(after_help = "Example:\n  graph fmt --check")]
    Fmt(crate::fmt::FmtArgs),
    /// Print the compile commands, for clangd and its like
    #[command(after_help = "Example:\n  graph compdb > compile_commands.json")]
    Compdb(crate::compdb::CompdbArgs),
    /// Print a script that completes commands and labels in a shell
    #[command(after_help = "Example:\n  source <(graph completions bash)")]
    Completions(crate::completions::CompletionsArgs),
}
