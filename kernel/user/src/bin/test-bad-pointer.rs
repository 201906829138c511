//! A bad access kills the offender and nobody else.

#![no_std]
#![no_main]

use core::arch::asm;
use core::hint::black_box;

use user::scenario::assert_fatal;
use user::{Args, BAD_ACCESS, Failure, Outcome};

user::program!("[OFFENCE]");

const KERNEL: usize = 0x8020_0000;
const POWER_SWITCH: usize = 0x10_0000;

fn main(mut args: Args) -> Outcome {
    if let Some(offence) = args.next() {
        return commit(offence);
    }
    let offences = ["null", "kernel", "device", "code", "data", "stack"];
    assert_fatal("test-bad-pointer", &offences, BAD_ACCESS)
}

fn commit(offence: &str) -> Outcome {
    let return_instruction = black_box([0x8067_u32]);
    // SAFETY: each of these traps before it has any effect.
    unsafe {
        match offence {
            "null" => asm!("ld zero, (zero)"),
            "kernel" => asm!("ld zero, ({})", in(reg) KERNEL),
            "device" => asm!("sw zero, ({})", in(reg) POWER_SWITCH),
            "code" => asm!("sb zero, ({})", in(reg) main),
            "data" => asm!("jalr {}", in(reg) &return_instruction, out("ra") _),
            "stack" => recurse(usize::MAX),
            _ => return Err(Failure::Usage),
        }
    }
    Ok(())
}

fn recurse(depth: usize) {
    if depth > 0 {
        recurse(black_box(depth - 1));
    }
    black_box(&depth);
}
