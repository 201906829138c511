//! Measures the share of one CPU that tasks of given nice values get.
//!
//! A share is the work that a task got done, so the kernel's own accounting plays no part.

#![no_std]
#![no_main]

use arrayvec::ArrayVec;
use user::scenario::{Thousandths, await_tick, pin, work};
use user::{Args, Failure, Outcome, Status, TICK, format, os, println};

user::program!("MILLISECONDS NICE:WEIGHT...");

fn main(mut args: Args) -> Outcome {
    if args.flag("--worker") {
        os::exit(count_work(args.parse()?, args.parse()?));
    }
    let length = args.milliseconds()?;
    let mut tasks = ArrayVec::<(isize, u64), 8>::new();
    for word in Args::new(args.command()?) {
        let task = parse_task(word).ok_or(Failure::Usage)?;
        tasks.try_push(task).map_err(|_| Failure::Usage)?;
    }

    pin()?;
    await_tick();
    let start = os::now() + 10 * TICK;
    let command = format!("fairness --worker {start} {}", start + length);
    let mut workers = ArrayVec::<_, 8>::new();
    for &(nice, _) in &tasks {
        let worker = os::spawn(&command, 0)?;
        os::set_nice(worker, nice)?;
        workers.push(worker);
    }
    let done = workers.into_iter().map(|it| os::wait(it).map(u64::from));
    let done = done.collect::<os::Result<ArrayVec<_, 8>>>()?;

    let all_work = done.iter().sum::<u64>().max(1) as f64;
    let all_weight = tasks.iter().map(|(_, weight)| weight).sum::<u64>() as f64;
    let percent = |ratio: f64| Thousandths((ratio * 100_000.0 + 0.5) as u64);
    for (&(nice, weight), done) in tasks.iter().zip(done) {
        let (share, due) = (done as f64 / all_work, weight as f64 / all_weight);
        let [share, due, error] = [share, due, (share / due - 1.0).abs()].map(percent);
        println!("fairness nice={nice} share={share}% due={due}% error={error}%");
    }
    Ok(())
}

/// The weight that a task is expected to have comes from the caller, not from the kernel.
fn parse_task(word: &str) -> Option<(isize, u64)> {
    let (nice, weight) = word.split_once(':')?;
    let weight: core::num::NonZeroU32 = weight.parse().ok()?;
    Some((nice.parse().ok()?, weight.get().into()))
}

fn count_work(start: u64, end: u64) -> Status {
    os::sleep_until(start);
    let mut rounds = 0;
    while os::now() < end {
        // Long, so that the cost of reading the clock does not count.
        (0..8).for_each(|_| work());
        rounds += 1;
    }
    rounds
}
