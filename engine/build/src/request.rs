//! What the user asked for.

use graph_kdl::Kind;
use graph_plan::{NodeId, Plan, Selection};

/// What to build, and how.
#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    /// Each picks some of the plan's requested targets, and the rest are dropped.
    pub filters: Vec<Filter>,
    /// It takes its share of what the filters leave.
    pub shard: Option<crate::Shard>,
    /// With none, the number of a make above, or else of the cores.
    pub jobs: Option<usize>,
    pub keep_going: bool,
    /// Say what would run, and record nothing.
    pub dry_run: bool,
    pub force: Force,
    /// Put the outputs of all dependencies on disk too, for a program that is about to run.
    pub with_dependencies: bool,
    pub remote: RemoteRequest,
    /// Standard output is for a document, so tasks print to standard error.
    pub stdout_is_taken: bool,
    /// For the requested task, or tests. Tests also need [`Force::Tests`].
    pub arguments: Vec<String>,
    /// Runs in place of the requested target, of which nothing is recorded.
    pub visit: Option<graph_exec::Visit>,
}

/// `--remote`, `--remote-write` and `--remote-exec`.
#[derive(Clone, Debug, Default)]
pub struct RemoteRequest {
    pub url: Option<String>,
    pub write: bool,
    pub execute: bool,
}

/// Picks from a plan's requested targets.
pub type Filter = Box<dyn Fn(&Plan<'_>) -> Vec<NodeId> + Sync>;

/// What runs although it is cached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Force {
    #[default]
    Nothing,
    Tests,
    Everything,
}

impl Force {
    pub(crate) fn applies_to(self, kind: Kind) -> bool {
        self == Self::Everything || (self, kind) == (Self::Tests, Kind::Test)
    }
}
