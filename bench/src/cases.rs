//! What is timed, and what happens before.

use crate::checkout::{Checkout, Tool};
use crate::timing::Sample;
use crate::work::{Shape, Work};
use std::fs::File;
use std::io;
use std::time::SystemTime;

/// In the order in which they run: each starts from the build before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Case {
    Cold,
    Nothing,
    Edit,
    TargetEdit,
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
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Cold => "Cold",
            Self::Nothing => "Nothing to do",
            Self::Edit => "One source edited",
            Self::TargetEdit => "One target edited",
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

    /// For a case that is no build: `graph`'s arguments, and the nearest that ninja has.
    fn commands(self) -> Option<(&'static str, Option<&'static str>)> {
        Some(match self {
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

    /// The other commands name the targets of one shape.
    pub(crate) fn suits(self, shape: Shape) -> bool {
        self.commands().is_none() || shape == Shape::Packages
    }

    /// `None` where a tool has no such thing.
    pub(crate) fn run(
        self,
        checkout: &Checkout,
        work: &Work,
        jobs: usize,
    ) -> Option<io::Result<Sample>> {
        match (self.commands(), checkout.tool) {
            // make does not notice that a command changed.
            (None, Tool::Make) if self == Self::TargetEdit => None,
            (None, _) => Some(checkout.build(work, jobs)),
            (Some((arguments, _)), Tool::Graph) | (Some((_, Some(arguments))), Tool::Ninja) => {
                Some(checkout.ask(arguments))
            }
            (Some(_), _) => None,
        }
    }

    /// Whether some tool runs every action.
    pub(crate) fn is_slow(self) -> bool {
        self.commands().is_none() && !matches!(self, Self::Nothing | Self::Edit | Self::TargetEdit)
    }

    /// Changes the work, once for all tools.
    pub(crate) fn change(self, work: &mut Work, round: usize) {
        match self {
            Self::TargetEdit => {
                let package = if work.goal.is_some() {
                    0
                } else {
                    round * 7 % work.packages.len()
                };
                work.packages[package].targets[0].edition = Some(round + 1);
            }
            Self::ColdShell => work.in_shell = true,
            Self::ColdScript => (work.in_shell, work.needs_shell) = (true, true),
            _ => {}
        }
    }

    pub(crate) fn prepare(
        self,
        checkout: &mut Checkout,
        work: &Work,
        round: usize,
    ) -> io::Result<()> {
        match self {
            Self::Cold | Self::WarmCache => checkout.discard_outputs(self == Self::Cold),
            Self::ColdShell | Self::ColdScript => checkout
                .discard_outputs(true)
                .and_then(|()| checkout.write_manifests(work)),
            Self::TargetEdit => checkout.write_manifests(work),
            Self::Edit => {
                let package = &work.packages[if work.goal.is_some() {
                    0
                } else {
                    round * 13 % work.packages.len()
                }];
                work.write_source(
                    &checkout.root().join(package.source(0)),
                    u64::MAX - round as u64,
                )
            }
            Self::Touch => work.sources().iter().try_for_each(|path| {
                File::open(checkout.root().join(path))?.set_modified(SystemTime::now())
            }),
            Self::Affected if round == 0 && checkout.tool == Tool::Graph => {
                checkout.commit()?;
                Self::Edit.prepare(checkout, work, round)
            }
            _ => Ok(()),
        }
    }
}
