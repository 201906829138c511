//! The guardian: a process that waits for boards, holds them, and starts all that runs on them.
//!
//! It is a subreaper, so nothing that it starts can leave its care, and it alone decides when the
//! locks are freed: after the last of those processes is dead and `release` has run. That holds
//! when `graph` is killed too, because it then finds its stream closed.

mod backstop;
pub(crate) mod client;
mod hook;
mod lasting;
mod lease;
pub(crate) mod protocol;
mod wait;

use crate::locks::lender::Lenders;
use crate::{Error, LockFolder, Verdict};
use graph_process::{Cancel, Scratch};
use lease::{Lease, Post};
use protocol::{Notice, Order, Report, Request, receive, send};
use rustix::io::{FdFlags, fcntl_setfd};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, channel};
use std::{env, io, thread};

/// A guardian's `main`, given the arguments that [`Guardian::acquire`](crate::Guardian) added.
pub fn guard_main(args: &[String]) -> ExitCode {
    let outcome = match args.split_first() {
        Some((mode, rest)) if mode == backstop::MODE => backstop::main(rest),
        _ => guard(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: a guardian is started by a build, not by hand: {error}");
        ExitCode::from(2)
    })
}

fn guard(args: &[String]) -> io::Result<ExitCode> {
    // So that `killall graph` leaves it to clear up.
    let _ = rustix::thread::set_name(c"board-guardian");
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
        let cancel = Cancel::new();
        let orders = listen(stream.try_clone()?, cancel.clone())?;
        let own_args = env::args_os().take(env::args_os().len() - args.len());
        let post = Post {
            request: &request,
            folder: &LockFolder::open(&request.lock_folder)?,
            lenders: &Lenders::from_environment(),
            scratch: &Scratch::new()?,
            cancel: &cancel,
            group,
            kept_open,
            own_args: own_args.skip(1).collect(),
            warn: &|text| report(Report::Notice(Notice::Warning(text))),
        };
        let mut lease = acquire(&post, &report)?;
        let verdict = obey(&mut lease, &orders, &report);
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

fn listen(stream: UnixStream, cancel: Cancel) -> io::Result<Receiver<Order>> {
    let (sender, orders) = channel();
    thread::Builder::new().spawn(move || {
        while receive(&stream).is_some_and(|order| sender.send(order).is_ok()) {}
        cancel.cancel();
    })?;
    Ok(orders)
}

/// Goes back to the queue until every board that it gets can be reset.
fn acquire<'a>(post: &'a Post, report: &dyn Fn(Report)) -> Result<Lease<'a>, Error> {
    let mut waiting = wait::Waiting::new(post.request, post.folder, post.lenders)?;
    let tell = |wait| report(Report::Notice(Notice::Waiting(wait)));
    loop {
        let seated = waiting.until_seated(post.cancel, &tell, |seats| post.move_in(seats))?;
        let lease = Lease::begin(post, seated)?;
        let Err(broken) = lease.reset() else {
            return Ok(lease);
        };
        waiting.avoid(broken);
        lease.end(None);
    }
}

fn obey(lease: &mut Lease, orders: &Receiver<Order>, report: &dyn Fn(Report)) -> Verdict {
    report(Report::Granted {
        boards: crate::choose::names(&lease.boards()),
        temp: lease.temp_dir().to_owned(),
    });
    for order in orders {
        let process = match order {
            Order::Run(process) => *process,
            Order::Finish(verdict) => return verdict,
        };
        report(
            match lease.run(process, &mut |bytes| report(Report::Output(bytes.to_vec()))) {
                Ok(exit) => Report::Ended(exit.into()),
                Err(error) => Report::Failed(error.into()),
            },
        );
    }
    Verdict::Unknown
}
