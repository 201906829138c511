//! All that is known of a build, by target: its outcome, its recording and its target states.

use super::recorder::{Interval, Recording};
use crate::render::text::{LOG_WINDOW, clean, excerpt};
use graph_build::{History, Outcome, PastAction, TargetOutcome, Verdict};
use graph_kdl::Body;
use graph_kdl::console::{ConsoleStep, Stat};
use graph_plan::Plan;
use rustc_hash::FxHashMap;
use std::fmt;
use std::time::Duration;

/// How a build ended.
pub(crate) struct BuildEnding<'a> {
    pub outcome: &'a Outcome,
    /// What stopped it.
    pub error: Option<&'a str>,
    /// Says what depends on what.
    pub plan: &'a Plan<'a>,
}

pub(super) struct Account<'a> {
    pub outcome: &'a Outcome,
    pub error: Option<&'a str>,
    pub recording: &'a Recording,
    /// Each after its dependencies.
    pub targets: Vec<ReportedTarget<'a>>,
    positions: FxHashMap<&'a str, usize>,
}

pub(super) struct ReportedTarget<'a> {
    pub outcome: &'a TargetOutcome,
    pub deps: Vec<usize>,
    pub actions: Vec<ReportedAction<'a>>,
    /// Positions in the recording.
    pub spans: Vec<usize>,
    pub bounds: Vec<Bound>,
}

/// One side of a console script's `check`.
pub(super) struct Bound {
    /// Of the recorded numbers.
    pub name: String,
    pub stat: Option<Stat>,
    pub is_upper: bool,
    pub value: f64,
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stat = Stat::ALL.iter().find(|(_, stat)| Some(*stat) == self.stat);
        let sign = if self.is_upper { '≤' } else { '≥' };
        write!(
            f,
            "{} {sign} {}",
            stat.map_or("each", |it| it.0),
            self.value
        )
    }
}

fn bounds_of(body: &Body) -> Vec<Bound> {
    let Body::Console(session) = body else {
        return Vec::new();
    };
    let mut bounds = Vec::new();
    for step in session.steps() {
        let ConsoleStep::Check(check) = step else {
            continue;
        };
        for (is_upper, value) in [(false, check.min), (true, check.max)] {
            bounds.extend(value.map(|value| Bound {
                name: check.name.clone(),
                stat: check.stat,
                is_upper,
                value,
            }));
        }
    }
    bounds
}

#[derive(Default)]
pub(super) struct ReportedAction<'a> {
    pub file: Option<String>,
    pub verdict: Verdict,
    pub message: Option<String>,
    /// In this build, and not for the cache.
    pub has_run: bool,
    pub past: Option<PastAction<'a>>,
}

impl<'a> Account<'a> {
    pub(super) fn new(
        ending: BuildEnding<'a>,
        recording: &'a Recording,
        history: &'a History,
    ) -> Self {
        let BuildEnding {
            outcome,
            error,
            plan,
        } = ending;
        let labels = outcome.targets.iter().map(|target| &*target.label);
        let positions: FxHashMap<&str, usize> = labels.zip(0..).collect();
        let mut targets: Vec<_> = outcome
            .targets
            .iter()
            .map(|it| ReportedTarget::new(it, history))
            .collect();
        let position = |node| positions.get(plan[node].label).copied();
        for (node, own) in plan.ids().filter_map(|node| Some((node, position(node)?))) {
            let deps = plan.deps(node).iter().filter_map(|&dep| position(dep));
            targets[own].deps = deps.filter(|&dep| dep < own).collect();
            targets[own].bounds = bounds_of(&plan[node].target().recipe.body);
        }
        for (at, span) in recording.spans.iter().enumerate() {
            (positions.get(&*span.label)).inspect(|&&own| targets[own].spans.push(at));
        }
        for target in &mut targets {
            target.mark_runs(recording);
        }
        for ((label, file), message) in &recording.refusals {
            (positions.get(&**label)).inspect(|&&own| targets[own].refuse(file, message));
        }
        Self {
            outcome,
            error,
            recording,
            targets,
            positions,
        }
    }

    pub(super) fn target_of(&self, span: &Interval) -> Option<usize> {
        self.positions.get(&*span.label).copied()
    }

    /// The spans that the end of the build waited for, first to last: from the one that ended
    /// last, back through its own waits and the dependency that ended last.
    pub(super) fn critical_path(&self) -> Vec<usize> {
        let spans = &self.recording.spans;
        let last = |of: &mut dyn Iterator<Item = usize>| of.max_by_key(|&at| spans[at].end);
        let mut latest: Vec<Option<usize>> = Vec::with_capacity(self.targets.len());
        for target in &self.targets {
            let inherited = target.deps.iter().filter_map(|&dep| latest[dep]);
            latest.push(last(&mut inherited.chain(target.spans.iter().copied())));
        }
        let (mut path, mut next) = (Vec::new(), last(&mut latest.iter().flatten().copied()));
        while let Some((at, own)) = next.and_then(|at| Some((at, self.target_of(&spans[at])?))) {
            let target = &self.targets[own];
            let is_same_action = |&other: &usize| spans[other].file == spans[at].file;
            path.extend(target.spans.iter().rev().copied().filter(is_same_action));
            next = last(&mut target.deps.iter().filter_map(|&dep| latest[dep]));
        }
        path.reverse();
        path
    }
}

impl<'a> ReportedTarget<'a> {
    fn new(outcome: &'a TargetOutcome, history: &'a History) -> Self {
        // The target state of a target that this build did not get to is an earlier build's.
        let is_current = outcome.tally.executed + outcome.tally.passed > 0;
        let past = is_current.then(|| history.of(&outcome.label)).flatten();
        let action = |past: PastAction<'a>| ReportedAction {
            file: past.file().map(str::to_owned),
            verdict: past.verdict(),
            message: past.message().map(str::to_owned),
            has_run: false,
            past: Some(past),
        };
        Self {
            outcome,
            deps: Vec::new(),
            actions: past.into_iter().flatten().map(action).collect(),
            spans: Vec::new(),
            bounds: Vec::new(),
        }
    }

    fn mark_runs(&mut self, recording: &Recording) {
        let spans = self.spans.iter().map(|&at| &recording.spans[at]);
        let runs = spans.filter(|span| span.wait.is_none());
        let files: rustc_hash::FxHashSet<_> = runs.map(|span| &span.file).collect();
        for action in &mut self.actions {
            action.has_run = files.contains(&action.file);
        }
    }

    fn refuse(&mut self, file: &Option<String>, message: &str) {
        let is_known = |it: &ReportedAction<'_>| it.file == *file && it.verdict == Verdict::Failed;
        if !self.actions.iter().any(is_known) {
            self.actions.push(ReportedAction {
                file: file.clone(),
                verdict: Verdict::Failed,
                message: Some(message.to_owned()),
                ..ReportedAction::default()
            });
        }
    }

    /// What the actions that ran took in all.
    pub(super) fn duration(&self) -> Duration {
        let runs = self.actions.iter().filter(|action| action.has_run);
        runs.map(ReportedAction::duration).sum()
    }
}

impl ReportedAction<'_> {
    /// For a cached result, what it took when it was made.
    pub(super) fn duration(&self) -> Duration {
        self.past
            .as_ref()
            .map_or(Duration::ZERO, PastAction::duration)
    }

    pub(super) fn message(&self) -> String {
        clean(
            self.message.as_deref().unwrap_or_default().as_bytes(),
            false,
        )
    }

    pub(super) fn log(&self) -> Vec<u8> {
        let mut log = Vec::new();
        if let Some(Err(error)) = self.past.as_ref().map(|past| past.write_log(&mut log)) {
            log.extend(format!("[{error}]\n").bytes());
        }
        log
    }
}

/// What a report holds of a log.
pub(super) fn excerpt_of(log: &[u8], label: &str) -> String {
    excerpt(&log[log.len().saturating_sub(LOG_WINDOW)..], label, false)
}
