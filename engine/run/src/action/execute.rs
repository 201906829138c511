//! Running an action that has no result.

use super::{Action, Launch, fetch, hints, private_copy};
use crate::Event;
use crate::boards::Held;
use crate::error::Halt;
use crate::fitting::NEUTRAL_PWD;
use crate::machine::Bench;
use crate::receipt::{Made, Record};
use crate::round::{Round, Shift};
use crate::target::{Input, Opened, Origin, Tracker, materialize};
use graph_cache::Stamp;
use graph_cache::store::{Content, Log};
use graph_kdl::Body;
use graph_plan::NodeId;
use graph_process::{Confinement, Secrets, Slot};
use rustc_hash::FxHashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

type Produced = FxHashMap<NodeId, Arc<[Made]>>;

/// An action in the queue.
pub(crate) struct Pending<'a> {
    pub tracker: Arc<Tracker<'a>>,
    pub action: Action,
}

/// Where an action ran. A private copy is gone once it has.
pub(super) struct Folders {
    pub cwd: PathBuf,
    /// `None` if it did not run on this machine.
    pub temp: Option<PathBuf>,
}

impl Folders {
    pub(super) fn is_temporary(&self, path: &Path) -> bool {
        self.temp
            .as_deref()
            .is_some_and(|temp| path.starts_with(temp))
    }

    /// A path that the action printed, without its current folder in front.
    pub(super) fn inside_cwd<'p>(&self, path: &'p str) -> &'p Path {
        let path = Path::new(path);
        let inside = path.strip_prefix(&self.cwd);
        inside
            .or_else(|_| path.strip_prefix(NEUTRAL_PWD))
            .unwrap_or(path)
    }
}

/// One action while it runs.
pub(super) struct Run<'r, 'a> {
    pub shift: &'r Shift<'r, 'a>,
    pub round: &'r Round<'a>,
    pub opened: &'r Opened<'a>,
    pub action: &'r Action,
    /// The outputs of the dependencies that it reads, as they are on disk.
    pub produced: Produced,
    pub secrets: Secrets,
    pub log: Log,
    pub executed: bool,
    pub duration: Duration,
    pub folders: Folders,
    /// Its boards, in one of the runs that an action with `needs` makes.
    pub held: Option<Held>,
}

impl<'a> Pending<'a> {
    /// Tells the renderers that these actions, all of one target, have to run.
    pub(crate) fn announce(round: &Round<'_>, all: &[Self]) {
        let Some(first) = all.first() else { return };
        (round.sink)(&Event::Queued {
            node: first.tracker.opened.node,
            label: first.tracker.opened.head.label,
            actions: all.len(),
            past: Duration::from_micros(all.iter().filter_map(Self::cost).sum()),
        });
    }

    /// What it took last time.
    pub(crate) fn cost(&self) -> Option<u64> {
        let earlier = self.tracker.opened.earlier(&self.action)?;
        Some(earlier.duration.as_micros() as u64)
    }

    pub(crate) fn run(self, shift: &Shift<'_, 'a>, bench: &mut Bench) {
        let (round, opened, action) = (shift.round, &self.tracker.opened, &self.action);
        let mut record = action.blank_record(round);
        let (mut executed, mut halt) = (false, None);
        if !round.is_stopped() {
            let mut run = Run::new(shift, opened, action);
            let result = run.attempts(bench, &mut record);
            let result = result.map_err(|halt| hints::blame(&run, halt));
            run.report(&mut record, &result);
            (executed, halt) = (run.executed, result.err());
        }
        if self
            .tracker
            .add(action.position, record, executed, halt.as_ref())
        {
            self.tracker.finish(shift);
        }
    }
}

impl<'r, 'a> Run<'r, 'a> {
    pub(super) fn new(
        shift: &'r Shift<'r, 'a>,
        opened: &'r Opened<'a>,
        action: &'r Action,
    ) -> Self {
        let round = shift.round;
        Self {
            shift,
            round,
            opened,
            action,
            produced: FxHashMap::default(),
            secrets: round.spills.secrets_of(round.plan, opened),
            log: Log::new(graph_plan::layout::STATE),
            executed: false,
            duration: Duration::ZERO,
            folders: Folders {
                cwd: round.root.to_owned(),
                temp: None,
            },
            held: None,
        }
    }

    fn attempts(&mut self, bench: &mut Bench, record: &mut Record) -> Result<(), Halt> {
        self.fetch_dependencies()?;
        let began = SystemTime::now();
        let mut retries = 0;
        loop {
            self.action.make_folders()?;
            match self.attempt(bench) {
                Err(Halt::Failed(message)) if self.tries_again(&message, &mut retries) => {
                    self.action.clear()?;
                }
                result => break result?,
            }
        }
        self.keep(record, began, retries > 0)
    }

    /// Whether a failed attempt gets another.
    pub(super) fn tries_again(&mut self, message: &str, retries: &mut u32) -> bool {
        let again = *retries < self.opened.target.recipe.retries && !self.round.is_stopped();
        if again {
            *retries += 1;
            self.log
                .push(format!("graph: {message}; trying again\n").as_bytes());
        }
        again
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.opened.shared.iter().chain(&self.action.own)
    }

    /// Puts the outputs that it reads on disk, and right again if they were edited since.
    pub(super) fn fetch_dependencies(&mut self) -> Result<(), Halt> {
        let deps = self.inputs().filter_map(|input| match input.origin {
            Origin::Output(dep) => Some(dep),
            Origin::Source(_) => None,
        });
        crate::remote::download_targets(self.round, deps);
        for input in self.opened.shared.iter().chain(&self.action.own) {
            let Origin::Output(dep) = input.origin else {
                continue;
            };
            if !self.produced.contains_key(&dep) {
                self.produced.insert(dep, materialize(self.round, dep)?);
            }
            if !is_unchanged(self.opened, &self.produced, input) {
                self.round.node(dep).finding.on_disk = false;
                self.produced.insert(dep, materialize(self.round, dep)?);
            }
        }
        // A dependency with no outputs still has its folder, which must be empty.
        for &(dep, _) in &self.opened.whole_folders {
            if !self.produced.contains_key(&dep) {
                self.produced.insert(dep, materialize(self.round, dep)?);
            }
        }
        Ok(())
    }

    pub(super) fn attempt(&mut self, bench: &mut Bench) -> Result<(), Halt> {
        let (shift, round, opened, action) = (self.shift, self.round, self.opened, self.action);
        let started = shift
            .machine
            .started(|warning| (round.sink)(&Event::Warning(warning)))?;
        if let Body::Fetch(source) = &opened.target.recipe.body {
            return fetch::run(self, source, bench.slot(started)?);
        }
        let fitting = shift.machine.fit(&opened.kit, started)?;
        if self.held.is_none() && !opened.target.recipe.needs.is_empty() {
            return self.on_boards();
        }
        let board = |alias: &str, attribute: &str| self.held.as_ref()?.attribute(alias, attribute);
        let mut launch = Launch::new(round, opened, action, &action.out, &board)?;
        let mut access = self.access(&launch);
        let turn = self.wait_for_cargo(&launch)?;
        let _token = shift
            .machine
            .slots
            .acquire(round.cancel)
            .ok_or(Halt::Cancelled)?;
        let _copy = private_copy::make(self, &mut launch, &mut access)?;
        let slot = bench.slot(started)?;
        let held = self.held.as_ref();
        let temp = held
            .map_or(slot.temp_dir(), |held| held.guardian.temp_dir())
            .to_owned();
        self.complete(&mut launch, &fitting, &temp)?;
        if let Some(turn) = &turn {
            self.prepare_cargo(turn, &mut launch, &mut access)?;
        }
        if self.held.is_some() {
            return self.guarded(launch, access, &fitting);
        }
        let confinement = self.confine(started, &fitting, &launch, &access)?;
        let result = self.timed(&|| launch.lines(), |run| {
            run.processes(&launch, slot, confinement.as_ref())
        });
        // Now, since removing a hard link to an output changes that output's stamp.
        bench.tidy().and(result)
    }

    /// Announces the start, and takes the time.
    pub(super) fn timed<T>(
        &mut self,
        commands: &dyn crate::Commands,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        (self.round.sink)(&Event::Started {
            action: self.action.name(self.opened),
            reasons: &self.action.reasons,
            commands,
        });
        let start = Instant::now();
        let result = work(self);
        (self.executed, self.duration) = (true, start.elapsed());
        result
    }

    fn processes(
        &mut self,
        launch: &Launch,
        slot: &mut Slot,
        confinement: Option<&Confinement>,
    ) -> Result<(), Halt> {
        let (cancel, jobs) = (self.round.cancel, &self.shift.machine.slots);
        let result = launch.run(slot, confinement, cancel, jobs, &mut |bytes| {
            self.print(bytes, false)
        });
        self.print(&[], true);
        result
    }

    /// Adds to the log. The `last` call lets out what might have been the start of a secret.
    pub(super) fn print(&mut self, bytes: &[u8], last: bool) {
        let bytes = self.secrets.mask(bytes, last);
        if !bytes.is_empty() {
            self.log.push(&bytes);
            (self.round.sink)(&Event::Output {
                action: self.action.name(self.opened),
                bytes: &bytes,
            });
        }
    }
}

fn made<'p>(produced: &'p Produced, input: &Input) -> Option<&'p Made> {
    let Origin::Output(dep) = input.origin else {
        return None;
    };
    let made = &produced[&dep];
    let at = made.binary_search_by(|made| made.path.cmp(&input.path));
    Some(&made[at.ok()?])
}

/// Whether an input is still what entered the key.
pub(super) fn is_unchanged(opened: &Opened<'_>, produced: &Produced, input: &Input) -> bool {
    if let Origin::Source(at) = input.origin {
        return opened.files[at].still_holds(&input.path);
    }
    made(produced, input).is_some_and(|made| match &made.content {
        Content::Symlink { target } => {
            fs::read_link(&input.path).is_ok_and(|now| now == Path::new(target))
        }
        _ => made.stamp.agrees(Stamp::of(&*input.path)),
    })
}
