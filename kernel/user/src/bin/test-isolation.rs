//! Processes that take turns on a CPU keep their own memory and floating-point registers.

#![no_std]
#![no_main]

use core::arch::asm;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use user::scenario::under_policy;
use user::{Args, Call, Outcome, format, os};

user::program!("[MARK]");

/// At the same address in every process.
static MARK: AtomicUsize = AtomicUsize::new(0);

fn main(mut args: Args) -> Outcome {
    if args.is_empty() {
        return under_policy("rr", || {
            let children = [1, 2, 3].map(|mark| os::spawn(&format!("test-isolation {mark}"), 0));
            for child in children {
                assert_eq!(os::wait(child?)?, 0);
            }
            Ok(())
        });
    }
    let mark: usize = args.parse()?;
    assert_eq!(MARK.swap(mark, SeqCst), 0);
    for _ in 0..20 {
        let (float, flags): (f64, usize);
        // SAFETY: yielding changes only a0, and the exception flags mean nothing to Rust.
        unsafe {
            asm!("fsflags {flags}", "ecall", "frflags {flags}",
                flags = inout(reg) mark => flags, inout("ft0") mark as f64 => float,
                in("a7") Call::Yield.number(), out("a0") _);
        }
        assert_eq!(
            (float as usize, flags, MARK.load(SeqCst)),
            (mark, mark, mark)
        );
    }
    Ok(())
}
