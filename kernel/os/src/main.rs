//! A small kernel for QEMU's RISC-V `virt` machine, on one to four harts.
//!
//! Each hart loops: it runs a process until that traps, deals with the trap, and asks the scheduler
//! what to run next. Interrupts are taken in user mode only, and a blocked process is nothing but
//! its saved registers, so there is one kernel stack a hart.

#![no_std]
#![no_main]

extern crate alloc;

mod arch;
mod boot;
mod console;
mod hart;
mod heap;
mod lock;
mod machine;
mod process;
mod sleepers;
mod stats;
mod syscall;

use core::fmt::Write;

use console::Console;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    // Without the console's lock, which this hart may hold.
    let _ = match info.location() {
        Some(location) => writeln!(Console, "\nPanicked at {location}: {}", info.message()),
        None => writeln!(
            Console,
            "\nPanicked at an unknown place: {}",
            info.message()
        ),
    };
    arch::power_off(1)
}
