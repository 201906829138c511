//! `console.log`: the plain text of all consoles, line by line as it came.

use crate::console::Console;
use crate::transcript::LONGEST_MATCH;
use graph_process::Secrets;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Of a flood, the log keeps this much of the start and of each console's end.
const HEAD: usize = 32 << 20;
const TAIL: usize = 1 << 20;

pub(crate) struct ConsoleLog {
    file: BufWriter<File>,
    secrets: Secrets,
    written: usize,
    /// For each console, the end of what the file holds.
    positions: Vec<usize>,
}

impl ConsoleLog {
    pub(crate) fn create(path: &Path, secrets: Secrets) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(File::create(path)?),
            secrets,
            written: 0,
            positions: Vec::new(),
        })
    }

    /// Adds the lines that have been finished.
    pub(crate) fn follow(&mut self, consoles: &[Console]) -> io::Result<()> {
        self.positions.resize(consoles.len(), 0);
        for (index, console) in consoles.iter().enumerate() {
            if self.written < HEAD {
                let new = console.transcript.since(self.positions[index]);
                let whole = memchr::memrchr(b'\n', new).map(|end| end + 1);
                let length = whole.unwrap_or(if new.len() > LONGEST_MATCH {
                    new.len()
                } else {
                    0
                });
                self.positions[index] += length;
                self.write(&new[..length], console, consoles.len() > 1)?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self, consoles: &[Console]) -> io::Result<()> {
        self.follow(consoles)?;
        for (index, console) in consoles.iter().enumerate() {
            let mut rest = console.transcript.since(self.positions[index]);
            if rest.len() > TAIL {
                rest = &rest[rest.len() - TAIL..];
                rest = &rest[memchr::memchr(b'\n', rest).map_or(0, |end| end + 1)..];
                let skipped = console.transcript.end() - rest.len() - self.positions[index];
                writeln!(self.file, "[{skipped} bytes of {} left out]", console.name)?;
            }
            self.write(rest, console, consoles.len() > 1)?;
        }
        self.file.flush()
    }

    fn write(&mut self, text: &[u8], console: &Console, named: bool) -> io::Result<()> {
        self.written += text.len();
        let text = self.secrets.mask(text, true);
        if !named {
            return self.file.write_all(&text);
        }
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            write!(self.file, "{}| ", console.name)?;
            self.file
                .write_all(line.strip_suffix(b"\n").unwrap_or(line))?;
            self.file.write_all(b"\n")?;
        }
        Ok(())
    }
}
