//! What the kernel and the dynamic loader open on a program's behalf.

use graph_cache::Digest;
use memchr::memmem;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Every program opens it and nearly every package changes it, so a key holds only what it says of
/// the libraries that were loaded.
pub(crate) const LIBRARY_CACHE: &str = "/etc/ld.so.cache";

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes.get(at..)?.get(..N)?);
    usize::try_from(u64::from_le_bytes(word)).ok()
}

fn string(bytes: &[u8], at: usize) -> Option<&str> {
    CStr::from_bytes_until_nul(bytes.get(at..)?)
        .ok()?
        .to_str()
        .ok()
}

/// The program that the kernel starts for this one: that of its `#!` line, or its loader.
pub(crate) fn interpreter_of(program: &str) -> Option<String> {
    const PT_INTERP: usize = 3;
    let file = File::open(program).ok()?;
    let read = |offset: usize, length: usize| {
        let mut bytes = vec![0; length.min(64 << 10)];
        let count = file.read_at(&mut bytes, offset as u64).ok()?;
        bytes.truncate(count);
        Some(bytes)
    };
    let start = read(0, 256)?;
    if let Some(line) = start.strip_prefix(b"#!") {
        let line = line.split(|&byte| byte == b'\n').next()?;
        let word = line
            .split(|byte| b" \t\0".contains(byte))
            .find(|it| !it.is_empty())?;
        return String::from_utf8(word.to_vec()).ok();
    }
    start.strip_prefix(b"\x7fELF\x02\x01")?;
    let (size, count) = (number::<2>(&start, 54)?, number::<2>(&start, 56)?);
    let table = read(number::<8>(&start, 32)?, size * count)?;
    let header = table
        .chunks(size.max(1))
        .find(|it| number::<4>(it, 0) == Some(PT_INTERP))?;
    let name = read(number::<8>(header, 8)?, number::<8>(header, 32)?)?;
    string(&name, 0).map(str::to_owned)
}

/// glibc's cache of where the shared libraries are.
pub(super) struct Libraries {
    /// The entries for each name. `None` for a format that is not known.
    by_name: Option<FxHashMap<String, Vec<u8>>>,
    whole: Digest,
}

impl Libraries {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        Self {
            by_name: entries(bytes),
            whole: Digest::of(bytes),
        }
    }

    pub(super) fn state(&self, name: &str) -> Digest {
        (self.by_name.as_ref()).map_or(self.whole, |known| {
            known.get(name).map(Digest::of).unwrap_or_default()
        })
    }
}

fn entries(bytes: &[u8]) -> Option<FxHashMap<String, Vec<u8>>> {
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    let cache = &bytes[memmem::find(bytes, b"glibc-ld.so.cache1.1")?..];
    let table = cache
        .get(HEADER..)?
        .get(..number::<4>(cache, 20)?.checked_mul(ENTRY)?)?;
    let mut by_name = FxHashMap::<String, Vec<u8>>::default();
    for entry in table.chunks(ENTRY) {
        let [name, path] = [4, 8].map(|at| string(cache, number::<4>(entry, at)?));
        let (flags, capabilities) = (&entry[..4], &entry[16..]);
        let places = by_name.entry(name?.to_owned()).or_default();
        places.extend([flags, capabilities, path?.as_bytes(), b"\0"].concat());
    }
    Some(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_systems_own_files_are_understood() {
        let loader = interpreter_of("/bin/sh").unwrap();
        assert!(
            loader.contains("/ld-") && interpreter_of(&loader).is_none(),
            "{loader}"
        );
        let bytes = std::fs::read(LIBRARY_CACHE).unwrap();
        let libraries = Libraries::parse(&bytes);
        assert_ne!(libraries.state("libc.so.6"), Digest::default());
        assert_eq!(libraries.state("libnone.so"), Digest::default());
        // One that is cut short counts with all its bytes.
        assert_eq!(
            Libraries::parse(&bytes[..100]).state("libnone.so"),
            Digest::of(&bytes[..100])
        );
    }
}
