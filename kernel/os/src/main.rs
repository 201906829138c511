//! A small kernel for QEMU's RISC-V `virt` machine, on one to four harts.
//!
//! Each hart loops: it runs a process until that traps, deals with the trap under the one kernel
//! lock, and asks the scheduler what to run next. Interrupts are taken in user mode only, and a
//! blocked process is nothing but its saved registers, so there is one kernel stack a hart.

#![no_std]
#![no_main]

extern crate alloc;

mod arch;
mod boot;
mod console;
mod hart;
mod lock;
mod process;
mod syscall;

use console::log;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    match info.location() {
        Some(location) => log!("\nPanicked at {location}: {}", info.message()),
        None => log!("\nPanicked at an unknown place: {}", info.message()),
    }
    arch::power_off(1)
}
