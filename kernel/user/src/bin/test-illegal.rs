//! An illegal or privileged instruction kills the offender and nobody else.

#![no_std]
#![no_main]

use core::arch::asm;

use user::scenario::assert_fatal;
use user::{Args, Failure, ILLEGAL_INSTRUCTION, Outcome};

user::program!("[OFFENCE]");

fn main(mut args: Args) -> Outcome {
    if let Some(offence) = args.next() {
        return commit(offence);
    }
    let offences = ["undefined", "paging", "return", "breakpoint"];
    assert_fatal("test-illegal", &offences, ILLEGAL_INSTRUCTION)
}

fn commit(offence: &str) -> Outcome {
    // SAFETY: each of these traps before it has any effect.
    unsafe {
        match offence {
            "undefined" => asm!("unimp"),
            "paging" => asm!("csrw satp, zero"),
            "return" => asm!("sret"),
            "breakpoint" => asm!("ebreak"),
            _ => return Err(Failure::Usage),
        }
    }
    Ok(())
}
