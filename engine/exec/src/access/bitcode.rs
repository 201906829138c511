//! Finds text in LLVM's bitcode, where it starts at any bit of a byte.

use memchr::memmem;

/// The bits of a character. Most text has 7 or 8, and a module's assembly has 12.
const WIDTHS: [usize; 3] = [7, 8, 12];

pub(super) fn holds(bitcode: &[u8], text: &str) -> bool {
    let forms = WIDTHS.map(|width| (0..8).map(move |skipped| packed(text, width, skipped)));
    (forms.into_iter().flatten()).any(|it| memmem::find(bitcode, &it).is_some())
}

/// The whole bytes that follow a text's first `skipped` bits. The lowest bit comes first.
fn packed(text: &str, width: usize, skipped: usize) -> Vec<u8> {
    let codes = text.bytes().map(|byte| code(byte, width));
    let bits = codes.flat_map(|code| (0..width).map(move |bit| code >> bit & 1 == 1));
    let bits = Vec::from_iter(bits.skip(skipped));
    let byte = |bits: &[bool]| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit));
    bits.chunks_exact(8).map(byte).collect()
}

/// Twelve bits are two groups of five, each followed by a bit that says whether more come.
fn code(byte: u8, width: usize) -> u16 {
    match (u16::from(byte), width) {
        (byte, 12) => byte & 0x1f | 0x20 | byte >> 5 << 6,
        (byte, _) => byte,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_at_every_bit() {
        for (width, shift) in (7..=8).flat_map(|width| (0..8).map(move |it| (width, it))) {
            let characters = b"</ci/work>".iter().rev();
            let number = characters.fold(0, |all, &it| all << width | u128::from(it));
            let bitcode = (number << shift).to_le_bytes();
            assert!(holds(&bitcode, "/ci/work"), "{width} {shift}");
            assert!(!holds(&bitcode, "/ci/fork"), "{width} {shift}");
        }
    }
}
