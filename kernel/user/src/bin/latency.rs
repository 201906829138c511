//! Times a command, from spawn until wait returns, on a CPU that it shares with four `yes`.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::scenario::{Thousandths, await_tick, pin, spawn_many, stop};
use user::{Args, Failure, MUTED, NameOf, Outcome, TICK, os, println};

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
    for sample in 0..count as u64 {
        // Pauses of uneven length let the command arrive at every point of the load's turns.
        os::sleep(sample * 6_180_340 % TICK);
        let start = os::now();
        let status = os::wait(os::spawn(command, MUTED)?)?;
        samples.push(os::now() - start);
        assert_eq!(status, 0, "{command} failed");
    }
    stop(&load)?;

    samples.sort_unstable();
    let [p50, p99, max] = [50, 99, 100]
        .map(|percent| Thousandths::milliseconds(samples[(count * percent).div_ceil(100) - 1]));
    println!(
        "latency {policy} nice={nice} samples={count} {command}: p50={p50} p99={p99} max={max} ms"
    );
    Ok(())
}
