//! Changes the arguments and variables of a program that has just been loaded.
//!
//! It finds on its stack the number of its arguments, pointers to those and to its variables, the
//! auxiliary vector, and then the strings. All but the strings moves down, and the new strings take
//! the room that this leaves.

use super::registers::Registers;
use super::tracee::{Tracee, bytes_of};
use crate::CommandLine;
use rustc_hash::FxHashMap;
use std::io;

const WORD: u64 = size_of::<u64>() as u64;

pub(super) fn set_command_line(tracee: Tracee, new: &CommandLine) -> io::Result<()> {
    let old = CommandLine::of(tracee.0)?;
    if old == *new {
        return Ok(());
    }
    let mut registers = Registers::of(tracee)?;
    let start = *registers.stack();
    let first_string = tracee.words(start, 2)?[1];
    let words = tracee.words(start, (first_string.saturating_sub(start) / WORD) as usize)?;
    let count = 1 + old.args.len() + 1 + old.env.len() + 1;
    let (pointers, rest) = words
        .split_at_checked(count)
        .ok_or(io::ErrorKind::InvalidData)?;
    let entries = rest
        .chunks(2)
        .take_while(|entry| entry[0] != libc::AT_NULL)
        .count();
    let auxiliary = rest
        .get(..2 * entries + 2)
        .ok_or(io::ErrorKind::InvalidData)?;

    let addresses = pointers[1..]
        .iter()
        .copied()
        .filter(|&address| address != 0);
    let mut known: FxHashMap<&[u8], u64> = old
        .args
        .iter()
        .chain(&old.env)
        .map(Vec::as_slice)
        .zip(addresses)
        .collect();
    let mut free = start + WORD * (count + auxiliary.len()) as u64;
    let mut table = vec![new.args.len() as u64];
    for list in [&new.args, &new.env] {
        for string in list {
            // Each is used once, since a program may write in its arguments.
            let address = known.remove(&**string).map_or_else(
                || {
                    free -= string.len() as u64 + 1;
                    tracee
                        .write(free, &[string, &[0][..]].concat())
                        .map(|()| free)
                },
                Ok,
            );
            table.push(address?);
        }
        table.push(0);
    }
    let table = bytes_of(table.into_iter().chain(auxiliary.iter().copied()));
    *registers.stack() = (free - table.len() as u64) & !15;
    tracee.write(*registers.stack(), &table)?;
    registers.store(tracee)
}
