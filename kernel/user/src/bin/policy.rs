//! Shows each CPU's policy, after changing one if asked.

#![no_std]
#![no_main]

use user::{Args, CpuField, NameOf, Outcome, os, println};

user::program!("[CPU (eevdf | fifo | rr)]");

fn main(mut args: Args) -> Outcome {
    if !args.is_empty() {
        let (cpu, policy) = (args.parse()?, args.word()?);
        args.finish()?;
        os::set_policy(cpu, policy)?;
    }
    for cpu in os::cpus() {
        let policy = os::name(NameOf::Policy, cpu)?;
        println!(
            "cpu{cpu}: {policy}, {} runnable",
            os::cpu(cpu, CpuField::Tasks)?
        );
    }
    Ok(())
}
