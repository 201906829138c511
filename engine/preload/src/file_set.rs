//! The files that may be read unseen among others that are hidden, as a Bloom filter.
//!
//! A false match does no harm: the tracer finds the hidden file in the log, and starts again.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

const MOST_WORDS: usize = 32 << 10;
/// With one word for each file, fewer than one in ten thousand others match.
const BITS_FOR_A_FILE: u32 = 6;

/// Zeroes are an empty one.
#[repr(C)]
pub struct FileSet {
    /// How many of the words are in use.
    length: AtomicUsize,
    words: [AtomicU64; MOST_WORDS],
}

/// FNV-1a, which can go on from a folder's hash.
fn hash(start: u64, bytes: &[u8]) -> u64 {
    let add = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(start, add)
}

impl FileSet {
    /// From now on it holds just these paths, which go on from `folder` and its slash.
    pub fn reset(&self, folder: &str, paths: &[&str]) {
        // A fuller filter would match most paths.
        let paths = &paths[..paths.len().min(4 * MOST_WORDS)];
        let length = paths.len().min(MOST_WORDS);
        self.length.store(length, Relaxed);
        (self.words[..length].iter()).for_each(|word| word.store(0, Relaxed));
        let start = hash(hash(0, folder.as_bytes()), b"/");
        for (word, bits) in paths
            .iter()
            .filter_map(|it| self.bits(hash(start, it.as_bytes())))
        {
            word.store(word.load(Relaxed) | bits, Relaxed);
        }
    }

    /// `path` is absolute, and has no `.`, `..` or spare slash.
    pub fn may_hold(&self, path: &[u8]) -> bool {
        (self.bits(hash(0, path))).is_some_and(|(word, bits)| word.load(Relaxed) & bits == bits)
    }

    fn bits(&self, hash: u64) -> Option<(&AtomicU64, u64)> {
        // FNV leaves the last bytes out of its high bits.
        let mixed = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let word = ((mixed >> 40) as usize).checked_rem(self.length.load(Relaxed))?;
        let bits =
            (0..BITS_FOR_A_FILE).fold(0, |bits, at| bits | 1 << (mixed >> (4 + 6 * at) & 63));
        Some((self.words.get(word)?, bits))
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use std::{boxed::Box, format, vec::Vec};

    #[test]
    fn it_holds_its_files_and_hardly_any_others() {
        // SAFETY: zeroes are an empty set.
        let set: Box<FileSet> = unsafe { Box::new_zeroed().assume_init() };
        let holds = |number: &usize| set.may_hold(format!("/root/src/{number}.h").as_bytes());
        for count in [50_000, 300, 1, 0] {
            let names = Vec::from_iter((0..count).map(|number| format!("src/{number}.h")));
            set.reset("/root", &Vec::from_iter(names.iter().map(|it| &**it)));
            assert_eq!((0..count).filter(holds).count(), count);
            assert!((count..count + 100_000).filter(holds).count() < 100);
        }
    }
}
