//! The supervisor: a process that waits for boards, resets them and holds them.
//!
//! It alone decides when the locks are freed: after the last process that used the boards is dead
//! and `release` has run. That holds when `graph` is killed too, because it then finds its stream
//! closed.

mod children;
pub(crate) mod client;
mod context;
mod hook;
mod keeper;
mod lease;
pub(crate) mod protocol;
mod serve;
mod spawn;
mod wait;
mod watchdog;

use crate::error::BoardError;
use crate::frames::{receive, send};
use crate::history::UseOutcome;
use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::remote::acquire::Acquisition;
use crate::remote::wire::SERVE;
use crate::request::{BoardRequest, OnLoss};
use context::SupervisorContext;
use graph_process::{Cancel, Scratch, Sweeper};
use lease::Lease;
use protocol::{Finish, SupervisorMessage};
use rustix::io::{FdFlags, fcntl_setfd};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, io, thread};
use wait::LocalWait;

/// How long `graph` has to stop its commands after it has heard that a hold is lost.
const GRACE: Duration = Duration::from_secs(5);

/// A supervisor's `main`, given the arguments that [`Supervisor::acquire`](crate::Supervisor) added.
pub fn supervisor_main(args: &[String]) -> ExitCode {
    // So that `killall graph` leaves it to clear up.
    let _ = rustix::thread::set_name(c"boardsupervisor");
    let own_args = env::args_os().take(env::args_os().len() - args.len());
    let own_args: Vec<_> = own_args.skip(1).collect();
    let outcome = match args.split_first() {
        Some((mode, rest)) if mode == watchdog::MODE => watchdog::main(rest),
        Some((mode, [])) if mode == SERVE => Ok(serve::main(&own_args)),
        _ => supervise(&own_args, args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: a supervisor is started by a build, not by hand: {error}");
        ExitCode::from(2)
    })
}

fn supervise(own_args: &[OsString], args: &[String]) -> io::Result<ExitCode> {
    let inherited = args.iter().map(|number| inherit(number));
    let kept_open = inherited.collect::<io::Result<Vec<_>>>()?;
    let stream = kept_open.first().ok_or(io::ErrorKind::InvalidInput)?;
    let stream = UnixStream::from(stream.try_clone_to_owned()?);
    let Some(request) = receive::<BoardRequest>(&stream) else {
        return Ok(ExitCode::FAILURE);
    };
    // When nobody listens any more, the supervisor's work goes on.
    let report = |report: SupervisorMessage| drop(send(&stream, &report));
    let serve = || {
        let (cancel, (sender, finishes)) = (Cancel::new(), channel());
        let loss = Arc::new(OnceLock::new());
        let context = SupervisorContext {
            request: &request,
            folder: &Arc::new(LockFolder::open(&request.lock_folder)?),
            inherited: &InheritedLocks::from_environment(),
            scratch: &Scratch::new()?,
            cancel: &cancel,
            on_loss: stop_on_loss(loss.clone(), cancel.clone(), sender.clone()),
            kept_open,
            own_args,
            notify: &|notice| report(SupervisorMessage::Notice(notice)),
        };
        listen(stream.try_clone()?, cancel.clone(), sender)?;
        let as_error = |reason: &String| BoardError::Infrastructure(reason.clone());
        let mut lease = acquire(&context).map_err(|error| loss.get().map_or(error, as_error))?;
        if let Some(limit) = request.needs.iter().filter_map(|need| need.limit).min() {
            end_after(limit, context.on_loss.clone());
        }
        report(SupervisorMessage::Granted(lease.grant()));
        let finish = finishes.recv().ok().flatten();
        let verdict = finish.map(|finish| finish.verdict);
        if verdict.is_some() {
            lease.confirm_end();
        }
        let loss = loss.get().map(as_error);
        if let Some(error) = &loss {
            report(SupervisorMessage::Failed(error.clone()));
            if verdict.is_none() {
                let _ = finishes.recv_timeout(GRACE);
            }
        }
        // Otherwise `graph` has ended them all, and a sweep reads the whole process table.
        if finish.is_none_or(|finish| finish.needs_sweep) {
            Sweeper::sweep_trail(&Sweeper::trail());
        }
        lease.end(
            verdict
                .filter(|_| loss.is_none())
                .or(Some(UseOutcome::Unknown)),
        );
        if loss.is_none() {
            report(SupervisorMessage::Freed);
        }
        Ok(())
    };
    Ok(serve().map_or_else(
        |error| {
            report(SupervisorMessage::Failed(error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// Takes over a descriptor, which must reach no process that the supervisor starts.
fn inherit(number: &str) -> io::Result<BorrowedFd<'static>> {
    let number: Option<RawFd> = number.parse().ok().filter(|&number| number > 2);
    let number = number.ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: nothing in this process closes it, and if it is not open the call below fails.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    fcntl_setfd(fd.as_fd(), FdFlags::CLOEXEC)?;
    Ok(fd)
}

/// Passes on the verdict, and `None` at the end of the stream.
fn listen(stream: UnixStream, cancel: Cancel, finishes: Sender<Option<Finish>>) -> io::Result<()> {
    let forward = move || {
        while receive(&stream).is_some_and(|finish| finishes.send(Some(finish)).is_ok()) {}
        cancel.cancel();
        let _ = finishes.send(None);
    };
    thread::Builder::new().spawn(forward).map(drop)
}

/// Keeps the first reason, and ends the hold without waiting for a verdict.
fn stop_on_loss(
    loss: Arc<OnceLock<String>>,
    cancel: Cancel,
    finishes: Sender<Option<Finish>>,
) -> OnLoss {
    Arc::new(move |reason| {
        if loss.set(reason).is_ok() {
            cancel.cancel();
            let _ = finishes.send(None);
        }
    })
}

fn end_after(limit: Duration, on_loss: OnLoss) {
    thread::spawn(move || {
        thread::sleep(limit);
        let limit = humantime::format_duration(limit);
        on_loss(format!("the hold has ended after its {limit}"));
    });
}

/// Goes back to the queue until every board that it gets can be reset.
fn acquire<'a>(context: &'a SupervisorContext) -> Result<Lease<'a>, BoardError> {
    let SupervisorContext { request, .. } = context;
    if request.lab.resources.iter().any(|it| it.host.is_some()) {
        let grant = Acquisition::start(request, context.own_args, context.cancel)?;
        let grant = grant.complete(context.notify)?;
        let hold = grant.use_from(context.scratch.path(), context.on_loss.clone())?;
        return Ok(Lease::remote(context, hold)?);
    }
    let mut wait = LocalWait::new(context)?;
    loop {
        let lease = Lease::local(context, wait.until_held()?)?;
        let Err(broken) = lease.reset() else {
            return Ok(lease);
        };
        wait.avoid(broken);
        lease.end(None);
    }
}
