//! Tasks: unconfined, with the caller's environment and terminal.

use super::outputs::clear_way_to;
use super::{Opened, Tracker, abandon};
use crate::action::{Action, Launch, Process};
use crate::error::{Context, Halt};
use crate::removal::remove;
use crate::round::Round;
use crate::{Event, Verdict, interrupt};
use graph_cache::store::Log;
use graph_plan::NodeId;
use graph_process::{Cancel, Exit, JobSlots, kill_descendants};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, getpgrp, getpid, kill_process, pidfd_open, set_child_subreaper,
};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// How long a task has to end by itself after a signal.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) fn run_task(round: &Round<'_>, node: NodeId) {
    match run_actions(round, node) {
        Ok(status) => status
            .into_iter()
            .for_each(|status| round.settle(node, status)),
        Err(halt) => abandon(round, node, &halt),
    }
}

fn run_actions(round: &Round<'_>, node: NodeId) -> Result<Option<crate::Status>, Halt> {
    let opened = Opened::new(round, node)?;
    let mut actions = Action::all(round, &opened)?;
    let records = vec![None; actions.len()];
    opened.explain(round, &mut actions, &records);
    if opened.head.has_outputs {
        clear_way_to(round, node)?;
        remove(Path::new(&opened.folder)).cannot(format_args!("clear `{}`", opened.folder))?;
    }
    let tracker = Tracker::new(opened, &actions, records);
    let (opened, slots) = (
        &tracker.opened,
        JobSlots::new(round.request.jobs).cannot("set up the job slots")?,
    );
    for action in &actions {
        let (name, started) = (action.name(opened), Instant::now());
        let mut record = action.blank_record(round);
        if round.is_stopped() {
            tracker.add(action.position, record, false, None);
            continue;
        }
        let ran = match opened.target.recipe.needs.is_empty() {
            true => run(round, opened, action, &slots),
            false => super::task_on_boards::run(round, opened, action, &slots),
        };
        let ran = ran.and_then(|()| {
            if opened.head.has_outputs {
                record.outputs = action.made(&action.capture(&|_, _| false)?);
            }
            Ok(())
        });
        (record.verdict, record.duration) = (Verdict::of(&ran), started.elapsed());
        let halt = ran.err();
        record.message = halt.as_ref().map(|halt| halt.message().to_owned());
        let (verdict, duration, message) =
            (record.verdict, record.duration, record.message.as_deref());
        (round.sink)(&Event::Finished {
            action: name,
            verdict,
            duration,
            log: &Log::default(),
            message,
            hints: &[],
        });
        halt.iter().for_each(|_| round.note_failure(name.kind));
        tracker.add(action.position, record, true, halt.as_ref());
    }
    tracker.close(round)
}

fn run<'a>(
    round: &Round<'a>,
    opened: &Opened<'a>,
    action: &Action,
    slots: &JobSlots,
) -> Result<(), Halt> {
    if opened.head.has_outputs {
        action.make_folders()?;
    }
    let temp = tempfile::tempdir().cannot("make a temporary folder")?;
    let mut launch = Launch::new(round, opened, action, &action.out, &|_, _| None)?;
    launch.spill_long_scripts(temp.path())?;
    let deadline = begin(round, opened, action, &launch);
    for process in &launch.processes {
        let command = command(round, &launch, process, slots)?;
        let exit = attend(command, deadline, round.cancel).cannot("wait for the task")?;
        launch.judge(process, exit)?;
    }
    Ok(())
}

/// Announces a run, and returns its deadline.
pub(super) fn begin(
    round: &Round<'_>,
    opened: &Opened<'_>,
    action: &Action,
    launch: &Launch,
) -> Option<Instant> {
    (round.sink)(&Event::Started {
        action: action.name(opened),
        reasons: &action.reasons,
        commands: &|| launch.lines(),
    });
    launch.timeout.map(|timeout| Instant::now() + timeout)
}

fn command(
    round: &Round<'_>,
    launch: &Launch,
    process: &Process,
    slots: &JobSlots,
) -> Result<Command, Halt> {
    let mut command = Command::new(process.path());
    command
        .args(&process.args[1..])
        .envs(launch.env.iter().cloned());
    let [stdin, stdout] = process.open_redirections()?;
    if let Some(file) = stdin {
        command.stdin(file);
    }
    if let Some(file) = stdout {
        command.stdout(file);
    } else if round.request.stdout_is_taken {
        command.stdout(io::stderr());
    }
    slots.configure(&mut command);
    Ok(command)
}

/// Runs a command in the foreground, until it ends or has to be stopped.
fn attend(mut command: Command, deadline: Option<Instant>, cancel: &Cancel) -> io::Result<Exit> {
    let interrupts = interrupt::Guard::new(cancel);
    if rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground == getpgrp()) {
        interrupts.lend_keyboard();
    }
    set_child_subreaper(Some(getpid()))?;
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Exit::NotStarted(error)),
    };
    let ended = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
    if !is_first_ready(&[ended.as_fd(), cancel.as_fd()], deadline)? {
        stop(&child, ended.as_fd())?;
        return Ok(if cancel.is_cancelled() {
            Exit::Cancelled
        } else {
            Exit::TimedOut
        });
    }
    let status = child.wait()?;
    if status.signal() == Some(Signal::INT.as_raw()) {
        interrupts.interrupt(Signal::INT);
    }
    if cancel.is_cancelled() {
        kill_descendants();
        return Ok(Exit::Cancelled);
    }
    Ok(status.code().map_or_else(
        || Exit::Signal(status.signal().unwrap_or_default()),
        Exit::Code,
    ))
}

fn stop(child: &Child, ended: BorrowedFd<'_>) -> io::Result<()> {
    let signal = interrupt::received()
        .and_then(Signal::from_named_raw)
        .unwrap_or(Signal::TERM);
    // Alone, a shell would sit out a SIGINT until its own child has ended.
    kill_process(
        Pid::from_child(child),
        if signal == Signal::INT {
            Signal::TERM
        } else {
            signal
        },
    )?;
    is_first_ready(&[ended], Some(Instant::now() + GRACE))?;
    kill_descendants();
    Ok(())
}

/// Waits until one of the descriptors is readable, or until the deadline.
fn is_first_ready(descriptors: &[BorrowedFd<'_>], deadline: Option<Instant>) -> io::Result<bool> {
    let mut events: Vec<_> = descriptors
        .iter()
        .map(|descriptor| PollFd::new(descriptor, PollFlags::IN))
        .collect();
    let left = || {
        deadline.and_then(|deadline| {
            Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
        })
    };
    rustix::io::retry_on_intr(|| poll(&mut events, left().as_ref()))?;
    Ok(!events[0].revents().is_empty())
}
