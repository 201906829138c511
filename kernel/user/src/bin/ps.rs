//! Lists the processes.

#![no_std]
#![no_main]

use user::{Args, NameOf, Outcome, Pid, ProcessField, State, os, println};
use workloads::Thousandths;

user::program!("");

fn main(args: Args) -> Outcome {
    args.finish()?;
    println!("  PID  PPID STATE   CPU MASK NICE SLICE/ms     TIME/ms NAME");
    for pid in os::pids() {
        // A process may end while it is being read.
        let _ = show(pid);
    }
    Ok(())
}

fn show(pid: Pid) -> os::Result<()> {
    let field = |field| os::process(pid, field);
    let (parent, name) = (
        field(ProcessField::Parent)?,
        os::name(NameOf::Process, pid)?,
    );
    let state = match os::state(pid)? {
        State::Running => "running",
        State::Ready => "ready",
        State::Blocked => "blocked",
        State::Ended => {
            println!("{pid:5} {parent:5} {:42} {name}", "ended");
            return Ok(());
        }
    };
    println!(
        "{pid:5} {parent:5} {state:7} {:3} {:4x} {:4} {:>8} {:>11} {name}",
        field(ProcessField::Cpu)?,
        field(ProcessField::Affinity)?,
        os::nice(pid)?,
        Thousandths::milliseconds(field(ProcessField::Slice)? as u64),
        Thousandths::milliseconds(os::runtime(pid)?),
    );
    Ok(())
}
