//! A program in memory, and the programs that are built into the kernel.

use alloc::boxed::Box;

use abi::Error;
use elf::ElfBytes;
use elf::abi::{PF_R, PF_W, PF_X, PT_LOAD};
use elf::endian::LittleEndian;

use crate::arch::paging::{AddressSpace, EXECUTE, PAGE_SIZE, READ, USER_MEMORY, WRITE};
use crate::arch::user_mode::Registers;

/// Names and ELF files, sorted by name.
pub(crate) static PROGRAMS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/programs.rs"));

const STACK_SIZE: usize = 4 * PAGE_SIZE;

/// All that a hart needs to run a process. The hart owns it meanwhile, so no other can.
pub(crate) struct Image {
    pub(crate) registers: Registers,
    pub(crate) space: AddressSpace,
}

impl Image {
    /// Loads the program that the first word names. It finds the whole line atop its stack.
    pub(crate) fn load(command: &str) -> Result<(&'static str, Box<Self>), Error> {
        let wanted = command.split_whitespace().next();
        let &(name, file) = (PROGRAMS.iter())
            .find(|(name, _)| Some(*name) == wanted)
            .ok_or(Error::NoSuchProgram)?;
        let mut space = AddressSpace::new();
        let entry = map_segments(&mut space, file).ok_or(Error::NoSuchProgram)?;

        let top = USER_MEMORY.end;
        space.map(top - STACK_SIZE..top, READ | WRITE, &[]);
        let line = top - command.len().next_multiple_of(16);
        space.write(line, command.as_bytes())?;
        let registers = Registers::new(entry, line, [line, command.len()]);
        Ok((name, Box::new(Self { registers, space })))
    }
}

/// Returns the entry point.
fn map_segments(space: &mut AddressSpace, file: &[u8]) -> Option<usize> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file).ok()?;
    for segment in elf.segments()?.iter().filter(|it| it.p_type == PT_LOAD) {
        let permissions = [(PF_R, READ), (PF_W, WRITE), (PF_X, EXECUTE)]
            .into_iter()
            .filter_map(|(flag, permission)| (segment.p_flags & flag != 0).then_some(permission))
            .sum();
        let start = segment.p_vaddr as usize;
        let range = start..start + segment.p_memsz as usize;
        space.map(range, permissions, elf.segment_data(&segment).ok()?);
    }
    Some(elf.ehdr.e_entry as usize)
}
