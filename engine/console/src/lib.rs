//! Scripts over QEMU, a PTY or a serial line.
//!
//! A `session` is one process with one `event_loop`. Each `console` reads a `port` into a
//! `transcript` of plain text. There a `search` looks for a `pattern`, and passes over the `echo`
//! of what the `keyboard` typed.

mod console;
mod echo;
mod escapes;
mod event_loop;
mod failure;
mod image;
mod interactive;
mod job;
mod keyboard;
mod last_line;
mod log;
mod ostool;
mod pattern;
mod placeholders;
mod port;
mod port_lock;
mod program;
mod qemu;
mod qemu_args;
mod qmp;
mod records;
mod script;
mod search;
mod session;
mod transcript;
mod uboot;

pub use job::ConsoleJob;
pub use last_line::split_output;
pub use ostool::{ConfigNeeds, config_needs, run_file_warnings};

use event_loop::EventLoop;
use failure::{ConsoleFailure, OrCannot, Result};
use graph_process::{Secrets, pause};
use log::ConsoleLog;
use records::Records;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

/// How much of a console the action's own log repeats.
const LAST_LINES: usize = 40;

/// The exit code of [`main`] when a device of the host is at fault.
pub const HOST_FAILED: u8 = 3;

/// `graph internal console JSON`, where `JSON` is a [`ConsoleJob`].
pub fn main(args: &[String]) -> ExitCode {
    let verdict = serde_json::from_str(&args.concat())
        .or_cannot("read the console job")
        .and_then(|job| {
            let stop = stop_signals().or_cannot("watch for signals")?;
            run(&job, &mut io::stdout(), stop.as_fd())
        });
    verdict.map_or_else(
        |failure| {
            // The runner follows this with an error of its own.
            eprintln!("{failure}");
            ExitCode::from(if failure.is_infrastructure {
                HOST_FAILED
            } else {
                1
            })
        },
        |()| ExitCode::SUCCESS,
    )
}

fn stop_signals() -> io::Result<UnixStream> {
    let (stop, wake) = UnixStream::pair()?;
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
    }
    Ok(stop)
}

/// Writes the last lines and the table of checks to `screen`.
fn run(job: &ConsoleJob, screen: &mut dyn Write, stop: BorrowedFd<'_>) -> Result<()> {
    match job.interactive {
        true => pause::on_ctrl_z(),
        false => pause::with_the_build(),
    }
    let out = Path::new(&job.out);
    Secrets::remember(&job.session.secret_env);
    let secrets = Secrets::remembered();
    let log = std::fs::create_dir_all(out)
        .and_then(|()| ConsoleLog::create(&out.join("console.log"), secrets.clone()));
    let scratch = tempfile::tempdir().or_cannot("make a temporary folder")?;
    let mut events = EventLoop::new(log.or_cannot("write console.log")?, screen, stop);
    let mut records = Records::new(secrets);
    let verdict = session::run(
        job,
        &scratch.path().to_string_lossy(),
        &mut events,
        &mut records,
    );
    let lines = if job.interactive {
        String::new()
    } else {
        last_lines(&events, verdict.as_ref().err())
    };
    let written = (events.log.finish(&events.consoles))
        .and_then(|()| {
            std::fs::write(
                out.join("results.json"),
                serde_json::to_string_pretty(&records)? + "\n",
            )
        })
        .and_then(|()| write!(events.screen, "{lines}{}", records.table()));
    verdict.and(written.or_cannot("write the results"))
}

/// The console that a failure is about comes last, next to the error.
fn last_lines(events: &EventLoop<'_>, failure: Option<&ConsoleFailure>) -> String {
    let mut consoles: Vec<_> = events.consoles.iter().enumerate().collect();
    consoles.sort_by_key(|(index, _)| Some(*index) == failure.and_then(|it| it.console));
    let mut text = String::new();
    for (_, console) in consoles {
        let command = console
            .port
            .process()
            .and_then(|it| it.command_line.as_ref());
        if let Some(command) = command.filter(|_| failure.is_some()) {
            text += &format!("$ {command}\n");
        }
        let (name, lines) = (&console.name, console.transcript.last_lines(LAST_LINES));
        text += &match lines.is_empty() {
            true => format!("{name} printed nothing\n"),
            false => format!("last lines of {name}:\n  | {}\n", lines.join("\n  | ")),
        };
    }
    text
}
