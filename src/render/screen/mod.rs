//! What a person sees of a build.
//!
//! An event only changes the state. A clock, started when there is work, writes and draws.

mod failures;
mod manner;
mod news;
mod outlet;
mod progress;
mod stream;
mod summary;

pub(crate) use manner::Manner;

use super::github;
use super::text::{LOG_WINDOW, clean, excerpt, quoted, timed_line};
use console::{Term, colors_enabled_stderr, style};
use failures::Failures;
use graph_build::{ActionName, Commands, Event, Outcome, Request, Verdict};
use graph_cache::store::LogWriter;
use graph_kdl::Kind;
use graph_plan::Purpose;
use graph_process::masked;
use outlet::Outlet;
use parking_lot::Mutex;
use progress::BuildProgress;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{env, mem, thread};
use stream::OpenLines;

const TICK: Duration = Duration::from_millis(80);
/// On a terminal, a quicker build action that prints nothing leaves no line.
const NOTABLE: Duration = Duration::from_secs(1);

/// Shows one build.
pub(crate) struct Screen(Arc<Mutex<ScreenState>>);

struct ScreenState {
    manner: Manner,
    began: Instant,
    outlet: Outlet,
    has_clock: bool,
    is_live: bool,
    /// Absent while there is no work, and while a task has the terminal.
    progress: Option<BuildProgress>,
    streams: OpenLines,
    failures: Failures,
    passes: usize,
    would_run: bool,
    /// A task may have left a line of standard output open.
    task_has_run: bool,
    /// What is to be said when the running task ends.
    after_task: String,
}

/// Shows what a command that is no build has to say.
pub(crate) fn plain_notice(event: &Event<'_>) {
    Screen::new(Manner::default()).show(event);
}

impl Screen {
    pub(crate) fn new(manner: Manner) -> Self {
        Self(Arc::new(Mutex::new(ScreenState {
            manner,
            began: Instant::now(),
            outlet: Outlet::new(),
            has_clock: false,
            is_live: false,
            progress: None,
            streams: OpenLines::default(),
            failures: Failures::default(),
            passes: 0,
            would_run: false,
            task_has_run: false,
            after_task: String::new(),
        })))
    }

    pub(crate) fn show(&self, event: &Event<'_>) {
        let mut state = self.0.lock();
        if let Event::Planned { plan, pending } = event {
            if !state.has_clock {
                let shared = Arc::downgrade(&self.0);
                state.has_clock = thread::Builder::new().spawn(|| clock(shared)).is_ok();
                let is_able = || env::var_os("TERM").is_some_and(|term| term != "dumb");
                state.is_live = io::stderr().is_terminal() && is_able() && !state.outlet.on_github;
            }
            state.progress = Some(BuildProgress::new(plan, pending));
            state.outlet.gathers = state.has_clock;
        }
        state.progress.iter_mut().for_each(|it| it.note(event));
        state.show(event);
    }

    /// A line between builds.
    pub(crate) fn remark(&self, word: &str, text: &str) {
        let word = style(word).for_stderr().cyan().bold();
        self.0.lock().outlet.say(&format!("{word:>9} {text}\n"));
    }

    /// Takes the live lines away, and shows the failures.
    pub(crate) fn close(&self) {
        let state = &mut *self.0.lock();
        state.release();
        mem::take(&mut state.failures).show(&state.manner, &mut state.outlet);
    }

    pub(crate) fn conclude(&self, outcome: &Outcome, request: &Request) {
        let mut state = self.0.lock();
        if !state.would_run {
            let line = summary::line(outcome, state.passes, state.began.elapsed());
            state.outlet.say(&line);
        }
        if request.selection.purpose == Purpose::Test && !request.dry_run {
            let fresh_line = if state.task_has_run { "\n" } else { "" };
            state.give(&(fresh_line.to_owned() + &summary::tally(outcome)));
        }
    }
}

fn clock(state: Weak<Mutex<ScreenState>>) {
    loop {
        thread::sleep(TICK);
        let Some(shared) = state.upgrade() else {
            return;
        };
        let (mut guard, mut frame) = (shared.lock(), None);
        let state = &mut *guard;
        match &mut state.progress {
            Some(progress) if state.is_live => frame = Some(progress.frame(Term::stderr().size())),
            Some(progress) => state.outlet.say(&progress.reminders()),
            None => {}
        }
        let (gathered, stderr) = (state.outlet.take_gathered(), state.outlet.stderr.clone());
        let mut stderr = stderr.lock();
        // Events go on while the reader keeps this thread waiting.
        drop(guard);
        frame.into_iter().for_each(|lines| stderr.draw(lines));
        stderr.write(&gathered);
    }
}

impl ScreenState {
    fn show(&mut self, event: &Event<'_>) {
        match *event {
            Event::Started {
                action, commands, ..
            } => self.start(action, commands),
            Event::Visited { action, commands } => {
                self.release();
                self.say_commands(action, commands);
            }
            Event::Environment { action, variables } if self.manner.verbose => {
                let words = (variables.iter())
                    .map(|(name, value)| format!(" {name}={}", quoted(&masked(value))));
                let line = "env".to_owned() + &String::from_iter(words);
                self.outlet
                    .say(&stream::marked(action, '=', line.as_bytes()));
            }
            Event::Output { action, run, bytes } if self.manner.verbose => {
                self.outlet.say(&self.streams.push(action, run, bytes));
            }
            Event::Called { action, call } if self.manner.verbose && call.counts => {
                let text = format!(
                    "{}: {}",
                    call.name,
                    call.reason.as_deref().unwrap_or("cached")
                );
                self.outlet
                    .say(&stream::marked(action, '~', text.as_bytes()));
            }
            Event::Finished {
                action,
                verdict,
                duration,
                log,
                message,
                hints,
            } => {
                self.finish(action, verdict, duration, log);
                if verdict == Verdict::Failed {
                    self.failures
                        .add(action, log, message.unwrap_or("it failed"), hints);
                }
            }
            Event::WouldRun {
                action,
                reasons,
                commands,
            } => {
                self.release();
                self.would_run = true;
                let mut text = format!("{action} would run: {}\n", reasons.join(", "));
                text.extend(commands.lines().iter().map(|line| format!("  {line}\n")));
                self.give(&clean(text.as_bytes(), false));
            }
            Event::Waiting { action, reason } if !self.is_live => {
                self.notice("", &format!("{action} waits for {reason}"));
            }
            Event::Blocked(what) => self.notice("", &format!("waiting for {what}")),
            Event::Warning(warning) => self.notice("warning: ", warning),
            _ => {}
        }
    }

    fn say_commands(&mut self, action: ActionName<'_>, commands: &dyn Commands) {
        let commands = commands.lines().join("\n");
        self.outlet
            .say(&stream::marked(action, '$', commands.as_bytes()));
    }

    fn start(&mut self, action: ActionName<'_>, commands: &dyn Commands) {
        if self.manner.verbose {
            self.say_commands(action, commands);
        }
        if action.kind == Kind::Task {
            self.release();
            self.task_has_run = true;
            if self.outlet.on_github {
                let before;
                (before, self.after_task) = github::pause();
                self.outlet.say_verbatim(&before);
            }
        }
    }

    fn finish(
        &mut self,
        action: ActionName<'_>,
        verdict: Verdict,
        duration: Duration,
        log: &LogWriter,
    ) {
        self.outlet.say_verbatim(&mem::take(&mut self.after_task));
        self.passes += usize::from(verdict.is_pass());
        let show = |log: &[u8]| excerpt(log, action.label, colors_enabled_stderr());
        let log = match (verdict, action.kind) {
            _ if self.manner.verbose => {
                self.outlet.say(&self.streams.end(action));
                String::new()
            }
            _ if log.is_empty() || !verdict.is_pass() => String::new(),
            _ if self.outlet.on_github || verdict == Verdict::Flaky => show(&log.tail(LOG_WINDOW)),
            (_, Kind::Test) => news::checks_in(log),
            _ => show(&news::without_progress(log)),
        };
        let is_routine =
            self.is_live && !self.manner.verbose && log.is_empty() && duration < NOTABLE;
        let word = |word| style(word).for_stderr().bold();
        let word = match (verdict, action.kind) {
            (Verdict::Passed, Kind::Test) => word("Passed").green(),
            (Verdict::Passed, Kind::Task) => return,
            (Verdict::Passed, _) if is_routine => return,
            (Verdict::Passed, Kind::Fetch) => word("Fetched").green(),
            (Verdict::Passed, _) => word("Built").green(),
            (Verdict::Flaky, _) => word("Flaky").yellow(),
            (Verdict::Failed, _) => word("Failed").red(),
            (Verdict::Cancelled | Verdict::Skipped, _) => word("Cancelled").yellow(),
        };
        let line = timed_line(word, duration, &action.to_string()) + "\n";
        self.outlet.say_with_log(&line, &log);
    }

    fn notice(&mut self, word: &str, text: &str) {
        let word = style(word).for_stderr().yellow().bold();
        self.outlet
            .say(&format!("{word}{}\n", clean(text.as_bytes(), false)));
    }

    /// A result goes to standard output, if that is free.
    fn give(&mut self, text: &str) {
        match self.manner.stdout_is_taken {
            true => self.outlet.say(text),
            false => self.outlet.print(text),
        }
    }

    fn release(&mut self) {
        self.progress = None;
        self.outlet.release();
    }
}
