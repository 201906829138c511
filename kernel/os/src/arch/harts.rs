//! Starting and interrupting other harts.

use core::arch::asm;

use abi::MAX_CPUS;
use riscv::register::{sie, sip};
use sbi_rt::HartMask;
use spin::Once;

static HART_IDS: [Once<usize>; MAX_CPUS] = [const { Once::new() }; MAX_CPUS];

pub(crate) fn register(cpu: usize, hart_id: usize) {
    // SAFETY: the kernel has no thread-local data, so the compiler leaves `tp` alone.
    unsafe { asm!("mv tp, {}", in(reg) cpu, options(nomem, nostack)) };
    HART_IDS[cpu].call_once(|| hart_id);
}

pub(crate) fn this_cpu() -> usize {
    let cpu;
    // SAFETY: it only reads what `register` wrote.
    unsafe { asm!("mv {}, tp", out(reg) cpu, options(nomem, nostack)) };
    cpu
}

/// Sends as many of `others` as the kernel can use to `entry`. Returns the number of CPUs.
pub(crate) fn start(others: impl Iterator<Item = usize>, entry: usize) -> usize {
    let started = others.filter(|&id| sbi_rt::hart_start(id, entry, 0).is_ok());
    1 + started.take(MAX_CPUS - 1).count()
}

/// Does nothing to this hart, which schedules before it leaves the kernel.
pub(crate) fn interrupt(cpu: usize) {
    if cpu != this_cpu() {
        sbi_rt::send_ipi(HartMask::from_mask_base(1, *HART_IDS[cpu].wait()));
    }
}

/// Halts until another hart interrupts this one. The timer and the console stay pending.
pub(crate) fn await_interrupt() {
    // SAFETY: these bits only choose what ends `wfi`, and they are put back.
    unsafe {
        sie::clear_stimer();
        sie::clear_sext();
        riscv::asm::wfi();
        sie::set_stimer();
        sie::set_sext();
    }
}

pub(crate) fn interrupt_self() {
    // SAFETY: as in `acknowledge_interrupt`.
    unsafe { sip::set_ssoft() };
}

pub(crate) fn acknowledge_interrupt() {
    // SAFETY: the bit only says that another hart wants this one to schedule, or to try a lock.
    unsafe { sip::clear_ssoft() };
}
