//! Kernel images, as ELF files and as flat binaries.

use crate::failure::{ConsoleFailure, OrCannot, Result};
use elf::ElfBytes;
use elf::abi;
use elf::endian::AnyEndian;
use std::fs::{self, File};
use std::io::Read;

/// Sections that need more padding than this were not linked to be one flat binary.
const MOST_PADDING: u64 = 256 << 20;

const EM_LOONGARCH: u16 = 258;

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
            if address - base > file.len() as u64 + MOST_PADDING {
                return Err(
                    format!("its sections lie over {} MB apart", MOST_PADDING >> 20).into(),
                );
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
            EM_LOONGARCH => Some("loongarch64"),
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
            Err(ConsoleFailure::new(format!("the {role} {path} is empty")))
        }
        _ => Ok(magic),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two segments of one section each: `ab` at 0x1000, and `cd` at `second`.
    fn elf(second: u64) -> Vec<u8> {
        let mut file = [&b"\x7fELF\x02\x01\x01"[..], &[0; 297], b"abcd"].concat();
        let mut put = |at: usize, words: &[u64]| {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            file[at..][..bytes.len()].copy_from_slice(&bytes);
        };
        // Where the two tables are, then the size and the number of their rows.
        put(32, &[64, 176, 56 << 48, 2 << 32 | 64 << 16 | 2]);
        for (index, offset, address) in [(0, 304, 0x1000), (1, 306, second)] {
            put(
                64 + 56 * index,
                &[abi::PT_LOAD.into(), offset, 0, address, 2],
            );
            let kind = u64::from(abi::SHT_PROGBITS) << 32;
            put(
                176 + 64 * index,
                &[kind, abi::SHF_ALLOC.into(), 0, offset, 2],
            );
        }
        file
    }

    #[test]
    fn a_gap_is_filled_unless_it_is_vast() {
        assert_eq!(Image::flatten(&elf(0x1004)).unwrap().bytes, b"ab\0\0cd");
        let error = Image::flatten(&elf(1 << 29)).err().unwrap();
        assert!(error.to_string().contains("256 MB apart"), "{error}");
    }

    #[test]
    fn a_damaged_file_is_flattened_or_refused() {
        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let mut file = elf(0x1004);
            let word = random
                .choice([0, 1, 300, 1 << 32, 1 << 63, u64::MAX])
                .unwrap();
            file[random.usize(..38) * 8..][..8].copy_from_slice(&word.to_le_bytes());
            match Image::flatten(&file) {
                Ok(image) => assert!(image.bytes.len() < 0x2000),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 300, "{refused}");
    }
}
