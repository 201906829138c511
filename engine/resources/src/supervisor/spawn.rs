//! Runs a command whose background processes may last until the boards are given back.

use super::children::Children;
use graph_process::{Exit, Limits, ProcessSpec, readable};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open, wait};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long an orphan can stay a zombie while its command runs.
const REAP_INTERVAL: Duration = Duration::from_millis(200);

/// If the command has to be stopped, so is everything else that the supervisor started.
///
/// `log` is a file, which unlike a pipe needs no reader for as long as those processes last.
pub(super) fn run(
    command: ProcessSpec,
    log: File,
    children: &Children,
    limits: Limits,
) -> io::Result<Exit> {
    let mut process = std::process::Command::new(&command.program);
    if let [name, args @ ..] = &command.args[..] {
        process.arg0(name).args(args);
    }
    process.stdin(Stdio::null()).stdout(log.try_clone()?);
    process.stderr(log).process_group(0);
    process.envs(command.env);
    command.cwd.map(|cwd| process.current_dir(cwd));
    children.cover(&mut process);
    let pid = match process.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return Ok(Exit::NotStarted(error)),
    };
    let exited = pidfd_open(pid, PidfdFlags::empty())?;
    let interruption = loop {
        let events = [exited.as_fd(), limits.cancel.as_fd()];
        readable(events, Some(Instant::now() + REAP_INTERVAL))?;
        while let Some((reaped, status)) = wait(WaitOptions::NOHANG)? {
            match (reaped == pid, status.terminating_signal()) {
                (true, Some(signal)) => return Ok(Exit::Signal(signal)),
                (true, None) => return Ok(Exit::Code(status.exit_status().unwrap_or(1))),
                (false, _) => {}
            }
        }
        if limits.cancel.is_cancelled() {
            break Exit::Cancelled;
        } else if limits.deadline.is_some_and(|it| Instant::now() >= it) {
            break Exit::TimedOut;
        }
    };
    let _ = kill_process(pid, Signal::TERM);
    readable([exited.as_fd()], Some(Instant::now() + GRACE))?;
    children.kill();
    Ok(interruption)
}
