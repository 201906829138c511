//! `cargo test`, with its test programs running side by side and beside the doctests.

use crate::test_program::TestProgram;
use crate::{Share, pipe};
use graph_process::{Cancel, JobSlots};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

/// What Cargo exits with when a test fails.
const FAILED: i32 = 101;

/// One process's output, as it comes.
type Section = Sender<Vec<u8>>;

/// Prints sections whole, in the order in which they began. The oldest shows as it grows, so a
/// test that hangs is the last thing in the log.
#[derive(Clone)]
struct Log(Sender<Receiver<Vec<u8>>>);

impl Log {
    fn section(&self) -> Section {
        let (section, text) = channel();
        _ = self.0.send(text);
        section
    }
}

/// A test program, with its title.
type TitledProgram = (String, TestProgram);

/// Runs a Cargo that has a [`Runner`](crate::test_program::Runner), and the programs that it names.
pub(crate) fn run(cargo: Command, share: Option<&Share>) -> io::Result<ExitStatus> {
    let (slots, never) = (JobSlots::new(None)?, Cancel::new());
    let ((log, sections), (jobs, queue)) = (channel(), channel());
    let (log, token) = (Log(log), slots.acquire(&never));
    let (status, failures) = thread::scope(|scope| {
        scope.spawn(move || {
            for text in sections.into_iter().flatten() {
                _ = io::stdout().write_all(&text);
                _ = io::stdout().flush();
            }
        });
        let mut output = CargoOutput {
            log: log.clone(),
            jobs,
            section: None,
            line: Vec::new(),
            source: None,
            has_lost_one: false,
        };
        let is_own = move |position| share.is_none_or(|it| it.has_program(position));
        let queue = queue.into_iter().enumerate();
        let queue = queue.filter_map(move |(position, job)| is_own(position).then_some(job));
        let programs = scope.spawn(move || run_programs(queue, &slots, &log));
        let status = pipe::run(cargo, &mut |bytes| output.read(bytes), &|| false);
        output.end_line();
        let lost = (output.has_lost_one).then(|| {
            "a test program could not be started, since Cargo's output was garbled".to_owned()
        });
        drop((output, token));
        let mut failures = programs.join().expect("it does not panic");
        failures.extend(lost);
        (status, failures)
    });
    failures.iter().for_each(|it| eprintln!("error: {it}"));
    match failures.is_empty() {
        true => status,
        false => Ok(ExitStatus::from_raw(FAILED << 8)),
    }
}

/// Gives the failures.
fn run_programs(
    queue: impl Iterator<Item = TitledProgram>,
    slots: &JobSlots,
    log: &Log,
) -> Vec<String> {
    let (never, mut queue) = (Cancel::new(), queue.peekable());
    // The queue ends with Cargo, so these do not overlap with the doctests either.
    if queue.peek().is_some_and(|(_, it)| it.is_serial()) {
        let all = Vec::from_iter(queue).into_iter();
        let _token = slots.acquire(&never);
        return all.filter_map(|it| run_one(it, log.section())).collect();
    }
    thread::scope(|scope| {
        let start = |job| {
            let (token, section) = (slots.acquire(&never), log.section());
            scope.spawn(move || (run_one(job, section), token).0)
        };
        let running = Vec::from_iter(queue.map(start)).into_iter();
        running
            .filter_map(|it| it.join().expect("it does not panic"))
            .collect()
    })
}

/// Gives its failure.
fn run_one((title, program): TitledProgram, section: Section) -> Option<String> {
    let mut ends_line = true;
    let mut print = |bytes: &[u8]| {
        ends_line = bytes.ends_with(b"\n");
        _ = section.send(bytes.to_vec());
    };
    print(format!("     Running {title}\n").as_bytes());
    let ended = pipe::run(program.command(), &mut print, &|| false);
    if !ends_line {
        _ = section.send(b"\n".to_vec());
    }
    match ended {
        Ok(status) if status.success() => None,
        Ok(status) => Some(format!("{title} failed, with {status}")),
        Err(error) => Some(format!("cannot run {title}: {error}")),
    }
}

/// Sorts what Cargo prints into test programs and text.
struct CargoOutput {
    log: Log,
    jobs: Sender<TitledProgram>,
    section: Option<Section>,
    line: Vec<u8>,
    /// Cargo's line for the program that it is about to start.
    source: Option<Vec<u8>>,
    /// Other output got into the runner's.
    has_lost_one: bool,
}

impl CargoOutput {
    fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&it| it == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let (line, before) = (std::mem::take(&mut self.line), self.source.take());
        let program = TestProgram::of_line(&line);
        self.has_lost_one |= matches!(program, Some(Err(_)));
        if let Some(Ok(program)) = program {
            let title = program.title(before.as_deref().and_then(source_in).as_deref());
            self.section = None;
            _ = self.jobs.send((title, program));
            return;
        }
        let mut text = before.unwrap_or_default();
        match source_in(&line) {
            Some(_) => self.source = Some(line),
            None => text.extend(line),
        }
        if !text.is_empty() {
            let section = self.section.get_or_insert_with(|| self.log.section());
            _ = section.send(text);
        }
    }
}

/// The `tests/cli.rs` in `Running tests/cli.rs (…)`.
fn source_in(line: &[u8]) -> Option<String> {
    let line = console::strip_ansi_codes(str::from_utf8(line).ok()?);
    let (source, _) = line.strip_prefix("     Running ")?.split_once(" (")?;
    Some(source.to_owned())
}
