//! Only a parent can wait for a process: once, before or after its end.

#![no_std]
#![no_main]

use user::scenario::await_that;
use user::{Args, Error, Outcome, ProcessField, SELF, State, os};

user::program!("");

fn main(_: Args) -> Outcome {
    let ended = os::spawn("test-exit 3", 0)?;
    await_that(|| Ok(os::state(ended)? == State::Ended))?;
    assert_eq!(os::run("sleep 5")?, 0);
    assert_eq!(os::wait(ended), Ok(3));
    assert_eq!(os::wait(ended), Err(Error::NoSuchProcess));

    let parent = os::process(SELF, ProcessField::Parent)?;
    assert_eq!(os::wait(parent), Err(Error::NotAChild));
    assert_eq!(os::wait(SELF), Err(Error::NotAChild));
    Ok(())
}
