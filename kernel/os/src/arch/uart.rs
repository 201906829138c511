//! The 16550 serial port, and its line on the platform's interrupt controller.

use riscv::register::sip;
use spin::Once;

const DATA: *mut u8 = 0x1000_0000 as _;
const INTERRUPT_ENABLE: *mut u8 = 0x1000_0001 as _;
const LINE_STATUS: *mut u8 = 0x1000_0005 as _;
const HAS_INPUT: u8 = 1;
const CAN_SEND: u8 = 1 << 5;

const PLIC: usize = 0x0c00_0000;
const IRQ: usize = 10;

/// The address of the claim register of the one hart that hears the port.
static CLAIM: Once<usize> = Once::new();

fn status() -> u8 {
    // SAFETY: the port is mapped at this address in every address space.
    unsafe { LINE_STATUS.read_volatile() }
}

pub(crate) fn write(byte: u8) {
    while status() & CAN_SEND == 0 {}
    // SAFETY: as in `status`.
    unsafe { DATA.write_volatile(byte) };
}

pub(crate) fn interrupt_on_input(hart_id: usize) {
    // Each hart has a context for machine mode, and then one for supervisor mode.
    let context = 2 * hart_id + 1;
    let priority = PLIC + 4 * IRQ;
    let enable = PLIC + 0x2000 + 0x80 * context;
    let threshold = PLIC + 0x20_0000 + 0x1000 * context;
    CLAIM.call_once(|| threshold + 4);
    // SAFETY: these are registers of the two devices, which are always mapped.
    unsafe {
        (priority as *mut u32).write_volatile(1);
        (enable as *mut u32).write_volatile(1 << IRQ);
        (threshold as *mut u32).write_volatile(0);
        INTERRUPT_ENABLE.write_volatile(HAS_INPUT);
    }
}

/// Passes on what has been typed, if the port is interrupting this hart.
pub(crate) fn receive(mut typed: impl FnMut(u8)) {
    if !sip::read().sext() {
        return;
    }
    let claim = *CLAIM.wait() as *mut u32;
    // SAFETY: as in `interrupt_on_input`.
    unsafe {
        let irq = claim.read_volatile();
        while status() & HAS_INPUT != 0 {
            typed(DATA.read_volatile());
        }
        claim.write_volatile(irq);
    }
}
