//! A file's bytes, read piece by piece as they are asked for.
//!
//! Mapping the file would do the same, but then truncating it would kill the reader with SIGBUS.

use memmap2::{Advice, MmapMut, MmapRaw};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::slice;
use std::sync::OnceLock;

const PIECE: usize = 32 << 10;

pub(super) struct Contents {
    file: File,
    memory: MmapRaw,
    length: usize,
    /// Whether each piece could be read.
    pieces: Box<[OnceLock<bool>]>,
}

impl Contents {
    pub(super) fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let length = usize::try_from(file.metadata().ok()?.len()).ok()?;
        let pieces = length.div_ceil(PIECE);
        Some(Self {
            file,
            memory: MmapMut::map_anon(pieces * PIECE).ok()?.into(),
            length,
            pieces: (0..pieces).map(|_| OnceLock::new()).collect(),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// `None` past the end, or if the file has shrunk.
    pub(super) fn get(&self, start: usize, length: usize) -> Option<&[u8]> {
        let end = start.checked_add(length).filter(|&it| it <= self.length)?;
        let is_read = |piece: usize| *self.pieces[piece].get_or_init(|| self.read(piece));
        (start / PIECE..end.div_ceil(PIECE)).all(is_read).then(|| {
            // SAFETY: the range lies in the memory, and its pieces are never written again.
            unsafe { slice::from_raw_parts(self.memory.as_ptr().add(start), length) }
        })
    }

    fn read(&self, piece: usize) -> bool {
        let start = piece * PIECE;
        let length = PIECE.min(self.length - start);
        // One call is quicker than a fault for each page.
        _ = (self.memory).advise_range(Advice::PopulateWrite, start, length);
        // SAFETY: the piece lies in the memory, and its `OnceLock` keeps all others out of it.
        let bytes =
            unsafe { slice::from_raw_parts_mut(self.memory.as_mut_ptr().add(start), length) };
        self.file.read_exact_at(bytes, start as u64).is_ok()
    }
}
