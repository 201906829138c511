//! Finds text in LLVM's bitcode, whose characters have 7 or 8 bits and start at any bit of a byte.

use memchr::memmem;

pub(super) fn holds(bitcode: &[u8], text: &str) -> bool {
    let mut forms = (7..=8).flat_map(|width| (0..8).map(move |skipped| (width, skipped)));
    forms.any(|(width, skipped)| memmem::find(bitcode, &packed(text, width, skipped)).is_some())
}

/// The whole bytes that follow a text's first `skipped` bits. The lowest bit comes first.
fn packed(text: &str, width: usize, skipped: usize) -> Vec<u8> {
    let bits = (text.bytes()).flat_map(|byte| (0..width).map(move |bit| byte >> bit & 1));
    let bits = Vec::from_iter(bits.skip(skipped));
    let byte = |bits: &[u8]| bits.iter().rfold(0, |byte, bit| byte << 1 | bit);
    bits.chunks_exact(8).map(byte).collect()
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
