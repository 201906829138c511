//! All consoles of a session, and the one place where it waits.

use crate::console::Console;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::last_line::LastLine;
use crate::log::ConsoleLog;
use crate::pattern::OutputPattern;
use crate::port::{Port, ProcessPort, READ_SIZE};
use graph_process::pause;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// A program that has had this much processor time without a word has finished its burst.
const BUSY_SILENCE: Duration = Duration::from_millis(50);
/// Output that never pauses is judged for this long after the script's end.
const CHATTER_LIMIT: Duration = Duration::from_secs(1);
/// And a program that is kept from the processor, for this long.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) struct Timer {
    started: Instant,
    limit: Duration,
}

impl Timer {
    pub(crate) fn start(limit: Duration) -> Self {
        let started = pause::now();
        Self { started, limit }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        pause::real(self.started).checked_add(self.limit)
    }

    /// Fails once the time is up.
    pub(crate) fn check(&self) -> Result<()> {
        if pause::now() - self.started < self.limit {
            return Ok(());
        }
        let limit = humantime::format_duration(self.limit);
        Err(ConsoleFailure::new(format!("timed out after {limit}")))
    }
}

pub(crate) struct EventLoop<'a> {
    pub(crate) consoles: Vec<Console>,
    pub(crate) log: ConsoleLog,
    /// Where the session reports.
    pub(crate) screen: &'a mut dyn Write,
    /// How many of the first consoles are shown as they speak.
    pub(crate) mirrored: usize,
    /// Where they are not, the build is told how far they have come.
    pub(crate) last_line: Option<LastLine>,
    /// The target's own timeout, and that of the present stage: a board's reset, its upload, or the script.
    timers: [Option<Timer>; 2],
    /// Readable when the session must stop.
    stop: BorrowedFd<'a>,
    buffer: Vec<u8>,
}

impl<'a> EventLoop<'a> {
    pub(crate) fn new(log: ConsoleLog, screen: &'a mut dyn Write, stop: BorrowedFd<'a>) -> Self {
        Self {
            consoles: Vec::new(),
            log,
            screen,
            mirrored: 0,
            last_line: None,
            timers: [None; 2],
            stop,
            buffer: vec![0; READ_SIZE],
        }
    }

    pub(crate) fn set_timeout(&mut self, limit: Option<Duration>) {
        self.timers[0] = limit.map(Timer::start);
    }

    pub(crate) fn begin_stage(&mut self, limit: Option<Duration>) {
        self.timers[1] = limit.map(Timer::start);
    }

    /// The stage has made progress, and gets all of its time again.
    pub(crate) fn restart_stage(&mut self) {
        self.begin_stage(self.timers[1].map(|timer| timer.limit));
    }

    /// Waits for output, for one of `others` to be readable, or until `wake`, and takes in what came.
    /// Fails on `fail-on`, at a timeout and when told to stop.
    pub(crate) fn wait(&mut self, wake: Option<Instant>, others: &[BorrowedFd<'_>]) -> Result<()> {
        self.timers.iter().flatten().try_for_each(Timer::check)?;
        let next_report =
            (self.last_line.as_mut()).map(|it| it.report(&self.consoles, self.screen));
        let running = (self.consoles.iter_mut()).filter(|console| !console.transcript.ended);
        let deadlines = self.timers.iter().flatten().filter_map(Timer::deadline);
        let wake = (running
            .filter_map(Console::transmit)
            .chain(wake)
            .chain(next_report)
            .chain(deadlines))
        .min();
        let pause = wake.and_then(|wake| {
            Timespec::try_from(wake.saturating_duration_since(Instant::now())).ok()
        });
        let mut fds: Vec<PollFd<'_>> = ([&self.stop].into_iter().chain(others))
            .map(|fd| PollFd::new(fd, PollFlags::IN))
            .collect();
        let running = self
            .consoles
            .iter()
            .filter(|console| !console.transcript.ended);
        fds.extend(running.flat_map(|console| console.port.poll_fds()));
        match rustix::event::poll(&mut fds, pause.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).or_cannot("wait for the consoles"),
        }
        if !fds[0].revents().is_empty() {
            return Err(ConsoleFailure::new("stopped by a signal"));
        }
        self.receive()?;
        self.check_fail_on()
    }

    fn receive(&mut self) -> Result<()> {
        for (index, console) in self.consoles.iter_mut().enumerate() {
            if console.transcript.ended {
                continue;
            }
            let raw = console.receive(&mut self.buffer);
            if index < self.mirrored {
                (self
                    .screen
                    .write_all(raw)
                    .and_then(|()| self.screen.flush()))
                .or_cannot("show the console")?;
            }
        }
        self.log
            .follow(&self.consoles)
            .or_cannot("write console.log")
    }

    fn check_fail_on(&mut self) -> Result<()> {
        let mut consoles = self.consoles.iter_mut().enumerate();
        match consoles.find_map(|(on, console)| Some((on, console.matched_fail_on()?))) {
            Some((on, (pattern, position))) => Err(self.fail_on_matched(on, &pattern, position)),
            None => Ok(()),
        }
    }

    /// Reads on first, since the rest of a panic's message is what the reader wants.
    pub(crate) fn fail_on_matched(
        &mut self,
        on: usize,
        pattern: &OutputPattern,
        position: usize,
    ) -> ConsoleFailure {
        (self.consoles.iter_mut()).for_each(|console| console.fail_on.clear());
        if let Err(failure) = self.drain(&[on]) {
            return failure;
        }
        let line = self.consoles[on].transcript.line_at(position);
        ConsoleFailure::new(format!("fail-on {} matched: {line}", pattern.shown)).on(on)
    }

    /// Ends a session whose script has ended, with `fail-on` watched to the last byte.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let (ended, all) = (Instant::now(), 0..self.consoles.len());
        // A program that is about to crash gets to do so, however loaded the machine is.
        let is_watched = |it: &Console| {
            !it.fail_on.is_empty() || it.port.process().is_some_and(ProcessPort::is_pty)
        };
        let watched = Vec::from_iter(all.filter(|&on| is_watched(&self.consoles[on])));
        self.timers = [None; 2];
        for &on in &watched {
            let until = ended + self.consoles[on].watch_after_end;
            while !self.consoles[on].transcript.ended && Instant::now() < until {
                self.wait(Some(until), &[])?;
            }
        }
        self.drain(&watched)?;
        // One that seemed idle may just have ended.
        self.receive()?;
        self.consoles
            .iter()
            .try_for_each(Console::check_was_working)?;
        self.stop_programs();
        self.receive()?;
        (self.consoles.iter_mut()).for_each(|console| console.transcript.ended = true);
        self.check_fail_on()
    }

    pub(crate) fn stop_programs(&mut self) {
        for console in &mut self.consoles {
            if let Port::Process(port) = &mut console.port {
                port.program.kill();
            }
        }
    }

    /// A timeout says nothing about the board if its port was never there.
    pub(crate) fn with_missing_port(&self, failure: ConsoleFailure) -> ConsoleFailure {
        let missing = self.consoles.iter().enumerate().find_map(|(on, console)| {
            let is_concerned =
                failure.console.is_none_or(|it| it == on) && !console.transcript.ended;
            console
                .port
                .serial()?
                .open_failure()
                .filter(|_| is_concerned)
        });
        match missing {
            Some(missing) => ConsoleFailure {
                message: format!("{missing}\n{failure}"),
                ..failure.infrastructure()
            },
            None => failure,
        }
    }

    /// Reads on until these consoles have finished their bursts. Silence alone does not prove that:
    /// on a loaded machine, a program may be waiting for a processor in the middle of a line.
    fn drain(&mut self, consoles: &[usize]) -> Result<()> {
        self.timers = [None; 2];
        let began = Instant::now();
        for &index in consoles {
            // When the silence began, and the processor time that had been used by then.
            let mut silence: Option<(Instant, Duration)> = None;
            while !self.consoles[index].transcript.ended
                && began.elapsed() < DRAIN_LIMIT
                && self.consoles[index].last_output < began + CHATTER_LIMIT
            {
                let Console {
                    port, last_output, ..
                } = &self.consoles[index];
                let gap = port.longest_gap();
                let (now, due) = (Instant::now(), began.max(*last_output) + gap);
                if now >= due {
                    // One look can miss both a process that ends and the parent that it wakes.
                    let busy = |_| Some(port.process()?.program.activity()).filter(|it| it.0);
                    let Some((_, used)) = (0..2).find_map(busy) else {
                        break;
                    };
                    let same_silence = silence.filter(|(since, _)| since == last_output);
                    let (_, before) = *silence.insert(same_silence.unwrap_or((*last_output, used)));
                    if used >= before + BUSY_SILENCE {
                        break;
                    }
                }
                self.wait(Some(if now < due { due } else { now + gap }), &[])?;
            }
        }
        Ok(())
    }
}
