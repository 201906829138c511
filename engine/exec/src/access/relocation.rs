//! Takes the folders that differ between checkouts and runs out of a text, and puts them back.

use super::Base;
use memchr::memmem;
use std::borrow::Cow;

/// Begins what stands for a folder. No argument, variable or path holds it.
const MARK: u8 = 0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Relocation {
    /// The longest first, each with the byte that follows its mark.
    folders: Vec<(String, Base, u8)>,
}

fn is_in_names(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.+@-".contains(&byte) || !byte.is_ascii()
}

/// Whether a path may begin after this text, and is not the middle of a longer one.
fn may_precede(before: &[u8]) -> bool {
    let word = before
        .rsplit(|&byte| !is_in_names(byte) && byte != b'/')
        .next();
    match word.unwrap_or_default() {
        [] => true,
        [b'-', option @ ..] => option.iter().all(u8::is_ascii_alphabetic),
        _ => false,
    }
}

impl Relocation {
    /// A base may have a second spelling, from the root.
    pub(crate) fn new<'f>(folders: impl IntoIterator<Item = (Base, &'f str)>) -> Self {
        let code =
            |base: Base, text: &str| if text.starts_with('/') { b'A' } else { b'a' } + base as u8;
        let folders = folders.into_iter().filter(|(_, text)| text.len() > 1);
        let mut folders =
            Vec::from_iter(folders.map(|(base, text)| (text.to_owned(), base, code(base, text))));
        folders.sort_by_key(|(text, ..)| std::cmp::Reverse(text.len()));
        Self { folders }
    }

    pub(crate) fn bases(&self) -> impl Iterator<Item = Base> {
        self.folders.iter().map(|folder| folder.1)
    }

    /// Every spelling of a base.
    pub(crate) fn spellings(&self, base: Base) -> Vec<&str> {
        let folders = self.folders.iter().filter(|folder| folder.1 == base);
        folders.map(|folder| &*folder.0).collect()
    }

    /// The bases whose paths tools would escape, so that they cannot be found in what those write.
    pub(crate) fn fixed(&self) -> impl Iterator<Item = Base> {
        let is_plain = |text: &str| {
            text.bytes()
                .all(|it| it.is_ascii() && is_in_names(it) || it == b'/')
        };
        self.folders
            .iter()
            .filter(move |it| !is_plain(&it.0))
            .map(|it| it.1)
    }

    pub(crate) fn normalize<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut text = Cow::from(text);
        for (folder, _, code) in &self.folders {
            let (mut changed, mut copied) = (Vec::new(), 0);
            for start in memmem::find_iter(&text, folder) {
                let end = start + folder.len();
                if may_precede(&text[..start]) && !text.get(end).copied().is_some_and(is_in_names) {
                    changed.extend_from_slice(&text[copied..start]);
                    changed.extend([MARK, *code]);
                    copied = end;
                }
            }
            if copied > 0 {
                changed.extend_from_slice(&text[copied..]);
                text = changed.into();
            }
        }
        text
    }

    /// Whether [`Self::restore`] can tell this text's own bytes from the marks.
    pub(crate) fn takes(text: &[u8]) -> bool {
        !text.contains(&MARK)
    }

    /// `None` if the text names a folder that this run does not have.
    pub(crate) fn restore(&self, normal: &[u8]) -> Option<Vec<u8>> {
        let mut pieces = normal.split(|&byte| byte == MARK);
        let mut text = pieces.next()?.to_vec();
        for piece in pieces {
            let (code, rest) = piece.split_first()?;
            text.extend(self.folders.iter().find(|it| it.2 == *code)?.0.bytes());
            text.extend(rest);
        }
        Some(text)
    }

    /// The bases whose real paths are in these bytes. A path counts for its innermost base alone.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Vec<Base> {
        // A linker makes a symbol of the path of a file that it takes as data.
        const DATA: &str = "_binary_";
        let symbols =
            Vec::from_iter(memmem::find_iter(bytes, DATA).map(|at| &bytes[at + DATA.len()..]));
        let is_in = |(at, (folder, ..)): &(usize, &(String, Base, u8))| {
            let is_inner = |start: usize| {
                self.folders[..*at]
                    .iter()
                    .any(|it| bytes[start..].starts_with(it.0.as_bytes()))
            };
            let is_spelt = |symbol: &&[u8]| {
                let spelling = folder
                    .bytes()
                    .map(|it| if it.is_ascii_alphanumeric() { it } else { b'_' });
                spelling.eq(symbol.iter().copied().take(folder.len()))
            };
            memmem::find_iter(bytes, folder).any(|start| !is_inner(start))
                || symbols.iter().any(is_spelt)
        };
        self.folders
            .iter()
            .enumerate()
            .filter(is_in)
            .map(|(_, it)| it.1)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move() {
        let here = Relocation::new([(Base::Work, "/src"), (Base::Out, "/src/graph-out/a")]);
        let there = Relocation::new([(Base::Work, "/ci/w"), (Base::Out, "/ci/w/graph-out/b")]);
        let text = b"-I/src/x x=/src:/src/graph-out/a/o lib/src/y /src2";
        let normal = here.normalize(text);
        assert_eq!(here.restore(&normal).unwrap(), text);
        let moved = "-I/ci/w/x x=/ci/w:/ci/w/graph-out/b/o lib/src/y /src2";
        assert_eq!(there.restore(&normal).unwrap(), moved.as_bytes());
        // What did not move is still found, so that nothing which holds it is shared.
        assert_eq!(here.found_in(&normal), [Base::Work]);
        assert_eq!(here.found_in(b"/src/graph-out/a/o"), [Base::Out]);
    }
}
