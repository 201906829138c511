//! Hides the values of secret variables in what a command prints.

use std::borrow::Cow;
use std::env;

const MASK: &[u8] = b"***";

/// The values of some variables, and the place in one stream of output.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Names and values, the longest value first.
    values: Vec<(String, Vec<u8>)>,
    /// The end of the output so far, which may be the start of a value.
    held: Vec<u8>,
}

impl Secrets {
    /// Those of these variables that are set.
    pub fn named<'n>(names: impl IntoIterator<Item = &'n String>) -> Self {
        Self::new(
            names
                .into_iter()
                .filter_map(|name| Some((name.clone(), env::var(name).ok()?))),
        )
    }

    /// Each text that is hidden, with its variable's name, the longest first.
    pub fn values(&self) -> &[(String, Vec<u8>)] {
        &self.values
    }

    fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in variables {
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
                    .map(|piece| (name.clone(), piece.as_bytes().to_vec())),
            );
        }
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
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
        let (mut masked, mut rest) = (Vec::with_capacity(text.len()), &text[..]);
        while let Some((&first, after_first)) = rest.split_first() {
            let mut values = self
                .values
                .iter()
                .map(|(_, value)| value)
                .filter(|value| value[0] == first);
            match values.find(|value| rest.starts_with(value) || !last && value.starts_with(rest)) {
                Some(value) if value.len() > rest.len() => break,
                Some(value) => {
                    masked.extend(MASK);
                    rest = &rest[value.len()..];
                }
                None => {
                    masked.push(first);
                    rest = after_first;
                }
            }
        }
        self.held = rest.to_vec();
        masked.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_output_is_cut() {
        let text = b"a hunter2, a hunter22 and a hunt";
        for size in 1..text.len() {
            let mut secrets = Secrets::new([
                ("A".into(), "hunter2".into()),
                ("B".into(), "hunter22".into()),
            ]);
            let mut masked: Vec<u8> = text
                .chunks(size)
                .flat_map(|piece| secrets.mask(piece, false).into_owned())
                .collect();
            masked.extend(&*secrets.mask(&[], true));
            assert_eq!(masked, b"a ***, a *** and a hunt");
        }
    }
}
