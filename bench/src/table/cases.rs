//! What is timed, and what happens before.

use super::checkout::{BuildTool, Checkout};
use super::work::{Shape, Work};
use crate::timing::Sample;
use graph_cache::clock;
use std::fs::File;
use std::io;
use std::time::SystemTime;

/// In the order in which they run: each starts from the build before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Case {
    Cold,
    Nothing,
    Edit,
    TargetEdit,
    Everything,
    Touch,
    WarmCache,
    ColdShell,
    ColdScript,
    Version,
    Why,
    Query,
    List,
    Check,
    Gc,
    Affected,
}

impl Case {
    pub(super) fn title(self, shape: Shape) -> &'static str {
        match self {
            Self::Cold => "Cold",
            Self::Nothing => "Nothing to do",
            Self::Edit if shape == Shape::C => "One header edited",
            Self::Edit => "One source edited",
            Self::TargetEdit => "One target edited",
            Self::Everything => "Nothing to do, asked for as `//...`",
            Self::Touch => "Every source touched",
            Self::WarmCache => "Fresh checkout, warm cache",
            Self::ColdShell => "Cold, `sh` running `cp a b`",
            Self::ColdScript => "Cold, `sh` running `test -s a && cp a b`",
            Self::Version => "`--version`",
            Self::Why => "`why` of one target",
            Self::Query => "`query` of what reads one file",
            Self::List => "`list`",
            Self::Check => "`check`",
            Self::Gc => "`cache gc`, with nothing to remove",
            Self::Affected => "`affected`, after one edit",
        }
    }

    /// For a case that is not the usual build: `graph`'s arguments, and the nearest that ninja has.
    fn commands(self) -> Option<(&'static str, Option<&'static str>)> {
        Some(match self {
            Self::Everything => ("build //...", Some("")),
            Self::Version => ("--version", Some("--version")),
            Self::Why => ("why //p0:sum", Some("-n -d explain out/p0/sum/sum")),
            Self::Query => (
                "query rdeps(owners(src/p0/f0.txt))",
                Some("-t query src/p0/f0.txt"),
            ),
            Self::List => ("list", Some("-t targets all")),
            Self::Check => ("check", Some("-n")),
            Self::Gc => ("cache gc", Some("-t recompact")),
            Self::Affected => ("affected --since HEAD", None),
            _ => return None,
        })
    }

    pub(super) fn suits(self, shape: Shape) -> bool {
        match self {
            Self::Cold | Self::Nothing | Self::Edit | Self::Touch | Self::WarmCache => true,
            Self::TargetEdit | Self::ColdShell | Self::ColdScript => shape != Shape::C,
            // The other commands name the targets of one shape.
            _ => shape == Shape::Packages,
        }
    }

    /// `None` where a tool has no such thing.
    pub(super) fn run(
        self,
        checkout: &Checkout,
        work: &dyn Work,
        jobs: usize,
    ) -> Option<io::Result<Sample>> {
        match (self.commands(), checkout.tool) {
            // make does not notice that a command changed.
            (None, BuildTool::Make) if self == Self::TargetEdit => None,
            (None, _) => Some(checkout.build(work, jobs)),
            (Some((arguments, _)), BuildTool::Graph)
            | (Some((_, Some(arguments))), BuildTool::Ninja) => Some(checkout.ask(arguments)),
            (Some(_), _) => None,
        }
    }

    /// Whether some tool runs every action.
    pub(super) fn is_slow(self) -> bool {
        self.commands().is_none() && !matches!(self, Self::Nothing | Self::Edit | Self::TargetEdit)
    }

    /// Whether a tool runs every action here, only because it has no cache.
    pub(super) fn is_cold_for(self, tool: BuildTool) -> bool {
        matches!(self, Self::Touch | Self::WarmCache)
            && matches!(tool, BuildTool::Ninja | BuildTool::Make)
    }

    /// Whether each round changes what is built.
    pub(super) fn is_edit(self) -> bool {
        matches!(self, Self::Edit | Self::TargetEdit)
    }

    /// Comes once, before the rounds.
    pub(super) fn set_up(
        self,
        checkout: &Checkout,
        work: &dyn Work,
        jobs: usize,
    ) -> io::Result<()> {
        match (self, checkout.tool) {
            // The first such request is a new one, and so has something to do.
            (Self::Everything, BuildTool::Graph) => {
                self.run(checkout, work, jobs).transpose().map(drop)
            }
            (Self::Affected, BuildTool::Graph) => checkout.commit(),
            _ => Ok(()),
        }
    }

    /// Comes before each run.
    pub(super) fn prepare(
        self,
        checkout: &mut Checkout,
        work: &dyn Work,
        round: usize,
    ) -> io::Result<()> {
        match self {
            Self::Cold | Self::WarmCache => checkout.discard_outputs(self == Self::Cold),
            Self::ColdShell | Self::ColdScript => checkout
                .discard_outputs(true)
                .and_then(|()| checkout.write_manifests(work)),
            Self::TargetEdit => checkout.write_manifests(work),
            Self::Edit => {
                // make and ninja miss an edit that is no newer than the last output.
                clock::wait_past(clock::now());
                work.write_edit(&checkout.root())
            }
            Self::Touch => work.sources().iter().try_for_each(|path| {
                File::open(checkout.root().join(path))?.set_modified(SystemTime::now())
            }),
            Self::Affected if round == 0 && checkout.tool == BuildTool::Graph => {
                work.write_edit(&checkout.root())
            }
            _ => Ok(()),
        }
    }
}
