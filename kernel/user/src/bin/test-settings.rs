//! Nice value, slice and affinity take effect, and pass through spawn and exec.

#![no_std]
#![no_main]

use user::scenario::{SLEEPER, await_that, stop};
use user::{Args, MILLISECOND, NameOf, Outcome, ProcessField, SELF, format, os};

user::program!("");

fn main(_: Args) -> Outcome {
    for cpu in os::cpus() {
        os::set_affinity(SELF, 1 << cpu)?;
        assert_eq!(os::process(SELF, ProcessField::Cpu)?, cpu);
    }
    os::set_nice(SELF, -7)?;
    let child = os::spawn(&format!("slice 20 {SLEEPER}"), 0)?;
    await_that(|| Ok(&os::name(NameOf::Process, child)? == "sleep"))?;

    assert_eq!(os::nice(child)?, -7);
    let field = |field| os::process(child, field);
    assert_eq!(field(ProcessField::Slice)? as u64, 20 * MILLISECOND);
    assert_eq!(field(ProcessField::Affinity)?, 1 << (os::cpus().end - 1));
    stop(&[child])
}
