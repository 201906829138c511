//! RISC-V and the devices of QEMU's `virt` machine.

pub(crate) mod clock;
pub(crate) mod harts;
pub(crate) mod paging;
pub(crate) mod uart;
pub(crate) mod user_mode;

use riscv::register::{sie, sstatus};

/// Lets the timer, the console and other harts interrupt user mode and `wfi`.
pub(crate) fn init_hart() {
    user_mode::catch_kernel_traps();
    // SAFETY: `sstatus.SIE` stays clear, so the kernel itself is never interrupted.
    unsafe {
        sie::set_stimer();
        sie::set_ssoft();
        sie::set_sext();
        sstatus::set_fs(sstatus::FS::Initial);
    }
}

/// Ends QEMU with this exit status. An SBI shutdown could only say 0.
pub(crate) fn power_off(status: u8) -> ! {
    const TEST_DEVICE: *mut u32 = 0x10_0000 as _;
    let command = match status {
        0 => 0x5555,
        _ => u32::from(status) << 16 | 0x3333,
    };
    // SAFETY: the device is mapped at this address in every address space.
    unsafe { TEST_DEVICE.write_volatile(command) };
    loop {
        riscv::asm::wfi();
    }
}
