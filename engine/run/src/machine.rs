//! What it takes to start processes, set up when the first action has to run.

use crate::boards::Desk;
use crate::checkout::Lock;
use crate::error::{Context, Halt};
use crate::fitting::Fitting;
use crate::once::Once;
use crate::toolbox::Kit;
use graph_cache::Digest;
use graph_process::{JobSlots, Sandbox, Scratch, Slot, Sweeper};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{env, io, process};

pub(crate) static OWN_PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().unwrap_or_else(|_| "graph".into()));

pub(crate) struct Machine<'a> {
    root: &'a Path,
    pub lock: Option<&'a Lock>,
    pub desk: Desk,
    pub slots: JobSlots,
    started: OnceLock<Result<Started, Halt>>,
    fittings: Once<Digest, Result<Arc<Fitting>, Halt>>,
}

pub(crate) struct Started {
    pub sandbox: Sandbox,
    _sweeper: Option<Sweeper>,
    pub scratch: Scratch,
}

/// What a worker keeps between actions.
#[derive(Default)]
pub(crate) struct Bench {
    slot: Option<Slot>,
    is_used: bool,
}

impl Bench {
    /// With an empty temporary folder.
    pub(crate) fn slot(&mut self, started: &Started) -> Result<&mut Slot, Halt> {
        self.tidy()?;
        let slot = self
            .slot
            .take()
            .map_or_else(|| Slot::new(&started.scratch), Ok);
        self.is_used = true;
        Ok(self.slot.insert(slot.cannot("make a temporary folder")?))
    }

    /// Empties the temporary folder.
    pub(crate) fn tidy(&mut self) -> Result<(), Halt> {
        if let Some(slot) = self.slot.as_mut().filter(|_| self.is_used) {
            slot.reset().cannot("empty a temporary folder")?;
        }
        self.is_used = false;
        Ok(())
    }
}

impl<'a> Machine<'a> {
    pub(crate) fn new(
        root: &'a Path,
        jobs: Option<usize>,
        lock: Option<&'a Lock>,
    ) -> io::Result<Self> {
        Ok(Self {
            root,
            lock,
            desk: Desk::default(),
            slots: JobSlots::new(jobs)?,
            started: OnceLock::new(),
            fittings: Once::default(),
        })
    }

    pub(crate) fn started(&self, warn: impl Fn(&str)) -> Result<&Started, Halt> {
        let start = || {
            let scratch = Scratch::new().cannot("make a temporary folder")?;
            let mut sweep = process::Command::new(&*OWN_PROGRAM);
            sweep.args(["internal", "sweep"]);
            let sweeper = self
                .lock
                .map(|lock| Sweeper::start(sweep, &scratch, lock.0.as_fd()))
                .transpose();
            let sandbox = Sandbox::new(self.root).cannot("set up the sandbox")?;
            if !sandbox.is_enforced() {
                warn(
                    "this kernel lacks Landlock ABI 2, so actions run unconfined: their results are kept apart and never uploaded",
                );
            }
            if self.slots.is_cut_off() {
                warn("make did not share its job slots: start the recipe with `+`, or pass `-j`");
            }
            Ok(Started {
                sandbox,
                _sweeper: sweeper.cannot("start the sweeper")?,
                scratch,
            })
        };
        self.started
            .get_or_init(start)
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn fit(&self, kit: &Kit<'_>, started: &Started) -> Result<Arc<Fitting>, Halt> {
        self.fittings.get(Digest::of_value(&kit.wants), || {
            Fitting::new(kit, self.root, started).map(Arc::new)
        })
    }
}
