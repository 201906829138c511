//! When each action waited and ran.

use graph_build::{ActionName, CallReport, Event, Verdict};
use graph_process::masked;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// A label, and the file in a target with `each`.
type LabelAndFile = (String, Option<String>);

/// A stretch of one action's time, counted from the start of the build.
pub(super) struct Interval {
    pub label: String,
    pub file: Option<String>,
    /// As the screen has it.
    pub name: String,
    pub start: Duration,
    pub end: Duration,
    /// What it waited for. With none, it ran.
    pub wait: Option<String>,
    pub reasons: Vec<String>,
    pub verdict: Verdict,
    /// The spans of one lane do not overlap. Waits have lanes of their own.
    pub lane: usize,
    thread: ThreadId,
}

/// A call inside an action.
pub(super) struct RecordedCall {
    pub action: String,
    pub report: CallReport,
    pub end: Duration,
}

#[derive(Default)]
pub(super) struct Recording {
    /// In the order of their ends.
    pub calls: Vec<RecordedCall>,

    /// In the order of their starts.
    pub spans: Vec<Interval>,
    /// The failures of actions that never started, and of whole targets.
    pub refusals: Vec<(LabelAndFile, String)>,
    pub duration: Duration,
    /// The spans of each action that has not finished.
    open: FxHashMap<LabelAndFile, Vec<usize>>,
}

pub(crate) struct ReportRecorder {
    began: Instant,
    recording: Mutex<Recording>,
}

impl ReportRecorder {
    pub(super) fn new() -> Self {
        Self {
            began: Instant::now(),
            recording: Mutex::default(),
        }
    }

    pub(crate) fn note(&self, event: &Event<'_>) {
        match *event {
            Event::Waiting { action, reason } => self.begin(action, Some(reason), &[]),
            Event::Started {
                action, reasons, ..
            } => self.begin(action, None, reasons),
            Event::Called { action, call } => {
                let (action, report) = (action.to_string(), call.clone());
                self.recording.lock().calls.push(RecordedCall {
                    action,
                    report,
                    end: self.began.elapsed(),
                });
            }
            Event::Finished {
                action,
                verdict,
                message,
                ..
            } => {
                let (mut recording, name) = (self.recording.lock(), name_of(action));
                if !recording.end(&name, verdict, self.began.elapsed())
                    && verdict == Verdict::Failed
                {
                    recording
                        .refusals
                        .push((name, masked(message.unwrap_or_default()).into_owned()));
                }
            }
            _ => {}
        }
    }

    fn begin(&self, action: ActionName<'_>, wait: Option<&str>, reasons: &[String]) {
        let (mut recording, name) = (self.recording.lock(), name_of(action));
        let (now, position) = (self.began.elapsed(), recording.spans.len());
        // A run on another thread is on another board, and goes on.
        let thread = thread::current().id();
        recording.stop(&name, now, |span| {
            span.wait.is_some() || span.thread == thread
        });
        recording.spans.push(Interval {
            label: name.0.clone(),
            file: name.1.clone(),
            name: action.to_string(),
            start: now,
            end: Duration::MAX,
            wait: wait.map(|it| masked(it).into_owned()),
            reasons: reasons.iter().map(|it| masked(it).into_owned()).collect(),
            verdict: Verdict::Cancelled,
            lane: 0,
            thread,
        });
        recording.open.entry(name).or_default().push(position);
    }

    pub(super) fn finish(self) -> Recording {
        let mut recording = self.recording.into_inner();
        recording.duration = self.began.elapsed();
        let mut lanes: [Lanes; 2] = Default::default();
        for span in &mut recording.spans {
            span.end = span.end.min(recording.duration);
            span.lane = lanes[usize::from(span.wait.is_some())].place(span.start, span.end);
        }
        recording
    }
}

/// From when each lane is free.
#[derive(Default)]
pub(super) struct Lanes(Vec<Duration>);

impl Lanes {
    /// The first lane that has room.
    pub(super) fn place(&mut self, start: Duration, end: Duration) -> usize {
        let lane = self
            .0
            .iter()
            .position(|&from| from <= start)
            .unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(lane + 1), Duration::ZERO);
        self.0[lane] = end;
        lane
    }
}

impl Recording {
    fn stop(&mut self, name: &LabelAndFile, now: Duration, ends: impl Fn(&Interval) -> bool) {
        for &at in self.open.get(name).into_iter().flatten() {
            if ends(&self.spans[at]) {
                self.spans[at].end = self.spans[at].end.min(now);
            }
        }
    }

    /// Returns whether the action has run.
    fn end(&mut self, name: &LabelAndFile, verdict: Verdict, now: Duration) -> bool {
        self.stop(name, now, |_| true);
        let spans = self.open.remove(name).unwrap_or_default();
        spans
            .iter()
            .for_each(|&at| self.spans[at].verdict = verdict);
        spans.iter().any(|&at| self.spans[at].wait.is_none())
    }

    /// How many lanes the runs take, and how many the waits.
    pub(super) fn lanes(&self) -> [usize; 2] {
        [false, true].map(|waits| {
            let spans = self.spans.iter().filter(|it| it.wait.is_some() == waits);
            spans.map(|span| span.lane + 1).max().unwrap_or(0)
        })
    }
}

impl Interval {
    pub(super) fn duration(&self) -> Duration {
        self.end - self.start
    }

    pub(super) fn title(&self) -> String {
        match &self.wait {
            Some(wait) => format!("{} waits for {wait}", self.name),
            None => self.name.clone(),
        }
    }
}

fn name_of(action: ActionName<'_>) -> LabelAndFile {
    (
        action.label.to_owned(),
        action.file.map(|it| masked(it).into_owned()),
    )
}
