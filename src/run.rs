//! `graph run`.

use crate::build;
use crate::failure::Failure;
use crate::one_target::{Entered, OneTarget};
use graph_build::{History, IN_TASK, InUse, Visit};
use graph_kdl::Kind;
use graph_plan::Purpose;
use graph_plan::layout::{split, split_label};
use std::convert::Infallible;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};
use std::{io, iter, ptr};

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    target: OneTarget,
    #[command(flatten)]
    options: build::Options,
    /// Boot a `qemu` target halted, and print the gdb command that attaches to it
    #[arg(long, conflicts_with = "arguments")]
    gdb: bool,
    /// For the program; a task's script has them as "$@"
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<String>,
}

pub(crate) fn main(args: &RunArgs) -> Result<ExitCode, Failure> {
    if args.gdb {
        return crate::shell::visit(&args.target, &args.options, Visit::Gdb);
    }
    let Entered {
        here,
        mut planner,
        patterns,
    } = args.target.enter()?;
    let mut request = args.options.request(patterns, Purpose::Any);
    request.arguments.clone_from(&args.arguments);
    request.with_dependencies = true;
    // The build's own plan tells what the target is, and a wrong one is dropped before it runs.
    let has_arguments = !args.arguments.is_empty();
    let can_run = move |kind| kind != Kind::Test && (kind != Kind::Group || !has_arguments);
    let found = Arc::new(OnceLock::new());
    request.filters.push(Box::new({
        let found = found.clone();
        move |plan| {
            let node = plan.requested[0];
            found.get_or_init(|| (plan[node].label.to_owned(), plan[node].kind));
            Vec::from_iter(can_run(plan[node].kind).then_some(node))
        }
    }));
    let screen = args
        .options
        .screen(&args.target.words, &args.arguments, false);
    let mut outcome = build::once_on_screen(&mut planner, &request, &screen, &|_| {})?;
    let Some(&(ref label, kind)) = found.get() else {
        return Ok(build::exit_code(&outcome));
    };
    if !can_run(kind) {
        let command = if kind == Kind::Test { "test" } else { "build" };
        return Err(Failure::usage(
            format!("{label} is a {kind}, which has no program to run"),
            format!("try `graph {command} {label}`"),
        ));
    }
    if !outcome.is_ok() || request.dry_run {
        screen.conclude(&outcome, &request);
    } else if !matches!(kind, Kind::Task | Kind::Group) {
        let program = program_of(label)?;
        outcome
            .in_use
            .take()
            .map(InUse::keep_across_exec)
            .transpose()?;
        let Err(error) = start(&std::path::absolute(&program)?, &args.arguments, &here);
        let why = match error.raw_os_error() {
            Some(libc::ENOEXEC) => {
                "it is no program for this machine, nor a script with `#!`".into()
            }
            _ => error.to_string(),
        };
        return Err(Failure::Infrastructure(format!(
            "cannot start `{program}`: {why}"
        )));
    }
    Ok(build::exit_code(&outcome))
}

/// Becomes the program. `Command::exec` alone would hand what the kernel refuses to a shell.
fn start(program: &Path, arguments: &[String], folder: &Path) -> io::Result<Infallible> {
    let words =
        iter::once(program.as_os_str().as_bytes()).chain(arguments.iter().map(String::as_bytes));
    let words: Vec<CString> = words.map(CString::new).collect::<Result<_, _>>()?;
    // A `graph` that it starts must not wait for it.
    // SAFETY: the build's threads have ended, and the others read variables only through `std`.
    unsafe { std::env::set_var(IN_TASK, std::env::current_dir()?) };
    let execute = move || {
        let argv: Vec<_> = words
            .iter()
            .map(|it| it.as_ptr())
            .chain([ptr::null()])
            .collect();
        // SAFETY: `argv` ends with a null pointer, and the others lead to strings that end with NUL.
        unsafe { libc::execv(argv[0], argv.as_ptr()) };
        Err(io::Error::last_os_error())
    };
    // SAFETY: `exec` does not fork, so the closure may do anything.
    Err(unsafe {
        Command::new(program)
            .current_dir(folder)
            .pre_exec(execute)
            .exec()
    })
}

/// The target's only program, or else the one of its own name.
fn program_of(label: &str) -> Result<String, Failure> {
    let history = History::open(&crate::root::current()?);
    let actions = history.of(label).unwrap_or_default();
    let programs: Vec<&str> = actions
        .iter()
        .flat_map(|action| action.outputs())
        .filter(|output| output.content.is_program())
        .map(|output| &*output.path)
        .collect();
    let namesake = programs
        .iter()
        .find(|path| split(path).1 == split_label(label).1);
    match (&programs[..], namesake) {
        ([program], _) | (_, Some(program)) => Ok((*program).to_owned()),
        ([], _) => Err(Failure::usage(
            format!("{label} has no executable output"),
            "write a `task` that uses its outputs",
        )),
        _ => Err(Failure::usage(
            format!(
                "{label} has several programs: {}",
                programs[..programs.len().min(8)].join(", ")
            ),
            "run one by its path, or write a `task` for it",
        )),
    }
}
