//! Reading a command line, word by word.

use core::str::FromStr;

use crate::{Failure, MILLISECOND, Outcome, Pid, SELF, os};

/// The words of a command line.
pub struct Args<'a>(&'a str);

impl<'a> Args<'a> {
    pub fn new(command: &'a str) -> Self {
        Self(command.trim())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next word if it is `flag`.
    pub fn flag(&mut self, flag: &str) -> bool {
        self.0.split_whitespace().next() == Some(flag) && self.next().is_some()
    }

    pub fn word(&mut self) -> Result<&'a str, Failure> {
        self.next().ok_or(Failure::Usage)
    }

    pub fn parse<T: FromStr>(&mut self) -> Result<T, Failure> {
        self.word()?.parse().map_err(|_| Failure::Usage)
    }

    /// Reads whole milliseconds, and returns nanoseconds.
    pub fn milliseconds(&mut self) -> Result<u64, Failure> {
        Ok(u64::from(self.parse::<u32>()?) * MILLISECOND)
    }

    /// All the remaining words, of which there must be some.
    pub fn command(self) -> Result<&'a str, Failure> {
        if self.is_empty() {
            return Err(Failure::Usage);
        }
        Ok(self.0)
    }

    /// Refuses any further word.
    pub fn finish(self) -> Outcome {
        self.is_empty().then_some(()).ok_or(Failure::Usage)
    }

    /// Applies a setting to `-p PID`, or else runs the remaining words as a command under it.
    pub fn apply(mut self, set: impl FnOnce(Pid) -> os::Result<()>) -> Outcome {
        if self.flag("-p") {
            let pid = self.parse()?;
            self.finish()?;
            return Ok(set(pid)?);
        }
        let command = self.command()?;
        set(SELF)?;
        Err(os::exec(command).into())
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let word = self.0.split_whitespace().next()?;
        self.0 = self.0[word.len()..].trim_start();
        Some(word)
    }
}
