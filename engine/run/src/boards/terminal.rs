//! Boards for what runs on the user's terminal: a task, or `graph resources hold`.

use super::{Errand, Host};
use crate::{Cancel, interrupt};
use graph_kdl::resources::Need;
use graph_process::Exit;
use graph_resources::{Error, Guardian, Notice, Process, Verdict};
use rustix::process::{Signal, getpgrp};
use std::path::PathBuf;
use std::{env, io};

/// Boards for a person.
pub struct Loan {
    pub needs: Vec<Need>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
    /// Takes a board that is out of use too, and runs no `reset`.
    pub as_is: bool,
}

/// Runs a person's command while holding boards. `granted` hears which they are.
pub fn hold(
    host: &Host,
    loan: &Loan,
    notify: &mut dyn FnMut(Notice),
    granted: impl FnOnce(&[String]),
) -> Result<Exit, Error> {
    let boards = host.series(&loan.needs, loan.as_is)?.remove(0).boards;
    let purpose = "`graph resources hold`".to_owned();
    let mut request = host.request(purpose, &env::current_dir()?, &loan.needs, boards);
    (request.on_terminal, request.as_is) = (true, loan.as_is);
    let cancel = Cancel::new();
    let interrupts = interrupt::Guard::new(&cancel);
    let mut guardian =
        Guardian::acquire(Errand::guardian(), &request, None, &cancel, &cancel, notify)?;
    granted(guardian.boards());
    let process = Process {
        program: loan.command[0].clone().into(),
        args: loan.command.clone(),
        env: vec![("GRAPH_RESOURCE".to_owned(), guardian.boards().join(" "))],
        cwd: Some(loan.folder.clone()),
        ..Process::default()
    };
    let exit = attend(&mut guardian, process, &interrupts);
    guardian.finish(Verdict::Unknown, notify);
    exit
}

/// Runs a process that decides for itself what Ctrl-C means.
pub(crate) fn attend(
    guardian: &mut Guardian,
    process: Process,
    interrupts: &interrupt::Guard,
) -> Result<Exit, Error> {
    if rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground == getpgrp()) {
        interrupts.lend_keyboard();
    }
    match guardian.run(process, &mut |_| {})? {
        Exit::Signal(signal) if signal == Signal::INT.as_raw() => {
            interrupts.interrupt(Signal::INT);
            Ok(Exit::Cancelled)
        }
        exit => Ok(exit),
    }
}
