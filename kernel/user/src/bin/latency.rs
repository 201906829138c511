//! Times a command, from spawn until wait returns, on a CPU that it shares with four `yes`.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::scenario::{await_tick, pin, spawn_many, stop};
use user::{Args, Failure, MUTED, NameOf, Outcome, os, println};
use workloads::{Percentiles, uneven_pause};

user::program!("SAMPLES NICE-OF-THE-LOAD COMMAND");

const MAX_SAMPLES: usize = 500;

fn main(mut args: Args) -> Outcome {
    let (count, nice): (usize, isize) = (args.parse()?, args.parse()?);
    let command = args.command()?;
    if !(1..=MAX_SAMPLES).contains(&count) {
        println!("latency: take from 1 to {MAX_SAMPLES} samples");
        return Err(Failure::Usage);
    }

    let policy = os::name(NameOf::Policy, pin()?)?;
    await_tick();
    let load = spawn_many::<4>("yes")?;
    for pid in load {
        os::set_nice(pid, nice)?;
    }
    let mut samples = ArrayVec::<u64, MAX_SAMPLES>::new();
    for sample in 0..count {
        os::sleep(uneven_pause(sample));
        let start = os::now();
        let status = os::wait(os::spawn(command, MUTED)?)?;
        samples.push(os::now() - start);
        assert_eq!(status, 0, "{command} failed");
    }
    stop(&load)?;

    let times = Percentiles::of(&mut samples);
    println!("latency {policy} nice={nice} samples={count} {command}: {times}");
    Ok(())
}
