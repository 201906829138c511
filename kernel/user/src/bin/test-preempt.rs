//! Processes that never enter the kernel still share their CPU.

#![no_std]
#![no_main]

use user::scenario::{await_that, spawn_many, stop, under_policy};
use user::{Args, Outcome, TICK, os};

user::program!("");

fn main(_: Args) -> Outcome {
    for policy in ["eevdf", "rr"] {
        under_policy(policy, || {
            let spinners = spawn_many::<2>("spin")?;
            for spinner in spinners {
                await_that(|| Ok(os::runtime(spinner)? > TICK))?;
            }
            stop(&spinners)
        })?;
    }
    Ok(())
}
