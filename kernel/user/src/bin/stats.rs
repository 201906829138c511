//! Turns the kernel's log of scheduling counts on or off.

#![no_std]
#![no_main]

use user::{Args, Failure, Outcome, os};

user::program!("(on | off)");

fn main(args: Args) -> Outcome {
    match args.command()? {
        "on" => os::log_stats(true),
        "off" => os::log_stats(false),
        _ => return Err(Failure::Usage),
    }
    Ok(())
}
