//! A parent gets its child's exit status, whole.

#![no_std]
#![no_main]

use user::{Args, MUTED, Outcome, Status, format, os};

user::program!("[STATUS]");

fn main(mut args: Args) -> Outcome {
    if !args.is_empty() {
        os::exit(args.parse()?);
    }
    for status in [0, 1, 42, 256, Status::MAX] {
        assert_eq!(os::run(&format!("test-exit {status}"))?, status);
    }
    assert_eq!(os::wait(os::spawn("test-exit wrongly", MUTED)?)?, 2);
    Ok(())
}
