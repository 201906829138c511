//! Takes the folders that differ between checkouts and runs out of a text, and puts them back.

use super::path_search::PathSearch;
use super::{Base, bitcode};
use memchr::memmem::Finder;
use std::borrow::Cow;

/// Begins what stands for a folder. No argument, variable or path holds it.
const MARK: u8 = 0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Relocation {
    /// The longest first.
    folders: Vec<Spelling>,
}

#[derive(Clone, Debug)]
struct Spelling {
    text: String,
    base: Base,
    /// Follows its mark.
    code: u8,
    /// To make one costs more than to search an argument with it.
    finder: Finder<'static>,
    search: PathSearch,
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
        let spelling = |(base, text): (Base, &str)| Spelling {
            text: text.to_owned(),
            base,
            code: if text.starts_with('/') { b'A' } else { b'a' } + base as u8,
            finder: Finder::new(text).into_owned(),
            search: PathSearch::new(text),
        };
        let folders = folders.into_iter().filter(|(_, text)| text.len() > 1);
        let mut folders = Vec::from_iter(folders.map(spelling));
        folders.sort_by_key(|it| std::cmp::Reverse(it.text.len()));
        Self { folders }
    }

    pub(crate) fn bases(&self) -> impl Iterator<Item = Base> {
        self.folders.iter().map(|folder| folder.base)
    }

    /// Every spelling of a base.
    pub(crate) fn spellings(&self, base: Base) -> Vec<&str> {
        let folders = self.folders.iter().filter(|folder| folder.base == base);
        folders.map(|folder| &*folder.text).collect()
    }

    /// The bases whose paths tools would escape, so that they cannot be found in what those write.
    pub(crate) fn fixed(&self) -> impl Iterator<Item = Base> {
        let is_plain = |text: &str| {
            text.bytes()
                .all(|it| it.is_ascii() && is_in_names(it) || it == b'/')
        };
        self.folders
            .iter()
            .filter(move |it| !is_plain(&it.text))
            .map(|it| it.base)
    }

    pub(crate) fn normalize<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut text = Cow::from(text);
        for folder in &self.folders {
            let (mut changed, mut copied) = (Vec::new(), 0);
            for start in folder.finder.find_iter(&text) {
                let end = start + folder.text.len();
                if may_precede(&text[..start]) && !text.get(end).copied().is_some_and(is_in_names) {
                    changed.extend_from_slice(&text[copied..start]);
                    changed.extend([MARK, folder.code]);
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

    /// Whether [`Self::normalize`] found a base in the text that became `normal`.
    pub(crate) fn is_taken_out(&self, base: Base, normal: &[u8]) -> bool {
        let mut spellings = self.folders.iter().filter(|it| it.base == base);
        spellings.any(|it| normal.windows(2).any(|pair| pair == [MARK, it.code]))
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
            text.extend(
                self.folders
                    .iter()
                    .find(|it| it.code == *code)?
                    .text
                    .bytes(),
            );
            text.extend(rest);
        }
        Some(text)
    }

    /// As [`Self::found_in`], where a path also counts for the bases around it.
    pub(crate) fn found_in_bitcode(&self, bytes: &[u8]) -> impl Iterator<Item = Base> {
        let is_in = move |it: &&Spelling| bitcode::holds(bytes, &it.text);
        self.folders.iter().filter(is_in).map(|it| it.base)
    }

    /// The bases whose real paths are in these bytes. A path counts for its innermost base alone.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Vec<Base> {
        let is_in = |(at, folder): &(usize, &Spelling)| {
            let is_inner = |start| {
                self.folders[..*at]
                    .iter()
                    .any(|it| it.search.is_at(bytes, start))
            };
            folder.search.find_iter(bytes).any(|start| !is_inner(start))
        };
        self.folders
            .iter()
            .enumerate()
            .filter(is_in)
            .map(|(_, it)| it.base)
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
