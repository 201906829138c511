//! Has a program that was just loaded make some system calls for the tracer.
//!
//! To make a call of the tracer's own, the program's first call is swapped for it. The program is
//! then wound back, so that it makes its first call again.

use super::filter;
use super::registers::Registers;
use super::tracee::{Syscall, Tracee, bytes_of};
use std::collections::VecDeque;
use std::io;

/// A new program's stack has four times this much room.
const LARGEST_WRITE: usize = 32 << 10;

enum InjectedCall {
    AddFilter(Vec<libc::sock_filter>),
    Write {
        descriptor: i32,
        bytes: Vec<u8>,
        done: usize,
    },
    Exit,
}

pub(super) struct Injection {
    steps: VecDeque<InjectedCall>,
    /// The program's own call, while another is made in its place.
    swapped: Option<Registers>,
}

impl Injection {
    pub(super) fn watch(any_descriptor: bool) -> Box<Self> {
        Self::of([InjectedCall::AddFilter(filter::for_output(any_descriptor))])
    }

    pub(super) fn replay(printed: Vec<(i32, Vec<u8>)>) -> Box<Self> {
        let write = |(descriptor, bytes)| InjectedCall::Write {
            descriptor,
            bytes,
            done: 0,
        };
        Self::of(printed.into_iter().map(write).chain([InjectedCall::Exit]))
    }

    fn of(steps: impl IntoIterator<Item = InjectedCall>) -> Box<Self> {
        Box::new(Self {
            steps: steps.into_iter().collect(),
            swapped: None,
        })
    }

    /// For each stop at a call's entry or exit. Returns whether more are to come.
    pub(super) fn advance(&mut self, tracee: Tracee, call: &Syscall) -> io::Result<bool> {
        match (call.result(), self.swapped.take()) {
            (None, _) => self.swap(tracee, call.stack)?,
            // The end of `execve` itself.
            (Some(_), None) => {}
            (Some(result), Some(own)) => {
                self.steps.pop_front_if(|step| step.is_done_after(result));
                own.repeat(tracee)?;
            }
        }
        Ok(!self.steps.is_empty())
    }

    fn swap(&mut self, tracee: Tracee, stack: u64) -> io::Result<()> {
        let (number, arguments) = match &self.steps[0] {
            InjectedCall::Exit => (libc::SYS_exit_group, [0; 3]),
            InjectedCall::Write {
                descriptor,
                bytes,
                done,
            } => {
                let piece = &bytes[*done..bytes.len().min(done + LARGEST_WRITE)];
                let address = tracee.push(stack, piece)?;
                (
                    libc::SYS_write,
                    [*descriptor as u64, address, piece.len() as u64],
                )
            }
            InjectedCall::AddFilter(filter) => {
                let word = |it: &libc::sock_filter| {
                    u64::from(it.code)
                        | u64::from(it.jt) << 16
                        | u64::from(it.jf) << 24
                        | u64::from(it.k) << 32
                };
                let address = tracee.push(stack, &bytes_of(filter.iter().map(word)))?;
                let program = tracee.push(address, &bytes_of([filter.len() as u64, address]))?;
                let mode = libc::SECCOMP_SET_MODE_FILTER.into();
                (libc::SYS_seccomp, [mode, filter::FLAGS, program])
            }
        };
        let mut registers = *self.swapped.insert(Registers::of(tracee)?);
        for (index, value) in arguments.into_iter().enumerate() {
            *registers.argument(index) = value;
        }
        registers.call(tracee, number)
    }
}

impl InjectedCall {
    fn is_done_after(&mut self, result: i64) -> bool {
        /// The kernel's codes for a call that a signal cut short begin here.
        const RESTART: i64 = 512;
        let Self::Write { bytes, done, .. } = self else {
            return true;
        };
        *done += result.max(0) as usize;
        let is_passing = -result >= RESTART || matches!(-result as i32, libc::EAGAIN | libc::EINTR);
        *done == bytes.len() || result < 0 && !is_passing
    }
}
