//! Moves tasks between CPUs and switches policies under them, then counts what is left.
//!
//! Each hopper moves itself to the next CPU, again and again. At each hop it also changes some
//! CPU's policy, and pushes a passenger to another CPU from outside. The other passengers
//! are left to the balancer. The kernel panics if it is told to run a task twice at once, and a
//! lost task never runs again.

#![no_std]
#![no_main]

use user::scenario::{await_progress, spawn_many, stop, work};
use user::{
    Args, CpuField, Error, MAX_CPUS, MILLISECOND, NameOf, Outcome, Pid, ProcessField, SELF, format,
    os, println,
};

user::program!("HOPS");

const HOPPERS: usize = 8;

fn main(mut args: Args) -> Outcome {
    if args.flag("--passenger") {
        loop {
            for _ in 0..4 {
                work();
                os::yield_now();
            }
            os::sleep(MILLISECOND);
        }
    }
    if args.flag("--hopper") {
        return hop(args.parse()?, args.parse()?);
    }
    let hops = args.parse::<usize>()?.div_ceil(HOPPERS);
    args.finish()?;
    if os::cpus().len() < 2 {
        return Err(Error::NoSuchCpu.into());
    }

    let policies: [_; MAX_CPUS] = core::array::from_fn(|cpu| os::name(NameOf::Policy, cpu));
    let passengers = spawn_many::<3>("churn --passenger")?;
    let command = format!("churn --hopper {hops} {}", passengers[0]);
    let hoppers = [(); HOPPERS].map(|()| os::spawn(&command, 0));
    for hopper in hoppers {
        assert_eq!(os::wait(hopper?)?, 0);
    }
    let pushed = os::process(passengers[0], ProcessField::Migrations)?;
    await_progress(&passengers)?;
    stop(&passengers)?;

    let mut queued = 0;
    os::set_affinity(SELF, 1)?;
    for cpu in os::cpus() {
        os::set_policy(cpu, &policies[cpu]?)?;
        queued += os::cpu(cpu, CpuField::Tasks)?;
    }
    let (hops, others) = (HOPPERS * hops, queued - 1);
    println!("churn hops={hops} pushed={pushed} left-in-queues={others}");
    Ok(())
}

fn hop(hops: usize, passenger: Pid) -> Outcome {
    let cpus = os::cpus().len();
    let me = |field| os::process(SELF, field);
    let mut cpu = me(ProcessField::Pid)? % cpus;
    os::set_affinity(SELF, 1 << cpu)?;
    let before = me(ProcessField::Migrations)?;
    for hop in 0..hops {
        cpu = (cpu + 1) % cpus;
        os::set_affinity(SELF, 1 << cpu)?;
        assert_eq!(me(ProcessField::Cpu)?, cpu);

        let other = (cpu + hop / 3) % cpus;
        let next = match os::name(NameOf::Policy, other)?.as_str() {
            "eevdf" => "fifo",
            "fifo" => "rr",
            _ => "eevdf",
        };
        os::set_policy(other, next)?;
        os::set_affinity(passenger, 1 << other)?;
    }
    assert_eq!(me(ProcessField::Migrations)? - before, hops);
    Ok(())
}
