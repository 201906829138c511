//! Terminal output as plain text: no escape sequences, and `\n` for every kind of line end.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;

/// Keeps its place between reads, so that where a read ends changes nothing.
#[derive(Default)]
pub(crate) struct EscapeFilter {
    sequence: Sequence,
    row: RowState,
    /// How the cursor has moved since the last text.
    motion: Option<Motion>,
    uses_line_feeds: bool,
    /// The offsets at which text follows any motion but a plain line feed. The caller empties it.
    pub(crate) motions: Vec<(usize, Motion)>,
}

/// How the cursor got to a piece of text. Line editors move it back to draw a line again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Motion {
    LineFeed,
    /// CR alone, from a console that has sent no LF and so may end its lines that way.
    Return,
    /// Back over earlier text.
    Back,
    /// Back after a line had ended, as when the screen is cleared.
    LineFeedAndBack,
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
enum RowState {
    #[default]
    Empty,
    Begun,
    /// Ended by CR, so an LF that follows ends nothing.
    Returned,
}

impl EscapeFilter {
    pub(crate) fn strip(&mut self, mut raw: &[u8], text: &mut Vec<u8>) {
        loop {
            if self.sequence == Sequence::Outside {
                let plain = (raw.iter().position(u8::is_ascii_control)).unwrap_or(raw.len());
                if plain > 0 {
                    self.print(&raw[..plain], text);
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

    fn print(&mut self, plain: &[u8], text: &mut Vec<u8>) {
        if let Some(motion) = self.motion.take().filter(|&it| it != Motion::LineFeed) {
            self.motions.push((text.len(), motion));
        }
        text.extend_from_slice(plain);
        self.row = RowState::Begun;
    }

    fn move_back(&mut self) -> Sequence {
        self.motion = Some(match self.row {
            RowState::Empty => Motion::LineFeedAndBack,
            _ => Motion::Back,
        });
        Sequence::Outside
    }

    fn special(&mut self, byte: u8, text: &mut Vec<u8>) {
        use Sequence::{Control, Outside, Started, String};
        self.sequence = match (self.sequence, byte) {
            (_, ESCAPE) => Started,
            // A line end also ends a sequence, so that line noise cannot hide what follows.
            (_, b'\r') => {
                if self.row == RowState::Begun {
                    text.push(b'\n');
                    self.row = RowState::Returned;
                    self.motion = Some(match self.uses_line_feeds {
                        true => Motion::Back,
                        false => Motion::Return,
                    });
                }
                Outside
            }
            (_, b'\n') => {
                if self.row != RowState::Returned {
                    text.push(b'\n');
                }
                (self.row, self.motion) = (RowState::Empty, Some(Motion::LineFeed));
                self.uses_line_feeds = true;
                Outside
            }
            (Outside, b'\t') => {
                self.print(b"\t", text);
                Outside
            }
            // Up, left, to a column, to a place, and back to a saved place.
            (Outside, BACKSPACE)
            | (Control, b'A' | b'D' | b'F' | b'G' | b'H' | b'f' | b'u')
            | (Started, b'M' | b'8') => self.move_back(),
            // Erasing shows that a CR was no line end.
            (Control, b'J' | b'K') if self.row == RowState::Returned => self.move_back(),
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
            let (mut filter, mut text) = (EscapeFilter::default(), Vec::new());
            for read in raw.as_bytes().chunks(size) {
                filter.strip(read, &mut text);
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
            let (mut whole, mut pieces, mut filter) =
                (Vec::new(), Vec::new(), EscapeFilter::default());
            EscapeFilter::default().strip(&raw, &mut whole);
            for read in raw.chunks(random.usize(1..4)) {
                filter.strip(read, &mut pieces);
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
