//! Killing a process ends its descendants too.

#![no_std]
#![no_main]

use user::scenario::{await_that, stop};
use user::{Args, Error, Outcome, Pid, ProcessField, format, os};

user::program!("[DEPTH]");

fn main(mut args: Args) -> Outcome {
    if !args.is_empty() {
        match args.parse::<u32>()? {
            0 => os::sleep_until(u64::MAX),
            depth => drop(os::run(&format!("test-kill {}", depth - 1))?),
        }
        panic!("outlived its parent or its child");
    }
    let child = os::spawn("test-kill 2", 0)?;
    let grandchild = child_of(child)?;
    let great_grandchild = child_of(grandchild)?;
    stop(&[child])?;
    for pid in [child, grandchild, great_grandchild] {
        assert_eq!(os::state(pid), Err(Error::NoSuchProcess));
    }
    Ok(())
}

fn child_of(parent: Pid) -> os::Result<Pid> {
    let find = || os::pids().find(|&pid| os::process(pid, ProcessField::Parent) == Ok(parent));
    await_that(|| Ok(find().is_some()))?;
    find().ok_or(Error::NoSuchProcess)
}
