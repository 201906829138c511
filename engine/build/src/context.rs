//! What one pass over a plan is given. Nothing here says how far the pass has come: only the
//! scheduler knows that.

use crate::boards::Boards;
use crate::cache::Caches;
use crate::outputs::Finished;
use crate::remote::RemoteClient;
use crate::shard::Shares;
use crate::tools::ToolCache;
use crate::{Cancel, Event, Request, Sink};
use graph_action::Share;
use graph_cache::BuildDatabase;
use graph_exec::{Host, Visit};
use graph_kdl::Kind;
use graph_plan::{NodeId, Plan, Workspace};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::time::SystemTime;

pub(crate) struct Context<'a> {
    pub request: &'a Request,
    pub workspace: &'a Workspace<'a>,
    pub plan: &'a Plan<'a>,
    pub database: &'a BuildDatabase,
    pub host: &'a Host,
    pub tools: &'a ToolCache<'a>,
    pub caches: &'a Caches<'a>,
    pub remote: Option<&'a RemoteClient>,
    pub finished: Finished<'a>,
    pub boards: Boards,
    /// The targets whose outputs must be on disk.
    pub wanted: Vec<bool>,
    pub shares: Shares<'a>,
    pub began: SystemTime,
    pub sink: Sink<'a>,
    pub cancel: &'a Cancel,
    /// A failure has ended the build, so nothing more starts or waits.
    pub stopped: &'a Cancel,
    /// The targets whose actions have started, and may have written anywhere.
    pub ran_unconfined: Mutex<FxHashSet<NodeId>>,
}

impl Context<'_> {
    /// What the command line adds to a target's commands.
    pub(crate) fn arguments_for(&self, id: graph_plan::NodeId) -> &[String] {
        let takes = matches!(self.plan[id].kind, Kind::Task | Kind::Test);
        let arguments = &self.request.arguments;
        match takes && !arguments.is_empty() && self.plan.requested.contains(&id) {
            true => arguments,
            false => &[],
        }
    }

    /// Its test programs that run here, if other shards run the rest.
    pub(crate) fn share_of(&self, id: NodeId) -> Option<&Share> {
        self.shares.get(self.plan[id].label)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.is_cancelled() || self.cancel.is_cancelled()
    }

    /// What a person runs in this target's place.
    pub(crate) fn visit_to(&self, id: NodeId) -> Option<&Visit> {
        let visit = self.request.visit.as_ref();
        visit.filter(|_| !self.request.dry_run && self.plan.requested.contains(&id))
    }

    /// It runs alone, after the pass's other work.
    pub(crate) fn takes_terminal(&self, id: NodeId) -> bool {
        self.plan[id].kind == Kind::Task && !self.request.dry_run || self.visit_to(id).is_some()
    }

    /// A failed test stops only what depends on it.
    pub(crate) fn note_failure(&self, kind: Kind) {
        if !self.request.keep_going && kind != Kind::Test {
            self.stopped.cancel();
        }
    }

    pub(crate) fn warn(&self, text: &str) {
        (self.sink)(&Event::Warning(text));
    }
}
