//! Times a real project under `graph`, under its own build, and under compiler caches.

mod builder;
#[cfg(test)]
mod tests;

use crate::edit::{Edit, Language};
use crate::{cells, files, name, timing};
use builder::{Builder, Peer};
use clap::ValueEnum;
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  graph-bench project ../app --edit src/main.rs --label //:app --build 'cargo build' --with plain,kache"
)]
pub(crate) struct ProjectArgs {
    /// A checkout with a graph.kdl, in which nothing has been built. It is only copied.
    folder: PathBuf,
    /// The Rust, C or C++ source to edit, relative to the folder
    #[arg(long, value_name = "FILE")]
    edit: PathBuf,
    /// What graph builds
    #[arg(long)]
    label: String,
    /// The project's own build, as a shell command
    #[arg(long, value_name = "COMMAND")]
    build: String,
    /// A shell command that comes before --build in a fresh checkout, and is timed with it
    #[arg(long, value_name = "COMMAND")]
    configure: Option<String>,
    /// What the project's own build runs with. A cache must be on PATH.
    #[arg(long, value_delimiter = ',', default_value = "plain")]
    with: Vec<Peer>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    cases: Vec<ProjectCase>,
    #[arg(long, default_value = "target/release/graph")]
    graph: PathBuf,
    /// Runs of a case in a checkout that is built already; the table gives the median
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// Runs of a case in a fresh checkout with a warm cache
    #[arg(long, default_value = "3")]
    fresh_runs: NonZeroUsize,
    /// Runs of the cold build
    #[arg(long, default_value = "3")]
    cold_runs: NonZeroUsize,
}

/// In the order in which they run: each starts from the build before it.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProjectCase {
    Cold,
    Nothing,
    Edit,
    SamePath,
    OtherPath,
}

impl ProjectCase {
    fn title(self) -> &'static str {
        match self {
            Self::Cold => "Cold",
            Self::Nothing => "Nothing to do",
            Self::Edit => "One file edited in place",
            Self::SamePath => "Fresh checkout, warm cache, one file edited",
            Self::OtherPath => "The same at another path",
        }
    }

    fn runs(self, args: &ProjectArgs) -> usize {
        match self {
            Self::Cold => args.cold_runs.get(),
            Self::Nothing | Self::Edit => args.runs.get(),
            Self::SamePath | Self::OtherPath => args.fresh_runs.get(),
        }
    }
}

pub(crate) fn run(args: &ProjectArgs) -> io::Result<()> {
    let language = check(args)?;
    let folder = tempfile::tempdir()?;
    // Dropped before the folder, which holds the sockets of their daemons.
    let mut builders = Vec::new();
    for peer in [None]
        .into_iter()
        .chain(args.with.iter().copied().map(Some))
    {
        let home = folder.path().join(builders.len().to_string());
        builders.push(Builder::new(args, peer, home)?);
    }
    let others = cells::headings(args.with.iter().copied().map(name));
    println!("| Case | graph |{others} Calls run | Calls cached |");
    println!("|---|--:|{}", "--:|--:|".repeat(args.with.len() + 1));

    let mut edit = Edit::new(language);
    for &case in ProjectCase::value_variants() {
        let is_wanted = args.cases.is_empty() || args.cases.contains(&case);
        // The other cases need one cold build to fill the caches.
        let runs = if is_wanted {
            case.runs(args)
        } else {
            usize::from(case == ProjectCase::Cold)
        };
        let mut samples = vec![Vec::new(); builders.len()];
        let mut calls = Vec::new();
        for round in 0..runs {
            if case != ProjectCase::Nothing {
                edit = Edit::new(language);
            }
            for turn in timing::turns(builders.len(), round) {
                samples[turn].push(builders[turn].measure(case, &edit)?);
            }
            calls.push(builders[0].calls()?);
        }
        if is_wanted {
            println!(
                "| {} |{}{}{}",
                case.title(),
                cells::times(&cells::medians(samples)),
                cells::range(calls.iter().map(|calls| calls.executed)),
                cells::range(calls.iter().map(|calls| calls.cached)),
            );
        }
    }
    Ok(())
}

/// Refuses what would give a misleading table, before anything slow has run.
fn check(args: &ProjectArgs) -> io::Result<Language> {
    let refuse = |message: String| Err(io::Error::other(message));
    let (folder, file) = (args.folder.display(), args.edit.display());
    files::require_inside(&args.folder, &args.edit, "--edit")?;
    if let Some(built) = ["graph-out", "target/CACHEDIR.TAG"]
        .into_iter()
        .find(|path| args.folder.join(path).exists())
    {
        return refuse(format!(
            "{folder} has {built}: use a checkout in which nothing has been built"
        ));
    }
    let Some(language) = Language::of(&args.edit) else {
        return refuse(format!(
            "cannot edit {file}: choose a Rust, C or C++ source"
        ));
    };
    match args.with.iter().find(|peer| !peer.caches(language)) {
        Some(&peer) => refuse(format!(
            "{} is not set up to cache {file}: take it out of --with",
            name(peer)
        )),
        None => Ok(language),
    }
}
