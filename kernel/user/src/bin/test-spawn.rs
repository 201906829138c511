//! Processes can be started up to the limit, and again once they have gone.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::{Args, Error, MAX_PROCESSES, Outcome, format, os};

user::program!("");

fn main(_: Args) -> Outcome {
    assert_eq!(os::spawn("no-such-program", 0), Err(Error::NoSuchProgram));
    assert_eq!(os::spawn("", 0), Err(Error::NoSuchProgram));

    let mut children = ArrayVec::<_, MAX_PROCESSES>::new();
    let refusal = loop {
        match os::spawn(&format!("test-exit {}", children.len()), 0) {
            Ok(child) => children.push(child),
            Err(error) => break error,
        }
    };
    assert_eq!(refusal, Error::TooManyProcesses);
    assert_eq!(os::pids().count(), MAX_PROCESSES);
    for (status, child) in (0..).zip(children) {
        assert_eq!(os::wait(child)?, status);
    }
    assert_eq!(os::run("test-exit 7")?, 7);
    Ok(())
}
