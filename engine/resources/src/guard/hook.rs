//! Runs a board's `reset` or `release`.

use graph_kdl::resources::Hook;
use graph_process::{Cancel, Command, Exit, Limits, Slot};
use std::path::Path;
use std::time::Instant;

/// The end of a command's output is what explains its failure.
const KEPT_BYTES: usize = 2048;

/// Runs it unconfined, with the caller's environment. An error completes "its `reset` …".
pub(super) fn run(
    hook: &Hook,
    board: &str,
    root: &Path,
    slot: &mut Slot,
    cancel: &Cancel,
) -> Result<(), String> {
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        let name = name
            .into_string()
            .ok()
            .filter(|name| name != "GRAPH_RESOURCE");
        Some((name?, value.into_string().ok()?))
    });
    // The shell only searches `PATH`: the words stay arguments.
    let search = ["sh", "-c", "exec \"$@\"", "sh"].map(String::from);
    let command = Command {
        program: "/bin/sh".into(),
        args: [&search[..], &hook.argv].concat(),
        env: (inherited.chain([("GRAPH_RESOURCE".into(), board.into())])).collect(),
        cwd: Some(root.to_owned()),
        ..Command::default()
    };
    let limits = Limits {
        deadline: Some(Instant::now() + hook.timeout),
        cancel,
        jobs: None,
    };
    let mut output = Vec::new();
    let exit = slot.run(&command, None, limits, &mut |bytes| {
        output.extend_from_slice(bytes);
        output.drain(..output.len().saturating_sub(KEPT_BYTES));
    });
    let mut problem = match exit {
        Ok(Exit::Code(0)) => return Ok(()),
        Ok(Exit::Code(code)) => format!("exited with {code}"),
        Ok(Exit::Signal(signal)) => format!("was ended by signal {signal}"),
        Ok(Exit::TimedOut) => format!("took over {}", humantime::format_duration(hook.timeout)),
        Ok(Exit::Cancelled) => "was cancelled".into(),
        Ok(Exit::NotStarted(error)) | Err(error) => format!("could not start: {error}"),
    };
    for line in String::from_utf8_lossy(&output).lines() {
        problem += &format!("\n  {line}");
    }
    Err(problem)
}
