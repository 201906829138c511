//! Sets the nice value of a command or a process.

#![no_std]
#![no_main]

use user::{Args, Outcome, os};

user::program!("[-n] NICE (COMMAND | -p PID)");

fn main(mut args: Args) -> Outcome {
    args.flag("-n");
    let nice = args.parse()?;
    args.apply(|pid| os::set_nice(pid, nice))
}
