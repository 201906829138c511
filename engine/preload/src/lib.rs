//! A library that spares a traced compiler most of its stops.
//!
//! Most paths that a compiler names are the system's or its inputs, or are not there: it tries each
//! folder for each header. The tracer has nothing to hide of those. So the library makes such a
//! call unseen, and adds the path to an [`AccessLog`] that the tracer reads at the next stop. All
//! other calls stop as ever, so a program that goes round the library is only slower.

#![no_std]

mod file_set;
#[cfg(any(preloaded, clippy))]
#[cfg_attr(not(preloaded), allow(dead_code))]
mod functions;
mod log;

pub use file_set::FileSet;
pub use log::{AccessLog, Freedom, LoggedUse, PathQuestion};

use core::ffi::{CStr, c_int};

/// The shared library.
#[cfg(not(preloaded))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));

/// A call with this for its folder's descriptor is not stopped. An absolute path ignores it.
pub const UNSEEN: c_int = -0x6772_6170;
/// The tracer has this path lead to the [`AccessLog`].
pub const LOG_PATH: &CStr = c"/dev/graph-log";

#[cfg(preloaded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
