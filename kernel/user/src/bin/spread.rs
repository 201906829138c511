//! Starts eight busy tasks on one CPU, frees them, and shows where the balancer takes them.

#![no_std]
#![no_main]

use user::scenario::{await_progress, await_ticks, spawn_many, stop};
use user::{Args, CpuField, NameOf, Outcome, ProcessField, SELF, os, println};

user::program!("CPU");

const TICKS_TO_SETTLE: usize = 10;

fn main(mut args: Args) -> Outcome {
    let first_cpu: usize = args.parse()?;
    args.finish()?;
    os::cpu(first_cpu, CpuField::Ticks)?;
    os::set_affinity(SELF, 1 << first_cpu)?;
    let tasks = spawn_many::<8>("spin")?;
    for pid in tasks.into_iter().chain([SELF]) {
        os::set_affinity(pid, usize::MAX)?;
    }
    for cpu in os::cpus() {
        await_ticks(cpu, TICKS_TO_SETTLE)?;
    }
    let places = tasks.map(|task| os::process(task, ProcessField::Cpu));
    await_progress(&tasks)?;
    stop(&tasks)?;
    for cpu in os::cpus() {
        let count = places.iter().filter(|&&place| place == Ok(cpu)).count();
        println!(
            "spread cpu{cpu} {} tasks={count}",
            os::name(NameOf::Policy, cpu)?
        );
    }
    Ok(())
}
