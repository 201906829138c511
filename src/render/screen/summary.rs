//! The last lines of a build.

use crate::render::text::{count, timed_line};
use console::style;
use graph_build::{Outcome, Status, TargetOutcome};
use graph_kdl::Kind;
use std::time::Duration;

fn sum(outcome: &Outcome, of: impl Fn(&TargetOutcome) -> u32) -> usize {
    outcome.targets.iter().map(|it| of(it) as usize).sum()
}

fn was_left(target: &TargetOutcome) -> bool {
    target.kind != Kind::Group && matches!(target.status, Status::Skipped | Status::Cancelled)
}

/// `passes` counts the actions that ran and passed.
pub(super) fn line(outcome: &Outcome, passes: usize, elapsed: Duration) -> String {
    let executed = outcome.executed() as usize;
    // A server may have answered from memory for one that seemed to run.
    let cached = sum(outcome, |target| target.tally.passed).saturating_sub(passes.min(executed));
    let word = |word| style(word).for_stderr().bold();
    let word = match () {
        () if outcome.cancelled => word("Cancelled").yellow(),
        () if !outcome.is_ok() => word("Stopped").red(),
        () if executed > 0 => word("Finished").green(),
        () if outcome.targets.is_empty() => return "Nothing to do: no target is selected\n".into(),
        () => return format!("Up to date: {} cached\n", count(cached, "action")),
    };
    let mut counts = format!("{} ran", count(executed, "action"));
    let failed = sum(outcome, |target| target.tally.failed);
    let flaky = sum(outcome, |target| target.tally.flaky);
    for (number, what) in [(failed, "failed"), (flaky, "flaky"), (cached, "cached")] {
        counts.extend((number > 0).then(|| format!(", {number} {what}")));
    }
    let left = sum(outcome, |target| was_left(target).into());
    counts.extend((left > 0).then(|| format!(", {} not done", count(left, "target"))));
    let [ran, cached] = outcome.calls();
    if cached > 0 {
        counts += &format!(" ({} ran, {cached} cached)", count(ran as usize, "call"));
    }
    timed_line(word, elapsed, &counts) + "\n"
}

/// A build that a test needs counts when it fails, so that a failure never closes on `0 failed`.
pub(super) fn tally(outcome: &Outcome) -> String {
    let of_tests = |of: fn(&TargetOutcome) -> u32| {
        sum(outcome, |it| if it.kind == Kind::Test { of(it) } else { 0 })
    };
    let passed = of_tests(|test| test.tally.passed);
    let failed = sum(outcome, |target| target.tally.failed);
    match of_tests(|test| was_left(test).into()) {
        0 => format!("{passed} passed, {failed} failed\n"),
        skipped => format!("{passed} passed, {failed} failed, {skipped} skipped\n"),
    }
}
