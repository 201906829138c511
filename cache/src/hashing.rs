//! Reading files into digests.

use crate::{Digest, parallel};
use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// Large enough for BLAKE3's widest instructions, small enough to stay in the processor's cache.
pub(crate) const LARGEST_READ: u64 = 256 << 10;
/// What one thread takes of a large file. BLAKE3's tree needs a power of two.
const PIECE: u64 = 2 << 20;

/// Opens a file for reading, and leaves its time of access, which would cost a write to the disk.
pub(crate) fn open_to_read(path: &Path) -> io::Result<File> {
    let quiet = OFlags::NOATIME.bits() as i32;
    match File::options().read(true).custom_flags(quiet).open(path) {
        // Only its owner may ask for that.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => File::open(path),
        opened => opened,
    }
}

/// The digest of a whole file, in flat memory and on all cores.
pub fn hash_file(file: &File) -> io::Result<Digest> {
    read_file(file, file.metadata()?.len(), |_, _| Ok(()))
}

/// As [`hash_file`], and shows `visit` all the bytes with their offsets, in no order. A file
/// that is no longer of this `size` gives a digest of no use, and has a new stamp to say so.
pub(crate) fn read_file(
    file: &File,
    size: u64,
    visit: impl Fn(u64, &[u8]) -> io::Result<()> + Sync,
) -> io::Result<Digest> {
    let new_buffer = || vec![0; size.clamp(4096, LARGEST_READ) as usize];
    let read = |buffer: &mut Vec<u8>, start: u64, most: u64| {
        let mut hasher = blake3::Hasher::new();
        hasher.set_input_offset(start);
        loop {
            let (offset, left) = (start + hasher.count(), most - hasher.count());
            let room = left.min(buffer.len() as u64) as usize;
            let count = file.read_at(&mut buffer[..room], offset)?;
            if count == 0 {
                return io::Result::Ok(hasher);
            }
            visit(offset, &buffer[..count])?;
            hasher.update(&buffer[..count]);
            // That was its end, which spares a small file a second read.
            if count < room && offset + count as u64 == size {
                return Ok(hasher);
            }
        }
    };
    if size <= PIECE {
        return Ok(read(&mut new_buffer(), 0, u64::MAX)?.finalize().into());
    }
    let starts: Vec<u64> = (0..size).step_by(PIECE as usize).collect();
    let pieces = parallel::map_with(&starts, 1, new_buffer, |buffer, &start| {
        let hasher = read(buffer, start, PIECE)?;
        Ok(if hasher.count() > 0 {
            hasher.finalize_non_root()
        } else {
            ChainingValue::default()
        })
    });
    let (left, right) = halves(&pieces.into_iter().collect::<io::Result<Vec<_>>>()?);
    Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash).into())
}

/// Is shown the parts of a content, in no order. Any text of up to 4 KiB lies whole in some part.
pub(crate) type Search<'a> = &'a (dyn Fn(&[u8]) + Sync);

/// Shows `search` one part of a file, and the seam between that and the part before.
pub(crate) fn search_part(
    file: &File,
    offset: u64,
    part: &[u8],
    search: Search<'_>,
) -> io::Result<()> {
    const LONGEST_SOUGHT: u64 = 4096;
    search(part);
    if let Some(start) = offset.checked_sub(LONGEST_SOUGHT) {
        let mut seam = [0; 2 * LONGEST_SOUGHT as usize];
        let length = file.read_at(&mut seam, start)?;
        search(&seam[..length]);
    }
    Ok(())
}

/// The two children of the node above several pieces.
fn halves(pieces: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let merged = |pieces: &[ChainingValue]| match pieces {
        [only] => *only,
        _ => {
            let (left, right) = halves(pieces);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    };
    let (left, right) = pieces.split_at(pieces.len().next_power_of_two() / 2);
    (merged(left), merged(right))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn pieces_add_up_to_the_digest_of_the_whole() {
        let mut bytes = vec![0; 5 * PIECE as usize + 1];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for size in [
            0,
            1,
            PIECE,
            PIECE + 1,
            2 * PIECE,
            3 * PIECE - 1,
            5 * PIECE + 1,
        ] {
            let (mut file, content) = (tempfile::tempfile().unwrap(), &bytes[..size as usize]);
            file.write_all(content).unwrap();
            assert_eq!(hash_file(&file).unwrap(), Digest::of(content), "{size}");
        }
    }
}
