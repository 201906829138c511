//! What an action printed, in bounded memory and disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const HEAD: u64 = 64 << 20;
const TAIL: usize = 1 << 20;

/// Keeps the first 64 MiB and at least the last 1 MiB of what it is given.
#[derive(Debug, Default)]
pub struct LogWriter {
    spill_folder: PathBuf,
    /// A file without a name, made when memory is full.
    head: Option<File>,
    head_size: u64,
    dropped: u64,
    tail: Vec<u8>,
}

impl LogWriter {
    pub fn new(spill_folder: impl Into<PathBuf>) -> Self {
        Self {
            spill_folder: spill_folder.into(),
            ..Self::default()
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(TAIL) {
            self.tail.extend_from_slice(piece);
            if self.tail.len() >= 2 * TAIL {
                // A full disk shortens the log, and is the action's to report.
                if self.dropped > 0 || self.head_size >= HEAD || self.spill().is_err() {
                    self.dropped += TAIL as u64;
                }
                self.tail.drain(..TAIL);
            }
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let head = match &self.head {
            Some(head) => head,
            None => self.head.insert(tempfile::tempfile_in(&self.spill_folder)?),
        };
        head.write_all_at(&self.tail[..TAIL], self.head_size)?;
        self.head_size += TAIL as u64;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.tail.is_empty()
    }

    /// The last bytes, of which 1 MiB is always at hand.
    pub fn tail(&self, max_bytes: usize) -> Vec<u8> {
        self.tail[self.tail.len().saturating_sub(max_bytes)..].to_vec()
    }

    pub fn write_to(&self, to: &mut dyn Write) -> io::Result<()> {
        if let Some(head) = &self.head {
            let mut piece = vec![0; TAIL];
            for offset in (0..self.head_size).step_by(TAIL) {
                head.read_exact_at(&mut piece, offset)?;
                to.write_all(&piece)?;
            }
        }
        if self.dropped > 0 {
            writeln!(to, "\n[graph: {} bytes of output left out]", self.dropped)?;
        }
        to.write_all(&self.tail)
    }

    /// The whole log, if none of it has left memory.
    pub(super) fn in_memory(&self) -> Option<&[u8]> {
        (self.head_size + self.dropped == 0).then_some(&self.tail)
    }
}

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
