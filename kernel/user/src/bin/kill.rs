//! Ends processes, with their descendants.

#![no_std]
#![no_main]

use user::{Args, Outcome, os};

user::program!("PID...");

fn main(mut args: Args) -> Outcome {
    loop {
        os::kill(args.parse()?)?;
        if args.is_empty() {
            return Ok(());
        }
    }
}
