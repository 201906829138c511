//! Takes names out of a folder's listing before the process sees it.

use super::registers::Registers;
use super::tracee::Tracee;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

/// Where an entry says how long it is.
const LENGTH_OFFSET: usize = 16;

/// For a thread that entered `getdents` with the registers `entry`, and got `size` bytes.
pub(super) fn keep_shown(
    tracee: Tracee,
    mut entry: Registers,
    size: usize,
    name_offset: usize,
    shows: impl Fn(&OsStr) -> bool,
) -> io::Result<()> {
    let (buffer, mut all) = (*entry.argument(1), vec![0; size]);
    tracee.read(buffer, &mut all)?;
    let (mut kept, mut rest) = (Vec::with_capacity(size), &all[..]);
    while let Some(&[low, high]) = rest.get(LENGTH_OFFSET..LENGTH_OFFSET + 2) {
        let length = usize::from(u16::from_ne_bytes([low, high]));
        let one = rest.split_off(..length).filter(|it| it.len() > name_offset);
        let one = one.ok_or(io::ErrorKind::InvalidData)?;
        let name = one[name_offset..].split(|&byte| byte == 0).next();
        let name = name.unwrap_or_default();
        if matches!(name, b"." | b"..") || shows(OsStr::from_bytes(name)) {
            kept.extend_from_slice(one);
        }
    }
    match kept.len() {
        // No entry at all would mean that the folder has no more.
        0 => entry.repeat(tracee),
        length if length == size => Ok(()),
        length => {
            tracee.write(buffer, &kept)?;
            *entry.result() = length as u64;
            entry.store(tracee)
        }
    }
}
