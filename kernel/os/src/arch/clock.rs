//! Nanoseconds since boot, and each hart's alarm.

/// The counter of `virt` runs at 10 MHz.
const NANOS_PER_COUNT: u64 = 100;

pub(crate) fn now() -> u64 {
    riscv::register::time::read64().wrapping_mul(NANOS_PER_COUNT)
}

/// Interrupts this hart at `time`, in place of any earlier request.
pub(crate) fn set_alarm(time: u64) {
    sbi_rt::set_timer(time.div_ceil(NANOS_PER_COUNT));
}
