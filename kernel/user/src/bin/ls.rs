//! Lists the programs.

#![no_std]
#![no_main]

use user::{Args, NameOf, Outcome, os, print};

user::program!("");

const COLUMNS: usize = 4;

fn main(args: Args) -> Outcome {
    args.finish()?;
    let names = (0..).map_while(|index| os::name(NameOf::Program, index).ok());
    let mut names = names.enumerate().peekable();
    while let Some((index, name)) = names.next() {
        if index % COLUMNS == COLUMNS - 1 || names.peek().is_none() {
            print!("{name}\n");
        } else {
            print!("{name:20}");
        }
    }
    Ok(())
}
