//! The argument of the commands that are about one target.

use crate::failure::Failure;
use crate::root;
use graph_kdl::Pattern;
use graph_plan::{Planner, Selection, Workspace};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct OneTarget {
    /// The target, and variables as NAME=value
    #[arg(value_name = "LABEL", required = true)]
    pub words: Vec<String>,
}

/// A workspace that has been entered.
pub(crate) struct Entered {
    /// The folder that the user is in.
    pub here: PathBuf,
    pub planner: Planner,
    /// One, which is no wildcard.
    pub patterns: Vec<Pattern>,
}

impl OneTarget {
    pub(crate) fn enter(&self) -> Result<Entered, Failure> {
        let here = root::enter()?;
        let (planner, patterns) = root::planner_for(&self.words)?;
        match patterns[..] {
            [Pattern::Exact(_) | Pattern::Name(_)] => Ok(Entered {
                here,
                planner,
                patterns,
            }),
            _ => Err(Failure::usage(
                "this command takes one target",
                "name it as `//package:name`",
            )),
        }
    }

    /// For a command that only reads. `read` is given the target's label.
    pub(crate) fn inspect<T>(
        &self,
        read: impl FnOnce(&Workspace<'_>, &str) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Entered {
            planner, patterns, ..
        } = self.enter()?;
        root::inspect(planner, |workspace| {
            let plan = workspace.plan(&Selection {
                patterns,
                ..Selection::default()
            })?;
            read(workspace, plan[plan.requested[0]].label)
        })
    }
}
