//! Terminal output as plain text: no escape sequences, and `\n` for every kind of line end.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// Keeps its place between reads, so that where a read ends changes nothing.
#[derive(Default)]
pub(crate) struct Cleaner {
    sequence: Sequence,
    line: Line,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Sequence {
    #[default]
    Outside,
    /// After `ESC`.
    Started,
    /// After `ESC [`, as in a colour.
    Control,
    /// After `ESC ]` and its like, as in a window's title.
    String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Line {
    #[default]
    Empty,
    Begun,
    /// Ended by CR, so an LF that follows ends nothing.
    Returned,
}

impl Cleaner {
    pub(crate) fn clean(&mut self, mut raw: &[u8], text: &mut Vec<u8>) {
        loop {
            if self.sequence == Sequence::Outside {
                let plain = raw
                    .iter()
                    .position(u8::is_ascii_control)
                    .unwrap_or(raw.len());
                if plain > 0 {
                    text.extend_from_slice(&raw[..plain]);
                    self.line = Line::Begun;
                    raw = &raw[plain..];
                }
            }
            let Some((&byte, rest)) = raw.split_first() else {
                return;
            };
            self.special(byte, text);
            raw = rest;
        }
    }

    fn special(&mut self, byte: u8, text: &mut Vec<u8>) {
        use Sequence::{Control, Outside, Started, String};
        self.sequence = match (self.sequence, byte) {
            (_, ESCAPE) => Started,
            // A line end also ends a sequence, so that line noise cannot hide what follows.
            (_, b'\r') => {
                if self.line == Line::Begun {
                    text.push(b'\n');
                    self.line = Line::Returned;
                }
                Outside
            }
            (_, b'\n') => {
                if self.line != Line::Returned {
                    text.push(b'\n');
                }
                self.line = Line::Empty;
                Outside
            }
            (Outside, b'\t') => {
                text.push(byte);
                self.line = Line::Begun;
                Outside
            }
            (Started, b'[') | (Control, 0x20..=0x3f) => Control,
            (Started, b']' | b'P') => String,
            (Started, 0x20..=0x2f) => Started,
            (String, _) if byte != BELL => String,
            _ => Outside,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_the_same_wherever_reads_end() {
        let raw =
            "\x1b[1;32m绿\x1b[0m\r\r\n\r\n\x1b]0;title\x07a\tb\n\rc\x1b(B\0\rd\x1b]noise\n>> ";
        for size in 1..=raw.len() {
            let (mut cleaner, mut text) = (Cleaner::default(), Vec::new());
            for read in raw.as_bytes().chunks(size) {
                cleaner.clean(read, &mut text);
            }
            assert_eq!(str::from_utf8(&text), Ok("绿\n\na\tb\nc\nd\n>> "));
        }
    }

    #[test]
    fn any_noise_gives_plain_text_and_hides_no_later_line() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let noise = (0..12).filter_map(|_| random.choice(*b"\x1b\x1b[]P;1m(\x07\r\n\t\0a\xff"));
            let raw: Vec<u8> = noise.chain(*b"\npanic").collect();
            let (mut whole, mut pieces, mut cleaner) = (Vec::new(), Vec::new(), Cleaner::default());
            Cleaner::default().clean(&raw, &mut whole);
            for read in raw.chunks(random.usize(1..4)) {
                cleaner.clean(read, &mut pieces);
            }
            assert_eq!(whole, pieces, "{raw:?}");
            assert!(whole.ends_with(b"\npanic"), "{raw:?}");
            assert!(
                whole
                    .iter()
                    .all(|byte| !byte.is_ascii_control() || b"\n\t".contains(byte))
            );
        }
    }
}
