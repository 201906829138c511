//! The smallest programs that a machine can boot: each prints a line and then spins.

pub(super) const U_BOOT: &str = "/usr/lib/u-boot/qemu-riscv64_smode/u-boot.bin";

/// Position-independent code that writes `text` to the UART of QEMU's usual machine.
pub(super) fn printing(arch: &str, text: &str) -> Vec<u8> {
    let words = |first: u32, each: fn(u32) -> [u32; 2], last: u32| {
        let body = text.bytes().flat_map(|byte| each(byte.into()));
        [first]
            .into_iter()
            .chain(body)
            .chain([last])
            .flat_map(u32::to_le_bytes)
            .collect()
    };
    match arch {
        // lui t0, 0x10000; (li t1, byte; sb t1, (t0))…; j .
        "riscv64" => words(0x1000_02b7, |byte| [byte << 20 | 0x313, 0x0062_8023], 0x6f),
        // mov x0, 0x9000000; (mov w1, byte; strb w1, [x0])…; b .
        "aarch64" => words(
            0xd2a1_2000,
            |byte| [0x5280_0001 | byte << 5, 0x3900_0001],
            0x1400_0000,
        ),
        // mov dx, 0x3f8; (mov al, byte; out dx, al)…; jmp .
        _ => {
            let body = text.bytes().flat_map(|byte| [0xb0, byte, 0xee]);
            [0x66, 0xba, 0xf8, 0x03]
                .into_iter()
                .chain(body)
                .chain([0xeb, 0xfe])
                .collect()
        }
    }
}

/// The same, with these instructions before it spins.
pub(super) fn printing_then(arch: &str, text: &str, instructions: &[u32]) -> Vec<u8> {
    let mut code = printing(arch, text);
    let spin = code.len() - 4;
    code.splice(
        spin..spin,
        instructions.iter().flat_map(|it| it.to_le_bytes()),
    );
    code
}

/// The same as a UEFI application: a PE file with one section, at offset and address 0x1000.
pub(super) fn uefi_application(arch: &str, text: &str) -> Vec<u8> {
    let machine = match arch {
        "riscv64" => 0x5064,
        "aarch64" => 0xaa64,
        _ => 0x8664,
    };
    let fields: [(usize, u32); 18] = [
        (0x00, 0x5a4d),            // "MZ"
        (0x3c, 0x40),              // where the PE header is
        (0x40, 0x4550),            // "PE"
        (0x44, 1 << 16 | machine), // one section
        (0x54, 0x22 << 16 | 240),  // an executable, and the size of what follows
        (0x58, 0x20b),             // 64 bits
        (0x68, 0x1000),            // entry
        (0x78, 0x1000),            // alignment in memory
        (0x7c, 0x1000),            // and in the file
        (0x90, 0x2000),            // size in memory
        (0x94, 0x1000),            // size of the headers
        (0x9c, 10),                // a UEFI application
        (0xc4, 16),                // data directories, all empty
        (0x150, 0x1000),           // the section's size in memory,
        (0x154, 0x1000),           // address,
        (0x158, 0x1000),           // size in the file,
        (0x15c, 0x1000),           // offset,
        (0x16c, 0x6000_0020),      // and flags: code
    ];
    let mut file = [vec![0; 0x1000], printing(arch, text)].concat();
    file.resize(0x2000, 0);
    for (offset, value) in fields {
        file[offset..][..4].copy_from_slice(&value.to_le_bytes());
    }
    file
}
