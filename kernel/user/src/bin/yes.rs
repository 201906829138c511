//! Prints its arguments, or `y`, for ever.

#![no_std]
#![no_main]

use user::{Args, Line, Outcome, os};

user::program!("[TEXT]");

fn main(args: Args) -> Outcome {
    let word = args.command().unwrap_or("y");
    loop {
        let mut lines = Line::new();
        while lines.remaining_capacity() > word.len() {
            lines.push_str(word);
            lines.push('\n');
        }
        os::write(lines.as_bytes());
    }
}
