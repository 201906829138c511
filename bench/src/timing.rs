//! Times commands, in turns.

use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub time: Duration,
    pub peak_kilobytes: u64,
}

/// The order of the tools in a round. Each round starts with another, so that none is always first.
pub(crate) fn turns(tools: usize, round: usize) -> impl Iterator<Item = usize> {
    (0..tools).map(move |turn| (turn + round) % tools)
}

/// Leaves the command's output in `stdout` and `stderr` in `logs`. Its failure is an error.
pub(crate) fn run(command: &mut Command, logs: &Path) -> io::Result<Sample> {
    let [out, err] = ["stdout", "stderr"].map(|name| logs.join(name));
    command
        .stdout(File::create(&out)?)
        .stderr(File::create(&err)?);
    timed(command)?.ok_or_else(|| {
        io::Error::other(format!(
            "{command:?} failed:\n{}\n{}",
            tail(&out),
            tail(&err)
        ))
    })
}

fn tail(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

/// Reaps through `wait4`, which gives the peak memory. `None` if the command fails.
fn timed(command: &mut Command) -> io::Result<Option<Sample>> {
    // A child's peak starts at its parent's, so that is lowered to what this process holds now.
    // SAFETY: it only returns free memory to the system.
    unsafe { libc::malloc_trim(0) };
    fs::write("/proc/self/clear_refs", "5")?;
    let start = Instant::now();
    let child = command.spawn().map_err(|error| {
        io::Error::other(format!("cannot start {:?}: {error}", command.get_program()))
    })?;
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both pointers are valid for writes, and a zeroed `rusage` is a valid one.
    let (reaped, usage) = unsafe {
        (
            libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr()),
            usage.assume_init(),
        )
    };
    let sample = Sample {
        time: start.elapsed(),
        peak_kilobytes: usage.ru_maxrss as u64,
    };
    Ok((reaped > 0 && status == 0).then_some(sample))
}
