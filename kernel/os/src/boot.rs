//! From the firmware's hand-over to the first process.

use core::arch::global_asm;

use abi::MAX_CPUS;
use fdt::Fdt;
use sched::PolicyKind;

use crate::arch::{self, harts, paging, uart};
use crate::console::log;
use crate::hart::Hart;
use crate::heap;
use crate::machine::Machine;

const POLICIES: [PolicyKind; MAX_CPUS] = include!(concat!(env!("OUT_DIR"), "/policies.rs"));
const STACK_SIZE: usize = 64 * 1024;

// The firmware may boot any hart, and may send a hart that we start to this address whatever we
// ask for. So all come in here, and CPUs are numbered in order of arrival.
global_asm!(
    r#"
    .option arch, +a
    .section .text.entry
    .globl _start
_start:
    la t0, arrivals
    li t1, 1
    amoadd.w.aqrl a2, t1, (t0)
    bnez a2, 2f
    la t0, bss_start
    la t1, kernel_end
1:  sd zero, (t0)
    addi t0, t0, 8
    bltu t0, t1, 1b
2:  la sp, stacks
    li t0, {stack_size}
    addi t1, a2, 1
    mul t0, t0, t1
    add sp, sp, t0
    tail {start}

    .section .data
    .balign 4
arrivals: .word 0

    .section .bss
    .balign 16
stacks: .space {stack_size} * {cpus}
    "#,
    stack_size = const STACK_SIZE,
    cpus = const MAX_CPUS,
    start = sym start,
);

unsafe extern "C" {
    safe fn _start();
    static kernel_end: u8;
}

extern "C" fn start(hart_id: usize, device_tree: *const u8, cpu: usize) -> ! {
    arch::init_hart();
    harts::register(cpu, hart_id);
    if cpu == 0 {
        // SAFETY: the firmware gives the first hart a device tree, and the heap ends below it.
        let tree = unsafe { Fdt::from_ptr(device_tree) }.expect("a device tree");
        let free = &raw const kernel_end as usize;
        let size = device_tree.addr().min(paging::KERNEL_MEMORY_END) - free;
        // SAFETY: QEMU puts the tree at the top of memory, and nothing between the two.
        unsafe { heap::init(free, size) };
        uart::interrupt_on_input(hart_id);

        let others = tree.cpus().map(|cpu| cpu.ids().first());
        let entry = _start as *const () as usize;
        let cpus = harts::start(others.filter(|&id| id != hart_id), entry);
        log!(
            "eevdf kernel: {cpus} of {MAX_CPUS} CPUs, {} MiB free",
            size >> 20
        );

        let command = alloc::format!("sh {}", tree.chosen().bootargs().unwrap_or_default());
        Machine::init(&POLICIES[..cpus], &command);
    }
    Hart::new(Machine::get()).run()
}
