//! U-Boot's command line.

use crate::event_loop::EventLoop;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::pattern::OutputPattern;
use crate::program::ConsoleProgram;
use crate::search::{OutputSearch, SearchHit, SearchKind};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Often enough to catch a boot delay of a fraction of a second.
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);
const CTRL_C: &[u8] = b"\x03";

pub(crate) struct UbootShell<'a, 'b> {
    pub(crate) events: &'a mut EventLoop<'b>,
    pub(super) on: usize,
    /// The end of the last match.
    pub(super) cursor: usize,
    /// Output before this position is from before the reset.
    pub(crate) reset_ended: usize,
    /// The line with U-Boot's version, which it also prints when it starts.
    pub(super) banner: Option<String>,
    prompt: String,
}

impl<'a, 'b> UbootShell<'a, 'b> {
    /// Types `stop` and Ctrl-C until U-Boot answers, which stops its countdown. Only an answer that
    /// comes after the `reset` command has ended counts.
    pub(super) fn reach(
        events: &'a mut EventLoop<'b>,
        on: usize,
        reset: Option<ConsoleProgram>,
        stop: &[u8],
    ) -> Result<Self> {
        let mut shell = Self {
            events,
            on,
            cursor: 0,
            reset_ended: 0,
            banner: None,
            prompt: String::new(),
        };
        // After Escape, U-Boot takes the first Ctrl-C for a part of that key.
        let keys = match stop {
            [] => CTRL_C.to_vec(),
            _ => [stop, CTRL_C, CTRL_C].concat(),
        };
        if let Some(mut reset) = reset {
            let mut has_ended = false;
            while !has_ended {
                has_ended = reset.has_succeeded("board_reset_cmd")?;
                let until = shell.press(&keys);
                while Instant::now() < until {
                    shell.events.wait(Some(until), &[])?;
                }
            }
            shell.reset_ended = shell.events.consoles[on].transcript.end();
            shell.cursor = shell.reset_ended;
        }
        shell.interrupt(&keys)?;
        shell.start("version")?;
        shell.events.consoles[on].was_heard();
        let banner = shell.expect(r"^(?<banner>U-Boot .*)$|graph-status=\d")?;
        shell.banner = Some(banner).filter(|it| !it.is_empty());
        if shell.banner.is_some() {
            shell.expect(r"graph-status=\d")?;
        }
        // The line is empty by now, so what stands on it is the prompt.
        shell.prompt = shell.interrupt(CTRL_C)?;
        Ok(shell)
    }

    /// Says when to press them again.
    fn press(&mut self, keys: &[u8]) -> Instant {
        let console = &mut self.events.consoles[self.on];
        if console.port.accepts_input() {
            console.keyboard.key(keys);
        }
        Instant::now() + INTERRUPT_INTERVAL
    }

    /// Presses the keys until U-Boot drops its command line, and gives what stood on that line.
    fn interrupt(&mut self, keys: &[u8]) -> Result<String> {
        let answer = Rc::new(OutputPattern::regex("^(?<line>.*)<INTERRUPT>")?);
        loop {
            let until = self.press(keys);
            if let Some(found) = self.find(&answer, Some(until))? {
                return Ok(found.groups.into_iter().map(|(_, line)| line).collect());
            }
        }
    }

    fn find(
        &mut self,
        pattern: &Rc<OutputPattern>,
        until: Option<Instant>,
    ) -> Result<Option<SearchHit>> {
        let mut search = OutputSearch::new(pattern.clone(), SearchKind::Expect, self.cursor);
        loop {
            let console = &self.events.consoles[self.on];
            if let Some(found) = console.look(&mut search) {
                self.cursor = found.place.end;
                return Ok(Some(found));
            }
            console.still_connected()?;
            if until.is_some_and(|until| Instant::now() >= until) {
                return Ok(None);
            }
            self.events.wait(until, &[])?;
        }
    }

    /// Waits for `regex`, and gives its one named group.
    pub(super) fn expect(&mut self, regex: &str) -> Result<String> {
        let found = self.find(&Rc::new(OutputPattern::regex(regex)?), None)?;
        Ok(found
            .into_iter()
            .flat_map(|found| found.groups)
            .map(|(_, value)| value)
            .collect())
    }

    pub(super) fn send(&mut self, line: &str) -> Result<()> {
        let input = self.events.consoles[self.on].send(line, true);
        while !self.events.consoles[self.on].has_sent(input) {
            self.events.consoles[self.on].still_connected()?;
            self.events.wait(None, &[])?;
        }
        Ok(())
    }

    /// Starts a command whose success [`Self::succeeded`] will tell.
    pub(super) fn start(&mut self, command: &str) -> Result<()> {
        self.send(&format!(
            "{}; echo graph-status=$?",
            command.trim_end_matches([';', ' '])
        ))
    }

    /// U-Boot throws away what is typed while a command runs, so this waits for the prompt too.
    pub(super) fn succeeded(&mut self) -> Result<bool> {
        let status = self.expect(r"graph-status=(?<status>\d+)$")?;
        self.expect(&regex::escape(&self.prompt))?;
        Ok(status == "0")
    }

    pub(super) fn attempt(&mut self, command: &str) -> Result<bool> {
        self.start(command)?;
        self.succeeded()
    }

    pub(super) fn run(&mut self, command: &str) -> Result<()> {
        match self.attempt(command)? {
            true => Ok(()),
            false => Err(ConsoleFailure::new(format!("U-Boot's `{command}` failed"))),
        }
    }

    /// The address in the first of these variables that is set.
    pub(super) fn address(&mut self, variables: &[&str]) -> Result<Option<u64>> {
        for variable in variables {
            self.start(&format!("echo graph-value=${{{variable}}}"))?;
            let value = self.expect(r"^graph-value=(?:0[xX])?(?<value>\w*)$")?;
            self.succeeded()?;
            if !value.is_empty() {
                return u64::from_str_radix(&value, 16)
                    .map(Some)
                    .or_cannot(format_args!("read U-Boot's {variable}={value}"));
            }
        }
        Ok(None)
    }
}
