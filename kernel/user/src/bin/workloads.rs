//! Runs the measurements that also run on Linux.

#![no_std]
#![no_main]

use user::scenario::{ThisKernel, await_tick, pin};
use user::{Args, Outcome, os};
use workloads::Worker;

user::program!("");

fn main(mut args: Args) -> Outcome {
    if args.flag("--worker") {
        let (start, end) = (args.parse()?, args.parse()?);
        os::exit(Worker { start, end }.run::<ThisKernel>(|| false));
    }
    args.finish()?;
    pin()?;
    await_tick();
    workloads::all::<ThisKernel>()
}
