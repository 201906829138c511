//! Prints its arguments.

#![no_std]
#![no_main]

use user::{Args, Outcome, println};

user::program!("[TEXT]");

fn main(args: Args) -> Outcome {
    println!("{}", args.command().unwrap_or_default());
    Ok(())
}
