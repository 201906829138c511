//! Shares the output folders with the other builds in a checkout.

use super::{Finished, Listing};
use crate::claims;
use crate::locks::{Aside, InUse, LockMode, TargetLock};
use graph_action::{ActionError, ErrorContext};
use graph_plan::NodeId;
use graph_plan::layout::{OUT, out_folder};
use graph_process::clear_way;
use rustc_hash::FxHashMap;

/// How a build has a target's output folder.
pub(crate) enum FolderAccess<'a> {
    /// It may change it. A dry run has no lock, and changes nothing.
    Exclusive(Option<TargetLock<'a>>),
    /// Another build is reading there, and has left it just as this one wants it.
    Shared,
}

impl<'a> Finished<'a> {
    /// Waits until this build may change a target's folder, or until `is_as_wanted` finds that it
    /// need not.
    pub(crate) fn take_turn(
        &self,
        id: NodeId,
        aside: Aside<'_>,
        mut is_as_wanted: impl FnMut() -> bool,
    ) -> Result<FolderAccess<'a>, ActionError> {
        // A task without outputs may run beside itself.
        let is_guarded = self.plan[id].has_outputs || self.plan[id].kind != graph_kdl::Kind::Task;
        let (Some(locks), label) = (self.locks.filter(|_| is_guarded), self.plan[id].label) else {
            return Ok(FolderAccess::Exclusive(None));
        };
        // What readers have there changes only by way of a writer.
        let (mut turn, mut may_have_changed) = (None, true);
        let mut attempt = || {
            turn = locks
                .try_take(label, LockMode::Exclusive)?
                .map(|guard| FolderAccess::Exclusive(Some(guard)));
            if turn.is_none() {
                let reading = locks.try_take(label, LockMode::Shared)?;
                turn = (reading.is_some() && may_have_changed && is_as_wanted())
                    .then_some(FolderAccess::Shared);
                may_have_changed = reading.is_none();
            }
            std::io::Result::Ok(turn.is_some())
        };
        if !attempt().cannot("lock the checkout")? {
            let mut waited = Ok(());
            aside(&mut || {
                waited = locks.wait(
                    &format!("another graph that is using {label}"),
                    &mut attempt,
                )
            });
            waited?;
        }
        let turn = turn.expect("the wait has ended");
        if matches!(turn, FolderAccess::Exclusive(_)) && self.plan[id].has_outputs {
            self.clear_way_to(id)?;
        }
        Ok(turn)
    }

    /// A target that is gone may have left a file or a symlink where a package now needs a folder.
    fn clear_way_to(&self, id: NodeId) -> Result<(), ActionError> {
        let (head, root) = (&self.plan[id], &self.host.root);
        if *self.is_shared.get_or_init(|| claims::is_shared(root)) {
            let folder = out_folder(head.label);
            claims::claim(root, &folder).cannot(format_args!("write to `{folder}`"))?;
        }
        let package = head.package();
        self.cleared.get(package.to_owned(), || {
            clear_way(&root.join(OUT), package).cannot(format_args!("clear `{OUT}/{package}`"))
        })
    }

    /// Puts these targets' outputs on disk, and keeps other builds from changing them. `is_intact`
    /// says whether what the caller reads of one is as its listing says.
    pub(crate) fn hold(
        &self,
        ids: &[NodeId],
        is_intact: impl Fn(NodeId, &Listing) -> bool,
        aside: Aside<'_>,
    ) -> Result<(Vec<TargetLock<'a>>, FxHashMap<NodeId, Listing>), ActionError> {
        /// Another build that wants other outputs there has won this often.
        const MOST_TRIES: usize = 100;
        self.download(ids.iter().copied());
        let mut doubted = None;
        for _ in 0..MOST_TRIES {
            // No lock is held here, so two builds cannot each wait for the other's.
            ids.iter()
                .try_for_each(|&id| self.materialize(id, doubted == Some(id), aside))?;
            let listings = ids.iter().map(|&id| Ok((id, self.listing(id)?)));
            let listings = listings.collect::<Result<FxHashMap<_, _>, ActionError>>()?;
            let labels = Vec::from_iter(ids.iter().map(|&id| self.plan[id].label));
            let guards = self.locks.map(|it| it.share_all(&labels, aside));
            let guards = guards.transpose()?.unwrap_or_default();
            doubted = ids
                .iter()
                .copied()
                .find(|id| !is_intact(*id, &listings[id]));
            if doubted.is_none() {
                return Ok((guards, listings));
            }
        }
        Err(ActionError::LostInput)
    }

    /// Holds the outputs of these targets and of all beneath them, for a task or a program.
    pub(crate) fn keep_for_use(&self, ids: &[NodeId]) -> Result<Option<InUse>, ActionError> {
        let Some(locks) = self.locks else {
            return Ok(None);
        };
        let reached = self.plan.reach(ids.iter().copied(), |_| true);
        // What a task has made may have been changed by the next.
        let is_kept = |&id: &NodeId| {
            reached[id] && self.plan[id].has_outputs && self.plan[id].kind != graph_kdl::Kind::Task
        };
        let ids = Vec::from_iter(self.plan.ids().filter(is_kept));
        let is_intact = |_, listing: &Listing| {
            listing
                .outputs
                .iter()
                .all(|it| listing.is_unchanged(self.host, &it.path))
        };
        let _guards = self.hold(&ids, is_intact, &|wait| wait())?;
        let mut in_use = locks.begin_use().cannot("lock the checkout")?;
        ids.iter()
            .try_for_each(|&id| in_use.add(self.plan[id].label))
            .cannot("lock the checkout")?;
        Ok(Some(in_use))
    }
}
