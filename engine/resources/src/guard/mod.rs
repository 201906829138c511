//! The guardian: a process that waits for boards, holds them, and starts all that runs on them.
//!
//! It is a subreaper, so nothing that it starts can leave its care, and it alone decides when the
//! locks are freed: after the last of those processes is dead and `release` has run. That holds
//! when `graph` is killed too, because it then finds its stream closed.

mod children;
pub(crate) mod client;
mod context;
mod hook;
mod keeper;
mod lasting;
mod lease;
pub(crate) mod protocol;
mod serve;
mod wait;
mod watchdog;

use crate::error::Error;
use crate::frames::{receive, send};
use crate::history::Verdict;
use crate::locks::folder::LockFolder;
use crate::locks::inherited::InheritedLocks;
use crate::remote::acquire::Acquisition;
use crate::remote::wire::SERVE;
use crate::request::{OnLoss, Request};
use context::Context;
use graph_process::{Cancel, Scratch};
use lease::Lease;
use protocol::{Order, Report};
use rustix::io::{FdFlags, fcntl_setfd};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, io, thread};
use wait::LocalWait;

/// A guardian's `main`, given the arguments that [`Guardian::acquire`](crate::Guardian) added.
pub fn guard_main(args: &[String]) -> ExitCode {
    // So that `killall graph` leaves it to clear up.
    let _ = rustix::thread::set_name(c"board-guardian");
    let own_args = env::args_os().take(env::args_os().len() - args.len());
    let own_args: Vec<_> = own_args.skip(1).collect();
    let outcome = match args.split_first() {
        Some((mode, rest)) if mode == watchdog::MODE => watchdog::main(rest),
        Some((mode, [])) if mode == SERVE => Ok(serve::main(&own_args)),
        _ => guard(&own_args, args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: a guardian is started by a build, not by hand: {error}");
        ExitCode::from(2)
    })
}

fn guard(own_args: &[OsString], args: &[String]) -> io::Result<ExitCode> {
    let inherited = args.iter().map(|number| inherit(number));
    let kept_open = inherited.collect::<io::Result<Vec<_>>>()?;
    let stream = kept_open.first().ok_or(io::ErrorKind::InvalidInput)?;
    let stream = UnixStream::from(stream.try_clone_to_owned()?);
    let Some((request, group)) = receive::<(Request, i32)>(&stream) else {
        return Ok(ExitCode::FAILURE);
    };
    // When nobody listens any more, the guardian's work goes on.
    let report = |report: Report| drop(send(&stream, &report));
    let serve = || {
        let (cancel, (sender, orders)) = (Cancel::new(), channel());
        let loss = Arc::new(OnceLock::new());
        let context = Context {
            request: &request,
            folder: &Arc::new(LockFolder::open(&request.lock_folder)?),
            inherited: &InheritedLocks::from_environment(),
            scratch: &Scratch::new()?,
            cancel: &cancel,
            on_loss: stop_on_loss(loss.clone(), cancel.clone(), sender.clone()),
            group,
            kept_open,
            own_args,
            notify: &|notice| report(Report::Notice(notice)),
        };
        listen(stream.try_clone()?, cancel.clone(), sender)?;
        let as_error = |reason: &String| Error::Surroundings(reason.clone());
        let mut lease = acquire(&context).map_err(|error| loss.get().map_or(error, as_error))?;
        if let Some(limit) = request.needs.iter().filter_map(|need| need.limit).min() {
            end_after(limit, context.on_loss.clone());
        }
        let mut verdict = obey(&mut lease, &orders, &report, &|| loss.get().is_some());
        if !cancel.is_cancelled() {
            lease.confirm_end();
        }
        if let Some(reason) = loss.get() {
            report(Report::Failed(as_error(reason)));
            verdict = Verdict::Unknown;
        }
        lease.end(Some(verdict));
        Ok(())
    };
    Ok(serve().map_or_else(
        |error| {
            report(Report::Failed(error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// Takes over a descriptor, which must reach no process that the guardian starts.
fn inherit(number: &str) -> io::Result<BorrowedFd<'static>> {
    let number: Option<RawFd> = number.parse().ok().filter(|&number| number > 2);
    let number = number.ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: nothing in this process closes it, and if it is not open the call below fails.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    fcntl_setfd(fd.as_fd(), FdFlags::CLOEXEC)?;
    Ok(fd)
}

fn listen(stream: UnixStream, cancel: Cancel, orders: Sender<Order>) -> io::Result<()> {
    let forward = move || {
        while receive(&stream).is_some_and(|order| orders.send(order).is_ok()) {}
        cancel.cancel();
        let _ = orders.send(Order::Finish(Verdict::Unknown));
    };
    thread::Builder::new().spawn(forward).map(drop)
}

/// Keeps the first reason, and ends the hold without waiting for `graph`.
fn stop_on_loss(loss: Arc<OnceLock<String>>, cancel: Cancel, orders: Sender<Order>) -> OnLoss {
    Arc::new(move |reason| {
        let _ = loss.set(reason);
        cancel.cancel();
        let _ = orders.send(Order::Finish(Verdict::Unknown));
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
fn acquire<'a>(context: &'a Context) -> Result<Lease<'a>, Error> {
    let Context { request, .. } = context;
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

fn obey(
    lease: &mut Lease,
    orders: &Receiver<Order>,
    report: &dyn Fn(Report),
    is_lost: &dyn Fn() -> bool,
) -> Verdict {
    report(Report::Granted {
        boards: lease.boards(),
        temp: lease.temp_dir().to_owned(),
    });
    for order in orders {
        let process = match order {
            Order::Run(process) => *process,
            Order::Finish(verdict) => return verdict,
        };
        let exit = lease.run(process, &mut |bytes| report(Report::Output(bytes.to_vec())));
        lease.confirm();
        match exit {
            _ if is_lost() => break,
            Ok(exit) => report(Report::Ended(exit.into())),
            Err(error) => report(Report::Failed(error.into())),
        }
    }
    Verdict::Unknown
}
