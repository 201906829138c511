//! What runs, what waits, and how much is left.

use crate::render::text::{clean, time, timed_line};
use console::{StyledObject, style, truncate_str};
use graph_build::{ActionName, Event, Verdict};
use graph_kdl::Kind;
use graph_plan::NodeId;
use indicatif::DecimalBytes;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

const BAR: usize = 20;
const MOST_LINES: usize = 12;
/// Where nothing is redrawn, an action that goes on is named this often.
const REMINDER: Duration = Duration::from_secs(60);

pub(super) struct BuildProgress {
    began: Instant,
    /// What each target took last time, until its actions are known.
    unopened: Vec<Option<Duration>>,
    /// For each open target, how many actions are left, and what one took on average.
    opened: FxHashMap<String, (usize, Duration)>,
    /// What the actions that have not finished took last time.
    work_left: Duration,
    work_done: Duration,
    total: usize,
    done: usize,
    failed: usize,
    running: Vec<Activity>,
    waiting: FxHashMap<String, Activity>,
}

struct Activity {
    name: String,
    since: Instant,
    expected: Duration,
    /// What it waits for, how far its download is, or its console's last line.
    note: String,
    reminders: u32,
}

impl BuildProgress {
    pub(super) fn new(plan: &graph_plan::Plan<'_>, pending: &[(NodeId, Duration)]) -> Self {
        let mut unopened = vec![None; plan.ids().len()];
        for &(node, past) in pending {
            unopened[node] = (!matches!(plan[node].kind, Kind::Group | Kind::Task)).then_some(past);
        }
        Self {
            began: Instant::now(),
            opened: FxHashMap::default(),
            work_left: unopened.iter().flatten().sum(),
            work_done: Duration::ZERO,
            total: unopened.iter().flatten().count(),
            done: 0,
            failed: 0,
            running: Vec::new(),
            waiting: FxHashMap::default(),
            unopened,
        }
    }

    pub(super) fn note(&mut self, event: &Event<'_>) {
        match *event {
            Event::Queued {
                node,
                label,
                actions,
                past,
            } => {
                self.open(node);
                self.total += actions;
                self.work_left += past;
                self.opened
                    .insert(label.into(), (actions, past / actions as u32));
            }
            Event::Settled { node, label, .. } => {
                self.open(node);
                // A result from a remote cache has no event.
                self.count_done(label, usize::MAX);
                self.opened.remove(label);
            }
            Event::Waiting { action, reason } => {
                let activity = self.activity(action);
                let since = self
                    .waiting
                    .get(&activity.name)
                    .map_or(activity.since, |it| it.since);
                let note = format!("for {}", clean(reason.as_bytes(), false).replace('\n', " "));
                (self.waiting).insert(
                    activity.name.clone(),
                    Activity {
                        note,
                        since,
                        ..activity
                    },
                );
            }
            Event::Started { action, .. } => {
                let activity = self.activity(action);
                self.end(&activity.name);
                self.running.push(activity);
            }
            Event::Progress {
                action,
                bytes,
                total,
            } => {
                let name = action.to_string();
                let whole = total.map(|total| format!(" of {}", DecimalBytes(total)));
                if let Some(download) = self.running.iter_mut().find(|it| it.name == name) {
                    download.note = format!("{}{}", DecimalBytes(bytes), whole.unwrap_or_default());
                }
            }
            Event::LastLine { action, line } => {
                let name = action.to_string();
                if let Some(test) = self.running.iter_mut().find(|it| it.name == name) {
                    test.note = format!("| {}", clean(line, false).replace('\t', " "));
                }
            }
            Event::Finished {
                action,
                verdict,
                duration,
                ..
            } => {
                self.end(&action.to_string());
                self.count_done(action.label, 1);
                self.work_done += duration;
                self.failed += usize::from(verdict == Verdict::Failed);
            }
            _ => {}
        }
    }

    fn open(&mut self, node: NodeId) {
        if let Some(past) = self.unopened.get_mut(node).and_then(Option::take) {
            self.total -= 1;
            self.work_left = self.work_left.saturating_sub(past);
        }
    }

    fn count_done(&mut self, label: &str, at_most: usize) {
        if let Some((left, each)) = self.opened.get_mut(label) {
            let done = at_most.min(*left);
            (*left, self.done) = (*left - done, self.done + done);
            self.work_left = self.work_left.saturating_sub(*each * done as u32);
        }
    }

    fn end(&mut self, name: &str) {
        self.running.retain(|running| running.name != name);
        self.waiting.remove(name);
    }

    fn activity(&self, action: ActionName<'_>) -> Activity {
        Activity {
            name: action.to_string(),
            since: Instant::now(),
            expected: self
                .opened
                .get(action.label)
                .map_or(Duration::ZERO, |it| it.1),
            note: String::new(),
            reminders: 0,
        }
    }

    /// The work that is left, at the rate so far, and no less than the longest running action needs.
    fn time_left(&self, elapsed: Duration) -> Duration {
        let spent = |it: &Activity| it.since.elapsed().min(it.expected);
        let running = || self.running.iter();
        let work = self.work_left.saturating_sub(running().map(spent).sum());
        let busy = self.work_done + running().map(|it| it.since.elapsed()).sum();
        let rate = busy.div_duration_f64(elapsed).max(0.5);
        let longest = running().map(|it| it.expected - spent(it)).max();
        work.div_f64(rate).max(longest.unwrap_or_default())
    }

    /// The live lines, for a window of this size.
    pub(super) fn frame(&self, (rows, columns): (u16, u16)) -> String {
        let mut waiting: Vec<&Activity> = self.waiting.values().collect();
        waiting.sort_unstable_by_key(|activity| activity.since);
        let room = MOST_LINES.min(usize::from(rows) / 2).max(2) - 1;
        // What waits keeps some of the room, however much runs.
        let running = (self.running.len()).min(room - waiting.len().min(room / 3));
        let running = self.running[..running]
            .iter()
            .map(|it| it.line("Running", columns));
        let waits = waiting.iter().map(|it| it.line("Waiting", columns));
        let mut lines: Vec<String> = running.chain(waits).take(room).collect();
        let hidden = self.running.len() + waiting.len() - lines.len();
        lines.push(self.status(hidden, columns));
        let width = usize::from(columns).saturating_sub(1).max(1);
        let lines: Vec<_> = lines
            .iter()
            .map(|it| truncate_str(it, width, "…"))
            .collect();
        lines.join("\n")
    }

    fn status(&self, hidden: usize, columns: u16) -> String {
        let total = self.total.max(1);
        let mut status = format!("{}/{total}", self.done);
        if self.failed > 0 {
            let failed = style(format!("{} failed", self.failed)).for_stderr();
            status += &format!(", {}", failed.red());
        }
        let left = self.time_left(self.began.elapsed()).as_secs();
        if left > 0 {
            let left = time(Duration::from_secs(left + 1)).replace(".0", "");
            status += &format!(", about {left} left");
        }
        if hidden > 0 {
            status += &format!(", {hidden} more under way");
        }
        if columns >= 72 {
            let bar = "=".repeat(BAR * self.done / total) + ">";
            status = format!("[{bar:BAR$.BAR$}] {status}");
        }
        let word = style("Building").for_stderr().cyan().bold();
        line(word, self.began, &status, columns)
    }

    /// A line for each action that has run for another while.
    pub(super) fn reminders(&mut self) -> String {
        let mut lines = String::new();
        for activity in &mut self.running {
            if activity.since.elapsed() > REMINDER * (activity.reminders + 1) {
                activity.reminders += 1;
                lines.extend([&activity.line("Running", u16::MAX), "\n"]);
            }
        }
        lines
    }
}

impl Activity {
    fn line(&self, word: &str, columns: u16) -> String {
        let subject = format!("{} {}", self.name, self.note);
        let word = style(word).for_stderr().cyan();
        line(word, self.since, subject.trim_end(), columns)
    }
}

/// A narrow window has no room for the time.
fn line(word: StyledObject<&str>, since: Instant, subject: &str, columns: u16) -> String {
    match columns {
        ..50 => format!("{word:>9} {subject}"),
        _ => timed_line(word, since.elapsed(), subject),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(label: &str) -> ActionName<'_> {
        ActionName {
            label,
            kind: Kind::Fetch,
            file: None,
        }
    }

    fn start(progress: &mut BuildProgress, label: &str, actions: usize, minutes: u64) {
        let past = Duration::from_mins(minutes);
        progress.note(&Event::Queued {
            node: 0,
            label,
            actions,
            past,
        });
        progress.note(&Event::Started {
            action: action(label),
            reasons: &[],
            commands: &Vec::new,
        });
    }

    #[test]
    fn the_estimate_shares_the_work_out_but_never_beats_the_longest_action() {
        for (short_actions, minutes_left) in [(2, 60), (180, 120)] {
            let mut progress = BuildProgress::new(&graph_plan::Plan::default(), &[]);
            // Two jobs have been busy for a day.
            progress.work_done = Duration::from_hours(48);
            start(&mut progress, "//:long", 1, 60);
            start(
                &mut progress,
                "//:short",
                short_actions,
                short_actions as u64,
            );
            let left = progress.time_left(Duration::from_hours(24));
            assert_eq!((left.as_secs_f64() / 60.0).round(), f64::from(minutes_left));
        }
    }

    #[test]
    fn a_download_shows_how_far_it_is() {
        let mut progress = BuildProgress::new(&graph_plan::Plan::default(), &[]);
        start(&mut progress, "//:image", 1, 0);
        progress.note(&Event::Progress {
            action: action("//:image"),
            bytes: 1_500_000,
            total: Some(3_000_000),
        });
        assert!(
            progress
                .frame((24, 80))
                .contains("//:image 1.50 MB of 3.00 MB")
        );
    }
}
