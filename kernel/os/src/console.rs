//! Text output. The kernel lock keeps each write in one piece.

use core::fmt;

use crate::arch::uart;

pub(crate) fn write(bytes: &[u8]) {
    for &byte in bytes {
        if byte == b'\n' {
            uart::write(b'\r');
        }
        uart::write(byte);
    }
}

pub(crate) struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        write(text.as_bytes());
        Ok(())
    }
}

macro_rules! log {
    ($($format:tt)*) => {{
        use core::fmt::Write;
        let _ = writeln!($crate::console::Console, $($format)*);
    }};
}
pub(crate) use log;
