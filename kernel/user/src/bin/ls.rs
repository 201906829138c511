//! Lists the programs.

#![no_std]
#![no_main]

use core::fmt;

use user::{Args, Outcome, os, print};

user::program!("");

fn main(args: Args) -> Outcome {
    args.finish()?;
    let list = fmt::from_fn(|f| os::programs().try_for_each(|name| writeln!(f, "{name}")));
    print!("{list}");
    Ok(())
}
