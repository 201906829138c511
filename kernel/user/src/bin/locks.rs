//! Counts the shared locks that the last CPU takes while it only picks, ticks and yields.

#![no_std]
#![no_main]

use user::scenario::{await_progress, await_ticks, stop, work};
use user::{Args, CpuField, Error, Outcome, SELF, os, println};

user::program!("TICKS");

fn main(mut args: Args) -> Outcome {
    if args.flag("--yielder") {
        loop {
            work();
            os::yield_now();
        }
    }
    let ticks: usize = args.parse()?;
    args.finish()?;
    let cpu = os::cpus().skip(1).last().ok_or(Error::NoSuchCpu)?;

    os::set_affinity(SELF, 1 << cpu)?;
    let start = |command| os::spawn(command, 0);
    let tasks = [start("spin")?, start("locks --yielder")?];
    os::set_affinity(SELF, 1)?;
    // By then the CPU has finished sending this process away.
    await_ticks(cpu, 2)?;

    let read = |field| os::cpu(cpu, field);
    let (locks, picks) = (read(CpuField::SharedLocks)?, read(CpuField::Picks)?);
    await_ticks(cpu, ticks)?;
    await_progress(&tasks)?;
    let picks = read(CpuField::Picks)? - picks;
    let locks = read(CpuField::SharedLocks)? - locks;
    stop(&tasks)?;
    println!("locks cpu{cpu} picks={picks} shared-locks={locks}");
    Ok(())
}
