//! An illegal or privileged instruction kills the offender and nobody else.

#![no_std]
#![no_main]

use core::arch::asm;

use user::scenario::stop;
use user::{Args, Failure, ILLEGAL_INSTRUCTION, Outcome, format, os};

user::program!("[OFFENCE]");

fn main(mut args: Args) -> Outcome {
    if let Some(offence) = args.next() {
        return commit(offence);
    }
    let bystander = os::spawn("sleep 4000000000", 0)?;
    for offence in ["undefined", "paging", "return", "breakpoint"] {
        let status = os::run(&format!("test-illegal {offence}"))?;
        assert_eq!(status, ILLEGAL_INSTRUCTION, "{offence}");
    }
    stop(&[bystander])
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
