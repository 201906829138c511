//! All consoles of a session, and the one place where it waits.

use crate::console::Console;
use crate::failure::{Context, Failure, Result};
use crate::log::Log;
use crate::port::BURST;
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

pub(crate) struct Rig<'a> {
    pub(crate) consoles: Vec<Console>,
    pub(crate) log: Log,
    /// Where the session reports.
    pub(crate) screen: &'a mut dyn Write,
    /// How many of the first consoles are shown as they speak.
    pub(crate) mirrored: usize,
    pub(crate) timeout: Option<Duration>,
    started: Instant,
    /// Readable when the session must stop.
    stop: BorrowedFd<'a>,
    buffer: Vec<u8>,
}

impl<'a> Rig<'a> {
    pub(crate) fn new(log: Log, screen: &'a mut dyn Write, stop: BorrowedFd<'a>) -> Self {
        Self {
            consoles: Vec::new(),
            log,
            screen,
            mirrored: 0,
            timeout: None,
            started: Instant::now(),
            stop,
            buffer: vec![0; BURST],
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.timeout?)
    }

    /// Waits for output, for one of `others` to be readable, or until `wake`, and takes in what came.
    /// Fails on `fail-on`, at the session's timeout and when told to stop.
    pub(crate) fn wait(&mut self, wake: Option<Instant>, others: &[BorrowedFd<'_>]) -> Result<()> {
        if let Some(timeout) = self
            .timeout
            .filter(|&timeout| self.started.elapsed() >= timeout)
        {
            return Err(timed_out(timeout));
        }
        let running = self
            .consoles
            .iter_mut()
            .filter(|console| !console.transcript.ended);
        let wake = (running
            .filter_map(Console::transmit)
            .chain(wake)
            .min()
            .into_iter())
        .chain(self.deadline())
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
        fds.extend(running.flat_map(|console| console.port.interests()));
        match rustix::event::poll(&mut fds, pause.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).or_cannot("wait for the consoles"),
        }
        if !fds[0].revents().is_empty() {
            return Err(Failure::new("stopped by a signal"));
        }
        self.receive()?;
        self.judge()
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

    fn judge(&mut self) -> Result<()> {
        let mut alarms = self.consoles.iter_mut().enumerate();
        let Some((index, (pattern, position))) =
            alarms.find_map(|(index, console)| Some((index, console.alarm()?)))
        else {
            return Ok(());
        };
        // The rest of a panic's message is what the reader wants.
        self.consoles.iter_mut().for_each(Console::disarm);
        self.drain(&[index])?;
        let line = self.consoles[index].transcript.line_at(position);
        Err(Failure::new(format!("fail-on {} matched: {line}", pattern.shown)).on(index))
    }

    /// Ends a session whose script has ended, with `fail-on` armed to the last byte.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let guarded = |index: &usize| self.consoles[*index].is_guarded();
        self.drain(&(0..self.consoles.len()).filter(guarded).collect::<Vec<_>>())?;
        if let Some(console) = self.consoles.iter().find(|console| console.never_started()) {
            return Err(Failure::new(format!(
                "{} before it printed anything",
                console.ending()
            )));
        }
        self.stop_programs();
        self.receive()?;
        self.consoles
            .iter_mut()
            .for_each(|console| console.transcript.ended = true);
        self.judge()
    }

    pub(crate) fn stop_programs(&mut self) {
        let programs = self
            .consoles
            .iter_mut()
            .filter_map(|console| console.port.program.as_mut());
        programs.for_each(|program| program.kill());
    }

    /// Reads on until these consoles have finished their bursts. Silence alone does not prove that:
    /// on a loaded machine, a program may be waiting for a processor in the middle of a line.
    fn drain(&mut self, consoles: &[usize]) -> Result<()> {
        self.timeout = None;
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
                let (now, due) = (Instant::now(), began.max(*last_output) + port.gap);
                if now >= due {
                    let Some((true, used)) =
                        port.program.as_ref().map(|program| program.activity())
                    else {
                        break;
                    };
                    let same_silence = silence.filter(|(since, _)| since == last_output);
                    let (_, before) = *silence.insert(same_silence.unwrap_or((*last_output, used)));
                    if used >= before + BUSY_SILENCE {
                        break;
                    }
                }
                self.wait(Some(if now < due { due } else { now + port.gap }), &[])?;
            }
        }
        Ok(())
    }
}

pub(crate) fn timed_out(after: Duration) -> Failure {
    Failure::new(format!(
        "timed out after {}",
        humantime::format_duration(after)
    ))
}
