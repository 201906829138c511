//! The system calls, as the kernel and its programs both see them.
//!
//! `ecall` takes a [`Call`] in `a7` and its arguments from `a0`. It returns in `a0` either a
//! value or the negated number of an [`Error`]. Times are nanoseconds, and text is a pointer and
//! a length.

#![no_std]
#![forbid(unsafe_code)]

use core::fmt;

pub const MAX_CPUS: usize = 4;
pub const MAX_PROCESSES: usize = 128;
/// The most bytes in a command line, or in one write.
pub const MAX_TEXT: usize = 1024;
/// The period of the timer tick.
pub const TICK: u64 = 10 * MILLISECOND;
pub const MILLISECOND: u64 = 1_000_000;

pub type Pid = usize;
/// Stands for the caller wherever a call takes a pid.
pub const SELF: Pid = 0;

/// How a process ended. Those that the kernel gives are the ones a Unix shell would show.
pub type Status = u32;
pub const ILLEGAL_INSTRUCTION: Status = 132;
pub const KILLED: Status = 137;
pub const BAD_ACCESS: Status = 139;

/// For [`Call::Spawn`]: the child's output is dropped, and its children's.
pub const MUTED: usize = 1;
/// For [`Call::Spawn`]: Ctrl-C kills the child.
pub const FOREGROUND: usize = 2;

/// An enum that crosses the boundary as a number, counted from 1.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            pub fn number(self) -> usize {
                self as usize + 1
            }

            pub fn from_number(number: usize) -> Option<Self> {
                [$(Self::$variant),*].get(number.checked_sub(1)?).copied()
            }
        }
    };
}

numbered! {
    /// A system call, with its arguments and result.
    Call {
        /// `(status)`. Kills the caller's children. The first process turns the machine off.
        Exit,
        /// `(text) -> length written`
        Write,
        /// `() -> byte`. Waits for the console.
        Read,
        /// `(command line, flags) -> pid`. The child inherits nice value, slice and affinity.
        Spawn,
        /// `(command line)`. Replaces the caller's program.
        Exec,
        /// `(pid) -> status`. Waits for a child to end, and forgets it.
        Wait,
        /// `(pid)`
        Kill,
        /// `() -> time since boot`
        Now,
        /// `(time since boot)`
        SleepUntil,
        /// `()`
        Yield,
        /// `(pid, nice)`
        SetNice,
        /// `(pid, slice)`
        SetSlice,
        /// `(pid, mask of CPUs)`
        SetAffinity,
        /// `(cpu, name of a policy)`
        SetPolicy,
        /// `(on)`. Logs each CPU's counts every 256 ticks.
        LogStats,
        /// `(pid, ProcessField) -> value`
        ProcessValue,
        /// `(cpu, CpuField) -> value`
        CpuValue,
        /// `(pid) -> the next higher pid in use`
        NextPid,
        /// `(NameOf, which, buffer) -> length`
        Name,
    }
}

numbered! {
    /// A fact about a process. An ended one has only the first three.
    ProcessField {
        Pid,
        Parent,
        /// A [`State`].
        State,
        Cpu,
        Affinity,
        /// The nice value plus 20, since a negative result is an error.
        Priority,
        Slice,
        Runtime,
        Migrations,
    }
}

numbered! {
    /// A fact about a CPU.
    CpuField {
        /// The runnable tasks in its queue.
        Tasks,
        Ticks,
        Picks,
        /// How often it has taken a lock that all CPUs share.
        SharedLocks,
    }
}

numbered! {
    /// What [`Call::Name`] names.
    NameOf {
        /// A program, by its position in the list of them.
        Program,
        /// A process, by its pid.
        Process,
        /// A CPU's policy.
        Policy,
    }
}

numbered! {
    /// What a process is doing.
    State {
        Running,
        Ready,
        Blocked,
        Ended,
    }
}

numbered! {
    /// Why a call failed.
    Error {
        NoSuchCall,
        NoSuchProgram,
        NoSuchProcess,
        NoSuchCpu,
        NoSuchPolicy,
        NotAChild,
        BadPointer,
        BadText,
        BadNice,
        BadSlice,
        TooManyProcesses,
        Unkillable,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoSuchCall => "no such system call",
            Self::NoSuchProgram => "no such program: `ls` lists them",
            Self::NoSuchProcess => "no such process: `ps` lists them",
            Self::NoSuchCpu => "no such CPU: `policy` lists them",
            Self::NoSuchPolicy => "no such policy: use eevdf, fifo or rr",
            Self::NotAChild => "not a child of this process",
            Self::BadPointer => "bad pointer",
            Self::BadText => "the text is too long, or is not UTF-8",
            Self::BadNice => "a nice value is from -20 to 19",
            Self::BadSlice => "a slice is from 0.1 to 100 ms",
            Self::TooManyProcesses => "too many processes",
            Self::Unkillable => "the first process cannot be killed: use `exit`",
        })
    }
}
