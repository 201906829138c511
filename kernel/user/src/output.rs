//! Formatted text. Each `print!` is one write, so lines of different processes do not mix.

use core::fmt::{self, Write};

use arrayvec::ArrayString;

use crate::{MAX_TEXT, os};

/// Room for the longest command line.
pub type Line = ArrayString<MAX_TEXT>;

/// Formats a command line, which must fit.
pub fn line(text: fmt::Arguments) -> Line {
    Line::try_from(text).expect("a short line")
}

struct Buffered(Line);

impl Write for Buffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.try_push_str(text).is_err() {
            os::write(self.0.as_bytes());
            os::write(text.as_bytes());
            self.0.clear();
        }
        Ok(())
    }
}

pub fn print(text: fmt::Arguments) {
    let mut buffer = Buffered(Line::new());
    let _ = buffer.write_fmt(text);
    os::write(buffer.0.as_bytes());
}

#[macro_export]
macro_rules! print {
    ($($format:tt)*) => { $crate::print(format_args!($($format)*)) };
}

#[macro_export]
macro_rules! println {
    ($($format:tt)*) => { $crate::print!("{}\n", format_args!($($format)*)) };
}

#[macro_export]
macro_rules! format {
    ($($format:tt)*) => { $crate::line(format_args!($($format)*)) };
}
