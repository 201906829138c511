//! Hides the values of secret variables in all that is shown or written.

use parking_lot::RwLock;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::{env, process};

const MASK: &[u8] = b"***";
/// Names the secrets to a helper that runs a user's commands.
const PASSED_ON: &str = "GRAPH_MASKED";
/// How many unseen bytes may lie within a value. It bounds what a stream holds back.
const MOST_UNSEEN: usize = 16 << 10;

/// The secrets of the workspace.
static MET: RwLock<(BTreeSet<String>, Option<Secrets>)> = RwLock::new((BTreeSet::new(), None));

/// The text without the value of any variable that was given to [`Secrets::remember`].
pub fn masked(text: &str) -> Cow<'_, str> {
    match &MET.read().1 {
        Some(all) => String::from_utf8_lossy(&all.scan(text.as_bytes(), true).0)
            .into_owned()
            .into(),
        None => text.into(),
    }
}

/// The values of some variables, and the place in one stream of output.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first.
    values: Vec<Vec<u8>>,
    /// The end of the output so far, which may be the start of a value.
    held: Vec<u8>,
}

impl Secrets {
    /// Those of these variables that are set.
    pub fn named<'n>(names: impl IntoIterator<Item = &'n String>) -> Self {
        Self::new(names.into_iter().filter_map(|name| env::var(name).ok()))
    }

    /// From now on, [`masked`] hides these variables too.
    pub fn remember(names: &[String]) {
        if !names.is_empty() {
            let (met, all) = &mut *MET.write();
            met.extend(names.iter().cloned());
            *all = Some(Self::named(&*met));
        }
    }

    /// All that have been remembered.
    pub fn remembered() -> Self {
        MET.read().1.clone().unwrap_or_default()
    }

    /// Tells a helper which variables have been remembered, for [`Self::passed_on`].
    pub fn pass_on(helper: &mut process::Command) {
        let names = Vec::from_iter(MET.read().0.iter().cloned());
        helper.env(PASSED_ON, names.join(" "));
    }

    pub fn passed_on() -> Self {
        let names = env::var(PASSED_ON).unwrap_or_default();
        Self::named(&Vec::from_iter(names.split_whitespace().map(str::to_owned)))
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    fn new(variables: impl IntoIterator<Item = String>) -> Self {
        let mut values = Vec::new();
        for value in variables {
            // A terminal or a tool may change the ends of lines, so each line is a secret too, unless
            // it is little more than punctuation.
            let pieces = value
                .lines()
                .map(str::trim)
                .filter(|line| line.matches(char::is_alphanumeric).count() >= 3)
                .chain([value.trim()]);
            values.extend(
                pieces
                    .filter(|piece| !piece.is_empty())
                    .map(|piece| piece.as_bytes().to_vec()),
            );
        }
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self {
            values,
            held: Vec::new(),
        }
    }

    /// The next piece of the output, masked. Unless it is the `last`, its end may be held back.
    pub fn mask<'b>(&mut self, bytes: &'b [u8], last: bool) -> Cow<'b, [u8]> {
        if self.values.is_empty() {
            return bytes.into();
        }
        let text = [&self.held, bytes].concat();
        let (masked, held) = self.scan(&text, last);
        self.held = held.to_vec();
        masked.into()
    }

    /// The masked text, and the rest that cannot be judged yet.
    fn scan<'t>(&self, mut rest: &'t [u8], last: bool) -> (Vec<u8>, &'t [u8]) {
        let mut masked = Vec::with_capacity(rest.len());
        while let Some((&first, after_first)) = rest.split_first() {
            let values = self.values.iter().filter(|value| value[0] == first);
            let mut matches = values.filter_map(|value| compare(value, rest));
            match matches.find(|it| !last || matches!(it, Match::Whole { .. })) {
                Some(Match::SoFar) => break,
                Some(Match::Whole { length, colours }) => {
                    masked.extend(MASK.iter().chain(&colours));
                    rest = &rest[length..];
                }
                None => {
                    masked.push(first);
                    rest = after_first;
                }
            }
        }
        (masked, rest)
    }
}

enum Match {
    /// The colour codes within the value stay, since they also apply to what follows.
    Whole { length: usize, colours: Vec<u8> },
    /// The text ends within the value.
    SoFar,
}

/// Whether `text` starts with `value` to a reader, who does not see controls and escape sequences,
/// and sees through quoting.
fn compare(value: &[u8], text: &[u8]) -> Option<Match> {
    let (mut matched, mut length, mut colours) = (0, 0, Vec::new());
    while matched < value.len() && length - matched < MOST_UNSEEN {
        let rest = &text[length..];
        if rest.first() == Some(&value[matched]) {
            (matched, length) = (matched + 1, length + 1);
            continue;
        }
        match unseen_length(rest) {
            Some(0) => return None,
            Some(unseen) => {
                if let sequence @ [0x1b, b'[', .., b'm'] = &rest[..unseen] {
                    colours.extend(sequence);
                }
                length += unseen;
            }
            None => return (rest.len() < MOST_UNSEEN).then_some(Match::SoFar),
        }
    }
    (matched == value.len()).then_some(Match::Whole { length, colours })
}

/// The length of the control, quote or escape sequence that `text` starts with, or `None` if it ends too
/// soon to tell.
fn unseen_length(text: &[u8]) -> Option<usize> {
    let until =
        |from: usize, is_last: fn(&u8) -> bool| Some(from + text[from..].iter().position(is_last)?);
    match text {
        [] | [0x1b] | [0xc2] => None,
        [0x1b, b'[', ..] => Some(until(2, |it| !(0x20..0x40).contains(it))? + 1),
        // What ends such a string is unseen in its own right.
        [0x1b, b']' | b'P' | b'X' | b'^' | b'_', ..] => until(2, |it| b"\x07\x1b\n".contains(it)),
        [0x1b, ..] => Some(until(1, |it| !(0x20..0x30).contains(it))? + 1),
        [b'\n' | b'\t', ..] => Some(0),
        [0..0x20 | 0x7f | b'\\' | b'\'' | b'"', ..] => Some(1),
        [0xc2, 0x80..0xa0, ..] => Some(2),
        _ => Some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_masks(text: &str, expected: &str) {
        for size in 1..=text.len() {
            let mut secrets = Secrets::new(["hunter2".into(), "hunter22".into()]);
            let mut masked: Vec<u8> = (text.as_bytes().chunks(size))
                .flat_map(|piece| secrets.mask(piece, false).into_owned())
                .collect();
            masked.extend(&*secrets.mask(&[], true));
            assert_eq!(String::from_utf8_lossy(&masked), expected);
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_the_output_is_cut() {
        assert_masks(
            "a hunter2, a hunter22 and a hunt",
            "a ***, a *** and a hunt",
        );
    }

    #[test]
    fn what_a_reader_does_not_see_splits_no_secret() {
        assert_masks("\x1b[31mhun\x1b[m\x1b[Kter2.", "\x1b[31m***\x1b[m.");
        assert_masks("h\x1b(Bu\x07n\u{85}t\x1b]8;;hunter2\x1b\\er2", "***");
        assert_masks("hun\x1b[1mt\ner2 hun\x1b[", "hun\x1b[1mt\ner2 hun\x1b[");
    }

    #[test]
    fn quoting_hides_no_secret() {
        let mut secrets = Secrets::new([r#"a"b\c'd.e"#.into()]);
        let quoted = br#""a\"b\\c'd.e" 'a"b\c'\''d.e' a"b\\c'd\.e"#;
        assert_eq!(*secrets.mask(quoted, true), *br#""***" '***' ***"#);
    }

    #[test]
    fn an_endless_sequence_is_not_held_back_for_ever() {
        let text = [b"hun\x1b]", &[b'x'; MOST_UNSEEN][..]].concat();
        assert_eq!(Secrets::new(["hunter2".into()]).mask(&text, false), text);
    }
}
