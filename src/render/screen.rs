//! What a person sees of a build.

use graph_kdl::Kind;
use graph_plan::Purpose;
use graph_run::{Event, Outcome, Request, Status, Verdict};
use std::io::{self, Write};

const SHOWN_LOG: usize = 64 << 10;

pub(crate) struct Screen {
    verbose: bool,
    stdout_is_taken: bool,
}

fn say(text: impl AsRef<[u8]>) {
    _ = io::stderr().write_all(text.as_ref());
}

pub(crate) fn plain_notice(event: &Event<'_>) {
    match event {
        Event::Blocked(what) => say(format!("waiting for {what}\n")),
        Event::Waiting { action, reason } => say(format!("{action} waits for {reason}\n")),
        Event::Warning(warning) => say(format!("warning: {warning}\n")),
        _ => {}
    }
}

impl Screen {
    pub(crate) fn new(verbose: bool, stdout_is_taken: bool) -> Self {
        Self {
            verbose,
            stdout_is_taken,
        }
    }

    pub(crate) fn show(&self, event: &Event<'_>) {
        match event {
            Event::Started { commands, .. } if self.verbose => {
                say(commands.lines().join("\n") + "\n")
            }
            Event::WouldRun {
                action,
                reasons,
                commands,
            } => {
                let lines: String = commands
                    .lines()
                    .iter()
                    .map(|line| format!("  {line}\n"))
                    .collect();
                let text = format!("{action} would run: {}\n{lines}", reasons.join(", "));
                if self.stdout_is_taken {
                    say(text)
                } else {
                    _ = io::stdout().write_all(text.as_bytes())
                }
            }
            Event::Finished {
                action,
                verdict,
                duration,
                log,
                message,
                hints,
            } => {
                let word = match (verdict, action.kind) {
                    (Verdict::Passed, Kind::Test) => "passed",
                    (Verdict::Passed, _) => "built",
                    (Verdict::Flaky, _) => "flaky",
                    (Verdict::Failed, _) => "failed",
                    _ => "cancelled",
                };
                let mut text = format!("{word} {action} ({duration:.1?})\n").into_bytes();
                if (*verdict, action.kind) != (Verdict::Passed, Kind::Test) || self.verbose {
                    text.extend(log.tail(SHOWN_LOG));
                }
                text.extend(
                    message
                        .iter()
                        .flat_map(|message| format!("error: {action}: {message}\n").into_bytes()),
                );
                text.extend(
                    hints
                        .iter()
                        .flat_map(|hint| format!("help: {hint}\n").into_bytes()),
                );
                say(text);
            }
            _ => plain_notice(event),
        }
    }

    pub(crate) fn clear(&self) {}

    pub(crate) fn conclude(&self, outcome: &Outcome, request: &Request) {
        if request.dry_run {
            return;
        }
        say(format!("{} executed\n", outcome.executed()));
        if request.selection.purpose == Purpose::Test {
            let tests = outcome
                .targets
                .iter()
                .filter(|target| target.kind == Kind::Test);
            let passed: u32 = tests.map(|target| target.tally.passed).sum();
            let failed = outcome
                .targets
                .iter()
                .filter(|target| target.status == Status::Failed);
            let text = format!(
                "{passed} passed, {} failed\n",
                failed.map(|target| target.tally.failed).sum::<u32>()
            );
            if self.stdout_is_taken {
                say(text)
            } else {
                _ = io::stdout().write_all(text.as_bytes())
            }
        }
    }
}
