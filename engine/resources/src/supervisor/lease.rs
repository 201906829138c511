//! The time from taking boards to freeing them.

use super::children::Children;
use super::context::SupervisorContext;
use super::hook::HookCall;
use super::keeper::LockKeeper;

use super::protocol::Grant;
use super::watchdog;
use crate::history::{BoardRecord, UseOutcome, now};
use crate::locks::held::HeldSlots;
use crate::locks::inherited::{self, HELD};
use crate::locks::slot::resource_of;
use crate::remote::hold::RemoteHold;
use graph_kdl::resources::Resource;
use graph_process::{Slot, Sweeper};
use std::io;
use std::os::fd::BorrowedFd;

use std::time::Instant;

/// A board whose `reset` fails this many times in a row is set aside.
const RESET_ATTEMPTS: usize = 3;

/// Boards that are held.
pub(super) struct Lease<'a> {
    context: &'a SupervisorContext<'a>,
    // The watchdog shares the locks, so it goes first.
    children: Children,
    locks: LeaseLocks,
    /// The slots that this process has locked itself.
    slots: Vec<String>,
    slot: Slot,
    began: Instant,
}

enum LeaseLocks {
    Local(LockKeeper),
    /// Each host has a supervisor of its own, which locks the boards and runs their hooks.
    Remote(RemoteHold),
}

impl<'a> Lease<'a> {
    /// The boards have yet to be reset.
    pub(super) fn local(context: &'a SupervisorContext, held: HeldSlots) -> io::Result<Self> {
        held.crashed.iter().for_each(|it| Sweeper::sweep_trail(it));
        let slots = held.names();
        let children = start_watchdog(context, &slots, held.descriptors())?;
        let keeper = LockKeeper::start(held, context.folder.clone(), context.on_loss.clone())?;
        Self::new(context, children, LeaseLocks::Local(keeper), slots)
    }

    pub(super) fn remote(context: &'a SupervisorContext, hold: RemoteHold) -> io::Result<Self> {
        let children = start_watchdog(context, &[], hold.descriptors())?;
        Self::new(context, children, LeaseLocks::Remote(hold), Vec::new())
    }

    fn new(
        context: &'a SupervisorContext,
        children: Children,
        locks: LeaseLocks,
        slots: Vec<String>,
    ) -> io::Result<Self> {
        Ok(Self {
            context,
            children,
            locks,
            slots,
            slot: Slot::new(context.scratch)?,
            began: Instant::now(),
        })
    }

    /// One for each need, as the holder must use it.
    pub(super) fn boards(&self) -> Vec<Resource> {
        match &self.locks {
            LeaseLocks::Local(_) => self.own_boards().cloned().collect(),
            LeaseLocks::Remote(hold) => hold.boards.clone(),
        }
    }

    fn own_boards(&self) -> impl Iterator<Item = &'a Resource> {
        let lab = &self.context.request.lab;
        (self.slots.iter()).filter_map(|slot| lab.resource(resource_of(slot)))
    }

    /// What this hold adds to [`HELD`].
    pub(super) fn held_entries(&self) -> Vec<String> {
        let entry = |slot: &String| inherited::entry(slot, &Sweeper::trail());
        match &self.locks {
            LeaseLocks::Local(_) => self.slots.iter().map(entry).collect(),
            LeaseLocks::Remote(hold) => hold.held_entries.clone(),
        }
    }

    /// Makes sure that the boards are still held. If not, the loss is reported before it returns.
    pub(super) fn confirm(&self) {
        match &self.locks {
            LeaseLocks::Local(keeper) => keeper.check(),
            LeaseLocks::Remote(hold) => hold.confirm(),
        }
    }

    /// [`Self::confirm`] for the last time, once all that was sent to the boards has reached them.
    pub(super) fn confirm_end(&mut self) {
        if let LeaseLocks::Remote(hold) = &mut self.locks {
            hold.flush();
        }
        self.confirm();
    }

    pub(super) fn grant(&self) -> Grant {
        let held = self.context.inherited.for_child(&self.held_entries());
        Grant {
            boards: self.boards(),
            trail: Sweeper::trail(),
            variable: (HELD.into(), held),
        }
    }

    /// Fails with the first board that is not ready. One that keeps failing is set aside.
    pub(super) fn reset(&self) -> Result<(), &'a Resource> {
        let mut failed = Vec::new();
        while let Err((board, problem)) = self.reset_each() {
            if self.context.cancel.is_cancelled() {
                return Err(board);
            }
            failed.push(board);
            if failed.iter().filter(|it| **it == board).count() == RESET_ATTEMPTS {
                let name = &board.name;
                self.record(name, |record| record.set_aside(now()));
                self.context.warn(format!(
                    "{name} is set aside after {RESET_ATTEMPTS} tries: its `reset` {problem}"
                ));
                return Err(board);
            }
            self.children.kill();
        }
        Ok(())
    }

    fn reset_each(&self) -> Result<(), (&'a Resource, String)> {
        let SupervisorContext { request, .. } = self.context;
        for resource in self.own_boards().filter(|_| !request.as_is) {
            if let Some(hook) = &resource.reset {
                let (board, root) = (&resource.name, &request.root);
                HookCall { hook, board, root }
                    .reset(self.context.scratch, &self.children, self.context.cancel)
                    .map_err(|problem| (resource, problem))?;
            }
        }
        Ok(())
    }

    /// Ends every process, runs `release`, records the use if there was one, and frees the boards.
    pub(super) fn end(mut self, verdict: Option<UseOutcome>) {
        let context = self.context;
        self.children.kill();
        let seconds = self.began.elapsed().as_secs_f64();
        for problem in watchdog::release(context.request, &self.slots, &mut self.slot) {
            context.warn(problem);
        }
        for (name, verdict) in self
            .own_boards()
            .filter_map(|it| Some((&it.name, verdict?)))
        {
            self.record(name, |record| record.add_run(verdict, seconds, now()));
        }
        self.free(verdict.unwrap_or(UseOutcome::Unknown));
    }

    /// Frees boards that were never reset or used.
    pub(super) fn give_back(self) {
        self.free(UseOutcome::Unknown);
    }

    fn free(self, verdict: UseOutcome) {
        match self.locks {
            LeaseLocks::Local(keeper) => {
                let held = keeper.take();
                (self.slots.iter()).for_each(|slot| self.context.folder.erase_holder(slot));
                // A watchdog that outlived the locks could run `release` under the next holder.
                drop((self.children, held));
            }
            LeaseLocks::Remote(hold) => hold.finish(verdict, self.context.notify),
        }
    }

    fn record(&self, name: &str, change: impl FnOnce(&mut BoardRecord)) {
        if let Err(error) = self.context.folder.update(name, change) {
            (self.context).warn(format!("the history of {name} was not updated: {error}"));
        }
    }
}

fn start_watchdog<'a>(
    context: &'a SupervisorContext,
    slots: &[String],
    locks: impl Iterator<Item = BorrowedFd<'a>>,
) -> io::Result<Children> {
    let kept: Vec<_> = locks.chain(context.kept_open.iter().copied()).collect();
    let command = watchdog::command(context.own_args, context.request, slots, context.scratch)?;
    Sweeper::start_holding(command, context.scratch, &kept).map(Children::new)
}
