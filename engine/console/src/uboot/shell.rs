//! U-Boot's command line.

use crate::failure::{Context, Failure, Result};
use crate::pattern::Pattern;
use crate::program::Program;
use crate::rig::Rig;
use crate::search::{Found, Purpose, Search};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Often enough to catch a boot delay of a fraction of a second.
const KNOCK: Duration = Duration::from_millis(50);

pub(super) struct Shell<'a, 'b> {
    pub(super) rig: &'a mut Rig<'b>,
    pub(super) on: usize,
    /// The end of the last match.
    pub(super) cursor: usize,
    prompt: String,
}

impl<'a, 'b> Shell<'a, 'b> {
    /// Presses Ctrl-C until U-Boot answers, which stops its countdown and shows what its prompt is.
    /// Only an answer that comes after the `reset` command has ended counts.
    pub(super) fn reach(
        rig: &'a mut Rig<'b>,
        on: usize,
        mut reset: Option<Program>,
    ) -> Result<Self> {
        let answer = Rc::new(Pattern::regex("^(?<prompt>.*)<INTERRUPT>")?);
        let mut shell = Self {
            rig,
            on,
            cursor: 0,
            prompt: String::new(),
        };
        let found = loop {
            shell.rig.consoles[on].keyboard.key(b"\x03");
            let until = Instant::now() + KNOCK;
            let Some(running) = &mut reset else {
                match shell.find(&answer, Some(until))? {
                    Some(found) => break found,
                    None => continue,
                }
            };
            if running.has_succeeded("board_reset_cmd")? {
                reset = None;
            }
            while Instant::now() < until {
                shell.rig.wait(Some(until), &[])?;
            }
            shell.cursor = shell.rig.consoles[on].transcript.end();
        };
        shell.prompt = found.groups.into_iter().map(|(_, prompt)| prompt).collect();
        Ok(shell)
    }

    fn find(&mut self, pattern: &Rc<Pattern>, until: Option<Instant>) -> Result<Option<Found>> {
        let mut search = Search::new(pattern.clone(), Purpose::Expect, self.cursor);
        loop {
            let console = &self.rig.consoles[self.on];
            if let Some(found) = console.look(&mut search) {
                self.cursor = found.place.end;
                return Ok(Some(found));
            }
            console.still_connected()?;
            if until.is_some_and(|until| Instant::now() >= until) {
                return Ok(None);
            }
            self.rig.wait(until, &[])?;
        }
    }

    /// Waits for `regex`, and gives its one named group.
    pub(super) fn expect(&mut self, regex: &str) -> Result<String> {
        let found = self.find(&Rc::new(Pattern::regex(regex)?), None)?;
        Ok(found
            .into_iter()
            .flat_map(|found| found.groups)
            .map(|(_, value)| value)
            .collect())
    }

    pub(super) fn send(&mut self, line: &str) -> Result<()> {
        let ticket = self.rig.consoles[self.on].send(line, true);
        while !self.rig.consoles[self.on].has_sent(ticket) {
            self.rig.consoles[self.on].still_connected()?;
            self.rig.wait(None, &[])?;
        }
        Ok(())
    }

    /// Starts a command whose success [`Self::outcome`] will tell.
    pub(super) fn start(&mut self, command: &str) -> Result<()> {
        self.send(&format!(
            "{}; echo graph-status=$?",
            command.trim_end_matches([';', ' '])
        ))
    }

    /// U-Boot throws away what is typed while a command runs, so this waits for the prompt too.
    pub(super) fn outcome(&mut self) -> Result<bool> {
        let status = self.expect(r"graph-status=(?<status>\d+)$")?;
        self.expect(&regex::escape(&self.prompt))?;
        Ok(status == "0")
    }

    pub(super) fn attempt(&mut self, command: &str) -> Result<bool> {
        self.start(command)?;
        self.outcome()
    }

    pub(super) fn run(&mut self, command: &str) -> Result<()> {
        match self.attempt(command)? {
            true => Ok(()),
            false => Err(Failure::new(format!("U-Boot's `{command}` failed"))),
        }
    }

    /// The address in the first of these variables that is set.
    pub(super) fn address(&mut self, variables: &[&str]) -> Result<Option<u64>> {
        for variable in variables {
            self.start(&format!("echo graph-value=${{{variable}}}"))?;
            let value = self.expect(r"^graph-value=(?:0[xX])?(?<value>\w*)$")?;
            self.outcome()?;
            if !value.is_empty() {
                return u64::from_str_radix(&value, 16)
                    .map(Some)
                    .or_cannot(format_args!("read U-Boot's {variable}={value}"));
            }
        }
        Ok(None)
    }
}
