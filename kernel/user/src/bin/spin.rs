//! Uses so much CPU time. With no argument it spins for ever, and makes no system call.

#![no_std]
#![no_main]

use user::scenario::work;
use user::{Args, Outcome, SELF, os};

user::program!("[MILLISECONDS]");

fn main(mut args: Args) -> Outcome {
    if args.is_empty() {
        loop {
            work();
        }
    }
    let time = args.milliseconds()?;
    args.finish()?;
    while os::runtime(SELF)? < time {
        work();
    }
    Ok(())
}
