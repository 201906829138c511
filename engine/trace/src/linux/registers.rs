//! A stopped thread's registers, which differ between architectures.

use super::tracee::Tracee;
use libc::{c_long, user_regs_struct};
use std::{io, mem};

const NT_PRSTATUS: usize = 1;

/// `AUDIT_ARCH_*`: the ELF machine, with the bits for 64-bit and little-endian.
pub(super) const ARCHITECTURE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => 62,
        target_arch = "aarch64" => 183,
    };

#[derive(Clone, Copy)]
pub(super) struct Registers(user_regs_struct);

impl Registers {
    pub(super) fn of(tracee: Tracee) -> io::Result<Self> {
        // SAFETY: it is all integers.
        let mut registers: user_regs_struct = unsafe { mem::zeroed() };
        tracee.register_set(libc::PTRACE_GETREGSET as _, NT_PRSTATUS, &mut registers)?;
        Ok(Self(registers))
    }

    pub(super) fn store(mut self, tracee: Tracee) -> io::Result<()> {
        tracee.register_set(libc::PTRACE_SETREGSET as _, NT_PRSTATUS, &mut self.0)
    }

    /// Has a thread that is entering a system call skip it, and get `errno`.
    pub(super) fn fail(mut self, tracee: Tracee, errno: i32) -> io::Result<()> {
        *self.result() = -i64::from(errno) as u64;
        self.call(tracee, -1)
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub(super) fn argument(&mut self, index: usize) -> &mut u64 {
        let all = &mut self.0;
        match index {
            0 => &mut all.rdi,
            1 => &mut all.rsi,
            2 => &mut all.rdx,
            3 => &mut all.r10,
            4 => &mut all.r8,
            _ => &mut all.r9,
        }
    }

    pub(super) fn result(&mut self) -> &mut u64 {
        &mut self.0.rax
    }

    pub(super) fn stack(&mut self) -> &mut u64 {
        &mut self.0.rsp
    }

    /// Has a thread that is entering a system call make this one instead.
    pub(super) fn call(mut self, tracee: Tracee, number: c_long) -> io::Result<()> {
        self.0.orig_rax = number as u64;
        self.store(tracee)
    }

    /// Has a thread that is leaving a system call make again the one that it entered with these.
    pub(super) fn repeat(mut self, tracee: Tracee) -> io::Result<()> {
        (self.0.rax, self.0.rip) = (self.0.orig_rax, self.0.rip - 2);
        self.store(tracee)
    }

    /// A traced thread is woken even by a signal that it ignores, and then calls such as
    /// `epoll_wait` fail. This has the kernel make the call again, unless a handler runs.
    pub(super) fn restart_if_interrupted(mut self, tracee: Tracee) -> io::Result<()> {
        const ERESTARTNOHAND: i64 = 514;
        let (number, result) = (self.0.orig_rax as i64, self.0.rax as i64);
        if number < 0 || number == libc::SYS_close || result != -i64::from(libc::EINTR) {
            return Ok(());
        }
        self.0.rax = -ERESTARTNOHAND as u64;
        self.store(tracee)
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub(super) fn argument(&mut self, index: usize) -> &mut u64 {
        &mut self.0.regs[index]
    }

    pub(super) fn result(&mut self) -> &mut u64 {
        &mut self.0.regs[0]
    }

    pub(super) fn stack(&mut self) -> &mut u64 {
        &mut self.0.sp
    }

    pub(super) fn call(self, tracee: Tracee, number: c_long) -> io::Result<()> {
        const NT_ARM_SYSTEM_CALL: usize = 0x404;
        self.store(tracee)?;
        let request = libc::PTRACE_SETREGSET as _;
        tracee.register_set(request, NT_ARM_SYSTEM_CALL, &mut (number as i32))
    }

    pub(super) fn repeat(mut self, tracee: Tracee) -> io::Result<()> {
        self.0.pc -= 4;
        self.store(tracee)
    }

    /// The call's first argument is lost by now, so it cannot be made again.
    pub(super) fn restart_if_interrupted(self, _: Tracee) -> io::Result<()> {
        Ok(())
    }
}
