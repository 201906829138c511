//! Waits.

#![no_std]
#![no_main]

use user::{Args, Outcome, os};

user::program!("MILLISECONDS");

fn main(mut args: Args) -> Outcome {
    let time = args.milliseconds()?;
    args.finish()?;
    os::sleep(time);
    Ok(())
}
