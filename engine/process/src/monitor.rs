//! Logs a command's output while it runs, and stops it at its deadline or when it is cancelled.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionread;
use rustix::process::{Signal, kill_process_group};

use crate::spawn::Child;
use crate::{Exit, Limits, pause, readable};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long an orphan can stay a zombie while its command runs.
const REAP_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Monitor<'a> {
    pub child: &'a Child,
    pub output: PipeReader,
    pub buffer: &'a mut [u8],
    pub log: &'a mut (dyn FnMut(&[u8]) + Send),
}

impl Monitor<'_> {
    /// Returns once the leader has exited, with the reason if it had to be stopped.
    ///
    /// Holding `writer` keeps the pipe from closing just before the exit, which would wake this
    /// thread twice.
    pub(crate) fn follow(
        &mut self,
        limits: Limits,
        writer: impl AsFd,
        reap: &dyn Fn(),
    ) -> io::Result<Option<Exit>> {
        let interrupted = self.until_interrupted(limits, reap);
        drop(writer);
        if !matches!(interrupted, Ok(None)) {
            self.stop()?;
        }
        interrupted
    }

    fn until_interrupted(&mut self, limits: Limits, reap: &dyn Fn()) -> io::Result<Option<Exit>> {
        let mut next_reaping = Instant::now() + REAP_INTERVAL;
        loop {
            let until = limits
                .deadline
                .map_or(next_reaping, |it| pause::real(it).min(next_reaping));
            let events = [
                self.child.exited.as_fd(),
                self.output.as_fd(),
                limits.cancel.as_fd(),
            ];
            let [has_exited, has_output, _] = readable(events, Some(until))?;
            if has_exited {
                return Ok(None);
            } else if has_output {
                self.log_some()?;
            }
            if let Some(exit) = limits.interruption() {
                return Ok(Some(exit));
            } else if Instant::now() >= next_reaping {
                reap();
                next_reaping = Instant::now() + REAP_INTERVAL;
            }
        }
    }

    /// Sends SIGTERM, waits a little for the last words and the exit, and then sends SIGKILL.
    fn stop(&mut self) -> io::Result<()> {
        let _ = kill_process_group(self.child.pid, Signal::TERM);
        let until = Instant::now() + GRACE;
        while Instant::now() < until {
            let [has_exited, has_output] = readable(
                [self.child.exited.as_fd(), self.output.as_fd()],
                Some(until),
            )?;
            if has_exited || has_output && self.log_some()? == 0 {
                readable([self.child.exited.as_fd()], Some(until))?;
                break;
            }
        }
        let _ = kill_process_group(self.child.pid, Signal::KILL);
        self.child.signal(Signal::KILL);
        while readable([self.child.exited.as_fd()], None)? == [false] {}
        Ok(())
    }

    /// Logs what is in the pipe. It does not wait for that to close: a process that is out of reach
    /// may hold it for ever.
    pub(crate) fn drain(&mut self) -> io::Result<()> {
        let mut left = ioctl_fionread(&self.output)?;
        while left > 0 {
            left = left.saturating_sub(self.log_some()? as u64);
        }
        Ok(())
    }

    fn log_some(&mut self) -> io::Result<usize> {
        let length = self.output.read(self.buffer)?;
        if length > 0 {
            (self.log)(&self.buffer[..length]);
        }
        Ok(length)
    }
}
