//! Kernel images, as ELF files and as flat binaries.

use crate::failure::{Context, Failure, Result};
use elf::ElfBytes;
use elf::abi;
use elf::endian::AnyEndian;
use std::fs::{self, File};
use std::io::Read;

/// Sections further apart than this were not linked to be one flat binary.
const FLAT_LIMIT: u64 = 1 << 30;

/// A kernel as it lies in memory.
pub(crate) struct Image {
    pub(crate) bytes: Vec<u8>,
    /// Its architecture, as QEMU names it, where the file tells.
    pub(crate) arch: Option<&'static str>,
}

impl Image {
    /// A file that is not ELF is flat already.
    pub(crate) fn read(path: &str) -> Result<Self> {
        let bytes = fs::read(path).or_cannot(format_args!("read the kernel {path}"))?;
        if !bytes.starts_with(&abi::ELFMAGIC) {
            return Ok(Self { bytes, arch: None });
        }
        Self::flatten(&bytes).or_cannot(format_args!("make a flat binary of {path}"))
    }

    /// Goes by sections, as `objcopy -O binary` does: a segment may begin with the file's headers.
    fn flatten(file: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let elf = ElfBytes::<AnyEndian>::minimal_parse(file)?;
        let loaded: Vec<_> = elf
            .segments()
            .into_iter()
            .flatten()
            .filter(|segment| segment.p_type == abi::PT_LOAD)
            .collect();
        let mut pieces = Vec::new();
        for section in elf.section_headers().into_iter().flatten() {
            let address = loaded.iter().find_map(|segment| {
                let offset = section.sh_offset.checked_sub(segment.p_offset)?;
                segment
                    .p_paddr
                    .checked_add(offset)
                    .filter(|_| offset < segment.p_filesz)
            });
            let (data, _) = elf.section_data(&section)?;
            if section.sh_flags & u64::from(abi::SHF_ALLOC) != 0 && !data.is_empty() {
                pieces.extend(address.map(|address| (address, data)));
            }
        }
        let base = pieces
            .iter()
            .map(|(address, _)| *address)
            .min()
            .ok_or("it has no sections to load")?;
        let mut bytes = Vec::new();
        for (address, data) in pieces {
            if address - base > FLAT_LIMIT {
                return Err("its sections lie over 1 GB apart".into());
            }
            let start = usize::try_from(address - base)?;
            bytes.resize(bytes.len().max(start + data.len()), 0);
            bytes[start..][..data.len()].copy_from_slice(data);
        }
        let arch = match elf.ehdr.e_machine {
            abi::EM_RISCV => Some("riscv64"),
            abi::EM_AARCH64 => Some("aarch64"),
            abi::EM_ARM => Some("arm"),
            abi::EM_X86_64 => Some("x86_64"),
            258 => Some("loongarch64"),
            _ => None,
        };
        Ok(Self { bytes, arch })
    }
}

/// The first bytes of a file that a guest needs, which proves that it can be read.
pub(crate) fn magic(path: &str, role: &str) -> Result<Vec<u8>> {
    let mut magic = Vec::new();
    let read = File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic));
    match read.or_cannot(format_args!("read the {role} {path}"))? {
        0 if matches!(role, "kernel" | "BIOS") => {
            Err(Failure::new(format!("the {role} {path} is empty")))
        }
        _ => Ok(magic),
    }
}
