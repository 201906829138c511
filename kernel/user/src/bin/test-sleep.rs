//! A sleeper never wakes early, and uses no CPU meanwhile.

#![no_std]
#![no_main]

use user::scenario::{SLEEPER, await_that, stop};
use user::{Args, MILLISECOND, Outcome, State, os};

user::program!("");

fn main(_: Args) -> Outcome {
    let sleeper = os::spawn(SLEEPER, 0)?;
    await_that(|| Ok(os::state(sleeper)? == State::Blocked))?;
    let used = os::runtime(sleeper)?;
    for time in [0, 1, MILLISECOND, 25 * MILLISECOND] {
        let start = os::now();
        os::sleep(time);
        assert!(os::now() - start >= time);
    }
    assert_eq!(os::runtime(sleeper)?, used);
    stop(&[sleeper])
}
