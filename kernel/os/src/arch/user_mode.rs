//! Running user code as if it were a function that returns at its next trap.

use core::arch::global_asm;
use core::mem::offset_of;

use riscv::register::stvec::{self, Stvec, TrapMode};
use riscv::register::{scause, sepc, stval};

use super::paging::AddressSpace;

const SP: usize = 2;
const A0: usize = 10;
const A7: usize = 17;
const ECALL_SIZE: usize = 4;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Registers {
    integer: [usize; 32],
    float: [u64; 32],
    fcsr: usize,
    pub(crate) pc: usize,
    kernel_sp: usize,
}

pub(crate) enum Trap {
    Interrupt,
    SystemCall,
    IllegalInstruction,
    BadAccess { address: usize },
}

impl Registers {
    pub(crate) fn new(pc: usize, sp: usize, arguments: [usize; 2]) -> Self {
        let mut registers = Self {
            pc,
            ..Self::default()
        };
        registers.integer[SP] = sp;
        registers.integer[A0..][..2].copy_from_slice(&arguments);
        registers
    }

    /// The number and arguments of the system call that trapped.
    pub(crate) fn call(&self) -> (usize, [usize; 4]) {
        let arguments = core::array::from_fn(|index| self.integer[A0 + index]);
        (self.integer[A7], arguments)
    }

    /// Finishes the system call. Without this, the process makes it again when it next runs.
    pub(crate) fn reply(&mut self, value: usize) {
        self.integer[A0] = value;
        self.pc += ECALL_SIZE;
    }

    pub(crate) fn run(&mut self, space: &AddressSpace) -> Trap {
        space.activate();
        // SAFETY: user mode reaches only the pages of `space`, and every trap comes back through
        // `leave_user`, which restores what the calling convention asks for.
        unsafe { enter_user(self) };
        catch_kernel_traps();
        let cause = scause::read();
        match cause.code() {
            _ if cause.is_interrupt() => Trap::Interrupt,
            8 => Trap::SystemCall,
            // The second is a breakpoint, with no debugger to take it.
            2 | 3 => Trap::IllegalInstruction,
            _ => Trap::BadAccess {
                address: stval::read(),
            },
        }
    }
}

pub(super) fn catch_kernel_traps() {
    let vector = Stvec::new(kernel_trap as *const () as usize, TrapMode::Direct);
    // SAFETY: the handler is aligned, and never returns.
    unsafe { stvec::write(vector) };
}

extern "C" fn report_kernel_trap() -> ! {
    let (cause, pc, value) = (scause::read().bits(), sepc::read(), stval::read());
    panic!("trap {cause} in the kernel at {pc:#x}, for {value:#x}");
}

unsafe extern "C" {
    fn enter_user(registers: &mut Registers);
    fn kernel_trap();
}

global_asm!(
    r#"
    .option arch, +d
    .macro kernel_registers integer, float
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11
    \integer s\n, \n*8(sp)
    \float fs\n, (12+\n)*8(sp)
    .endr
    \integer ra, 24*8(sp)
    \integer tp, 25*8(sp)
    .endm

    // All but a0, which points at them.
    .macro user_registers integer, float
    .irp n, 1,2,3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \integer x\n, \n*8(a0)
    .endr
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \float f\n, {float}+\n*8(a0)
    .endr
    .endm

    .text
    .globl enter_user, kernel_trap
enter_user:
    addi sp, sp, -26*8
    kernel_registers sd, fsd
    sd sp, {kernel_sp}(a0)
    csrw sscratch, a0
    la t0, leave_user
    csrw stvec, t0
    li t0, {from_supervisor}
    csrc sstatus, t0
    ld t0, {pc}(a0)
    csrw sepc, t0
    ld t0, {fcsr}(a0)
    fscsr t0
    user_registers ld, fld
    ld a0, 10*8(a0)
    sret

    .balign 4
leave_user:
    csrrw a0, sscratch, a0
    user_registers sd, fsd
    csrr t0, sscratch
    sd t0, 10*8(a0)
    csrr t0, sepc
    sd t0, {pc}(a0)
    fscsr t0, zero
    sd t0, {fcsr}(a0)
    ld sp, {kernel_sp}(a0)
    kernel_registers ld, fld
    addi sp, sp, 26*8
    ret

    .balign 4
kernel_trap:
    tail {report}
    "#,
    float = const offset_of!(Registers, float),
    fcsr = const offset_of!(Registers, fcsr),
    pc = const offset_of!(Registers, pc),
    kernel_sp = const offset_of!(Registers, kernel_sp),
    from_supervisor = const 1 << 8,
    report = sym report_kernel_trap,
);
