//! Runs a board's `reset` or `release`: unconfined, with the caller's environment.
//!
//! An error says what became of the command, and completes "its `reset` …".

use super::children::Children;
use super::spawn;
use graph_kdl::resources::Hook;
use graph_process::{Cancel, Exit, Limits, ProcessSpec, Scratch, Secrets, Slot};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

/// The end of a command's output is what explains its failure.
const SHOWN_BYTES: usize = 2048;
/// More is kept, so that the cut goes through no secret.
const KEPT_BYTES: usize = 64 << 10;

/// One board's command.
pub(super) struct HookCall<'a> {
    pub hook: &'a Hook,
    pub board: &'a str,
    pub root: &'a Path,
}

impl HookCall<'_> {
    /// What it leaves running, such as a serial server, lasts as long as the hold.
    pub(super) fn reset(
        &self,
        scratch: &Scratch,
        children: &Children,
        cancel: &Cancel,
    ) -> Result<(), String> {
        let mut output = Vec::new();
        let mut run = || {
            let path = scratch.path().join(format!("{}.reset", self.board));
            let log = File::create(&path)?;
            let exit = spawn::run(self.command(), log, children, self.limits(cancel))?;
            let log = File::open(path)?;
            let length = log.metadata()?.len();
            output.resize(KEPT_BYTES.min(length as usize), 0);
            let start = length - output.len() as u64;
            log.read_exact_at(&mut output, start).map(|()| exit)
        };
        self.judge(run(), &output)
    }

    /// Nothing cancels it, and nothing that it starts outlives it.
    pub(super) fn release(&self, slot: &mut Slot) -> Result<(), String> {
        let (mut output, never) = (Vec::new(), Cancel::new());
        let exit = slot.run(&self.command(), None, self.limits(&never), &mut |bytes| {
            output.extend_from_slice(bytes);
            output.drain(..output.len().saturating_sub(KEPT_BYTES));
        });
        self.judge(exit, &output)
    }

    fn command(&self) -> ProcessSpec {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            let name = name
                .into_string()
                .ok()
                .filter(|name| name != "GRAPH_RESOURCE");
            Some((name?, value.into_string().ok()?))
        });
        // The shell only searches `PATH`: the words stay arguments.
        let search = ["sh", "-c", "exec \"$@\"", "sh"].map(String::from);
        ProcessSpec {
            program: "/bin/sh".into(),
            args: [&search[..], &self.hook.argv].concat(),
            env: (inherited.chain([("GRAPH_RESOURCE".into(), self.board.into())])).collect(),
            cwd: Some(self.root.to_owned()),
            ..ProcessSpec::default()
        }
    }

    fn limits<'a>(&self, cancel: &'a Cancel) -> Limits<'a> {
        Limits {
            deadline: Some(Instant::now() + self.hook.timeout),
            cancel,
            jobs: None,
        }
    }

    fn judge(&self, exit: io::Result<Exit>, output: &[u8]) -> Result<(), String> {
        let timeout = humantime::format_duration(self.hook.timeout);
        let mut problem = match exit {
            Ok(Exit::Code(0)) => return Ok(()),
            Ok(Exit::Code(code)) => format!("exited with {code}"),
            Ok(Exit::Signal(signal)) => format!("was ended by signal {signal}"),
            Ok(Exit::TimedOut) => format!("took over {timeout}"),
            Ok(Exit::Cancelled) => "was cancelled".into(),
            Ok(Exit::NotStarted(error) | Exit::NotRedirected(_, error)) | Err(error) => {
                format!("could not start: {error}")
            }
        };
        let output = Secrets::passed_on().mask(output, true);
        let output = &output[output.len().saturating_sub(SHOWN_BYTES)..];
        for line in String::from_utf8_lossy(output).lines() {
            problem += &format!("\n  {line}");
        }
        Err(problem)
    }
}
