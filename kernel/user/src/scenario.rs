//! Pieces that the tests and the measurements share.

use core::fmt;

pub use workloads::work;
use workloads::{System, Worker};

use crate::{
    CpuField, Error, Failure, KILLED, MILLISECOND, MUTED, NameOf, Outcome, Pid, ProcessField, SELF,
    Status, TICK, os,
};

/// A command that outlasts any test.
pub const SLEEPER: &str = "sleep 4000000000";

/// Sleeps until `done`. It has no time limit, so a slow host cannot fail a test.
pub fn await_that(mut done: impl FnMut() -> os::Result<bool>) -> os::Result<()> {
    while !done()? {
        os::sleep(MILLISECOND);
    }
    Ok(())
}

/// Sleeps until each of the processes has run some more.
pub fn await_progress(pids: &[Pid]) -> os::Result<()> {
    pids.iter().try_for_each(|&pid| {
        let before = os::runtime(pid)?;
        await_that(|| Ok(os::runtime(pid)? > before))
    })
}

/// Sleeps until `cpu` itself has counted so many ticks, so a host that stalls it changes nothing.
pub fn await_ticks(cpu: usize, count: usize) -> os::Result<()> {
    let end = os::cpu(cpu, CpuField::Ticks)?.saturating_add(count);
    await_that(|| Ok(os::cpu(cpu, CpuField::Ticks)? >= end))
}

/// Starts a measurement at the same point of the tick, whenever its command was typed.
pub fn await_tick() {
    os::sleep_until(os::now().next_multiple_of(TICK) + TICK);
}

/// Keeps this process and its future children on one CPU, and returns which.
pub fn pin() -> os::Result<usize> {
    let cpu = os::process(SELF, ProcessField::Cpu)?;
    os::set_affinity(SELF, 1 << cpu)?;
    Ok(cpu)
}

/// Runs `body` pinned to a CPU that has `policy` for that long.
pub fn under_policy(policy: &str, body: impl FnOnce() -> Outcome) -> Outcome {
    let cpu = pin()?;
    let before = os::name(NameOf::Policy, cpu)?;
    os::set_policy(cpu, policy)?;
    let outcome = body();
    os::set_policy(cpu, &before)?;
    outcome
}

/// Starts `N` silent copies of a command.
pub fn spawn_many<const N: usize>(command: &str) -> os::Result<[Pid; N]> {
    let mut pids = [0; N];
    for pid in &mut pids {
        *pid = os::spawn(command, MUTED)?;
    }
    Ok(pids)
}

/// Kills children, which must have lived until now.
pub fn stop(children: &[Pid]) -> Outcome {
    for &child in children {
        os::kill(child)?;
        assert_eq!(os::wait(child)?, KILLED);
    }
    Ok(())
}

/// Runs `program` with each offence, which must end it with `status` and spare a bystander.
pub fn assert_fatal(program: &str, offences: &[&str], status: Status) -> Outcome {
    let bystander = os::spawn(SLEEPER, 0)?;
    for offence in offences {
        let command = crate::format!("{program} {offence}");
        assert_eq!(os::run(&command)?, status, "{offence}");
    }
    stop(&[bystander])
}

/// Runs the measurements of [`workloads`] here. The caller must be [pinned](pin).
pub struct ThisKernel;

impl System for ThisKernel {
    type Child = Pid;
    type Error = Failure;

    fn now() -> u64 {
        os::now()
    }

    fn sleep_until(time: u64) {
        os::sleep_until(time);
    }

    fn start(Worker { start, end }: Worker, nice: i8) -> Result<Pid, Failure> {
        let child = os::spawn(&crate::format!("workloads --worker {start} {end}"), 0)?;
        match os::set_nice(child, nice.into()) {
            // A worker with nothing to do may have ended already.
            Ok(()) | Err(Error::NoSuchProcess) => Ok(child),
            Err(error) => Err(error.into()),
        }
    }

    fn wait(child: Pid) -> Result<u32, Failure> {
        Ok(os::wait(child)?)
    }

    fn stop(child: Pid) -> Outcome {
        stop(&[child])
    }

    fn print_line(line: fmt::Arguments) {
        crate::println!("{line}");
    }
}
