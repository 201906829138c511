//! What happens before a timed build.

use crate::checkout::{Checkout, Tool};
use crate::work::Work;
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
        }
    }

    /// Whether some tool runs every action.
    pub(crate) fn is_slow(self) -> bool {
        !matches!(self, Self::Nothing | Self::Edit | Self::TargetEdit)
    }

    /// make does not notice that a command changed.
    pub(crate) fn applies_to(self, tool: Tool) -> bool {
        (self, tool) != (Self::TargetEdit, Tool::Make)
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
            Self::Nothing => Ok(()),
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
        }
    }
}
