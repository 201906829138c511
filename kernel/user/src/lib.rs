//! What every program needs: an entry point, arguments, output and system calls.

#![no_std]

mod args;
pub mod os;
mod output;
pub mod scenario;

use core::fmt::Display;

pub use abi::*;
pub use args::Args;
pub use output::{Line, line, print};

/// The status of a program that panicked.
pub const PANICKED: Status = 101;

/// Why a program gave up.
pub enum Failure {
    Usage,
    Os(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Os(error)
    }
}

pub type Outcome = Result<(), Failure>;

/// Makes `fn main(args: Args) -> Outcome` the program. The text shows its arguments.
#[macro_export]
macro_rules! program {
    ($usage:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn _start(command: *const u8, length: usize) -> ! {
            // SAFETY: the kernel passes the command line, which it has checked to be UTF-8.
            let command = unsafe {
                core::str::from_utf8_unchecked(core::slice::from_raw_parts(command, length))
            };
            $crate::start(command, main, $usage)
        }
    };
}

#[doc(hidden)]
pub fn start(command: &'static str, main: fn(Args) -> Outcome, usage: &str) -> ! {
    let mut args = Args::new(command);
    let name = args.next().unwrap_or_default();
    os::exit(report(name, usage, main(args)))
}

/// Explains a failure, and returns the exit status for it.
pub fn report(name: impl Display, usage: &str, outcome: Outcome) -> Status {
    match outcome {
        Ok(()) => 0,
        Err(Failure::Os(error)) => {
            println!("{name}: {error}");
            1
        }
        Err(Failure::Usage) => {
            println!("usage: {name} {usage}");
            2
        }
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    os::exit(PANICKED)
}
