//! Sets the time slice of a command or a process.

#![no_std]
#![no_main]

use user::{Args, Outcome, os};

user::program!("MILLISECONDS (COMMAND | -p PID)");

fn main(mut args: Args) -> Outcome {
    let slice = args.milliseconds()?;
    args.apply(|pid| os::set_slice(pid, slice))
}
