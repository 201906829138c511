//! Sets the CPUs that a command or a process may run on.

#![no_std]
#![no_main]

use user::{Args, Failure, Outcome, os};

user::program!("HEX-MASK (COMMAND | -p PID)");

fn main(mut args: Args) -> Outcome {
    let digits = args.word()?.trim_start_matches("0x");
    let mask = usize::from_str_radix(digits, 16).map_err(|_| Failure::Usage)?;
    args.apply(|pid| os::set_affinity(pid, mask))
}
