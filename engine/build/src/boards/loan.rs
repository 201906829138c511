//! Boards for a person: `graph resources hold`.

use super::host::{BoardHost, supervisor};
use graph_kdl::resources::Need;
use graph_process::{Cancel, Exit, Limits, ProcessSpec, interrupt, run_in_foreground};
use graph_resources::{BoardError, BoardNotice, Grant, Supervisor, UseOutcome};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::{env, io};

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
    host: &BoardHost,
    loan: &Loan,
    notify: &mut dyn FnMut(BoardNotice),
    granted: impl FnOnce(&[&str]),
) -> Result<Exit, BoardError> {
    let boards = host.series(&loan.needs, loan.as_is)?.remove(0).boards;
    let purpose = "`graph resources hold`".to_owned();
    let mut request = host.request(purpose, &env::current_dir()?, &loan.needs, boards);
    (request.on_terminal, request.as_is) = (true, loan.as_is);
    let cancel = Cancel::new();
    let _interrupts = interrupt::InterruptGuard::new(&cancel);
    let supervisor = Supervisor::acquire(supervisor(), &request, None, &cancel, &cancel, notify)?;
    granted(&supervisor.boards());
    let (grant, name) = (supervisor.grant(), &loan.command[0]);
    let found = graph_tools::search(name, &env::var("PATH").unwrap_or_default());
    let command = ProcessSpec {
        program: found
            .filter(|_| !name.contains('/'))
            .unwrap_or_else(|| name.into()),
        args: loan.command.clone(),
        env: variables(grant),
        cwd: Some(loan.folder.clone()),
        ..ProcessSpec::default()
    };
    let exit = supervisor.watch(|cancel| {
        let limits = Limits {
            deadline: None,
            cancel,
            jobs: None,
        };
        run_in_foreground(&command, io::stdout().as_fd(), limits, Some(&grant.trail))
    });
    supervisor.finish(UseOutcome::Unknown, notify)?;
    Ok(exit??)
}

/// The boards' names and the first board's attributes. They are the only way to a remote console.
fn variables(grant: &Grant) -> Vec<(String, String)> {
    let names = Vec::from_iter(grant.boards.iter().map(|board| &*board.name));
    let attributes = grant.boards.iter().take(1).flat_map(|board| &board.attrs);
    let attributes = attributes.map(|(key, value)| {
        let key = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        (format!("GRAPH_ATTR_{}", key.to_uppercase()), value.clone())
    });
    let held = [
        ("GRAPH_RESOURCE".to_owned(), names.join(" ")),
        grant.variable.clone(),
    ];
    attributes.chain(held).collect()
}
