//! Text output. A lock keeps each write in one piece.

use core::fmt;

use crate::arch::uart;
use crate::lock::Lock;

pub(crate) static CONSOLE: Lock<Console> = Lock::new(Console);

pub(crate) struct Console;

impl Console {
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\n' {
                uart::write(b'\r');
            }
            uart::write(byte);
        }
    }
}

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.write(text.as_bytes());
        Ok(())
    }
}

macro_rules! log {
    ($($format:tt)*) => {{
        use core::fmt::Write;
        let _ = writeln!($crate::console::CONSOLE.lock(), $($format)*);
    }};
}
pub(crate) use log;
