//! Measures the share of one CPU that tasks of given nice values get.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::scenario::{ThisKernel, await_tick, pin};
use user::{Args, Failure, Outcome};
use workloads::{Level, MAX_TASKS};

user::program!("MILLISECONDS NICE:WEIGHT...");

fn main(mut args: Args) -> Outcome {
    let length = args.milliseconds()?;
    let mut levels = ArrayVec::<_, MAX_TASKS>::new();
    for word in Args::new(args.command()?) {
        let level = parse_level(word).ok_or(Failure::Usage)?;
        levels.try_push(level).map_err(|_| Failure::Usage)?;
    }
    pin()?;
    await_tick();
    workloads::shares::<ThisKernel>(length, &levels)
}

fn parse_level(word: &str) -> Option<Level> {
    let (nice, weight) = word.split_once(':')?;
    let weight: core::num::NonZeroU32 = weight.parse().ok()?;
    Some(Level::new(nice.parse().ok()?, weight.get()))
}
