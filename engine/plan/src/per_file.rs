//! Matches an input such as `expected/*/{{stem}}.txt` for every file of an `each` at once, in time
//! that grows with the number of files and not with its square.

use crate::{Glob, file_part};
use aho_corasick::AhoCorasick;
use graph_kdl::{Diagnostic, Placeholder, Text};
use rustc_hash::FxHashMap;

/// For each of the `files`, the positions of the sorted `paths` that the glob matches for it.
pub fn matches_per_file(
    text: &Text,
    files: &[&str],
    paths: &[&str],
) -> Result<Vec<Vec<usize>>, Diagnostic> {
    let by_stem = has_wildcard_before_stem(text).then(|| paths_by_stem(files, paths));
    let matches = |file: &&str| {
        let glob = Glob::new(&Glob::for_file(text, file), &text.span)?;
        let is_match = |&at: &usize| glob.matches(paths[at]);
        if let Some(found) = by_stem.as_ref().and_then(|it| it.get(stem(file))) {
            return Ok(found.iter().copied().filter(is_match).collect());
        }
        let start = glob.start();
        let first = paths.partition_point(|path| **path < *start);
        let near = (first..paths.len()).take_while(|&at| paths[at].starts_with(&start));
        Ok(near.filter(is_match).collect())
    };
    files.iter().map(matches).collect()
}

/// Whether every match holds the stem, but does not begin with text that tells the files apart.
pub(crate) fn has_wildcard_before_stem(text: &Text) -> bool {
    const STEM: &str = "\0";
    let pattern = text.string(&|placeholder| {
        Vec::from_iter((*placeholder == Placeholder::Stem).then(|| STEM.into()))
    });
    let Some((before, _)) = pattern.split_once(STEM) else {
        return false;
    };
    // In braces or brackets, or before `..`, the stem may be no part of a match.
    let is_closed = |open, close| before.matches(open).count() == before.matches(close).count();
    before.contains(['*', '?', '[', '{'])
        && is_closed('{', '}')
        && is_closed('[', ']')
        && !pattern.contains("..")
}

/// The glob for this file, with any stem in place of its own.
pub(crate) fn with_any_stem(text: &Text, file: &str) -> String {
    text.string(&|placeholder| match placeholder {
        // A bare `*` could join its neighbour to a `**`.
        Placeholder::Stem => vec!["?*{,}".to_owned()],
        _ => Vec::from_iter(file_part(placeholder, file).map(Glob::escape)),
    })
}

fn stem(file: &str) -> &str {
    file_part(&Placeholder::Stem, file).unwrap_or_default()
}

/// For each stem, the positions of the paths that hold it.
fn paths_by_stem<'f>(files: &[&'f str], paths: &[&str]) -> FxHashMap<&'f str, Vec<usize>> {
    let mut stems = Vec::from_iter(files.iter().map(|file| stem(file)));
    stems.sort_unstable();
    stems.dedup();
    let searcher = AhoCorasick::new(&stems).expect("the stems are far below its limit of 2 GiB");
    let mut found = vec![Vec::new(); stems.len()];
    for (at, path) in paths.iter().enumerate() {
        for hit in searcher.find_overlapping_iter(path) {
            let positions = &mut found[hit.pattern().as_usize()];
            if positions.last() != Some(&at) {
                positions.push(at);
            }
        }
    }
    stems.into_iter().zip(found).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use graph_kdl::TextPart;

    #[test]
    fn it_finds_what_trying_every_pair_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            let count = random.usize(1..5);
            String::from_iter((0..count).map(|_| pieces[random.usize(..pieces.len())]))
        };
        let mut paths = Vec::from_iter((0..60).map(|_| text(&["a", "b", "a/b", "b.a"])));
        paths.sort_unstable();
        let paths = Vec::from_iter(paths.iter().map(String::as_str));
        let files = ["a.c", "b/ab.c", "b.a.c"];
        for _ in 0..60 {
            let pattern = text(&["a", "*", "**/", "*/", "?", "S", "S", "{S,b}"]);
            let pieces = pattern.split('S').map(|it| TextPart::Literal(it.into()));
            let parts = pieces
                .flat_map(|it| [TextPart::Placeholder(Placeholder::Stem), it])
                .skip(1);
            let glob = Text {
                parts: parts.collect(),
                ..Text::default()
            };
            let found = matches_per_file(&glob, &files, &paths).unwrap();
            for (file, found) in files.iter().zip(found) {
                let compile = |pattern: String| Glob::new(&pattern, &glob.span).unwrap();
                let own = compile(Glob::for_file(&glob, file));
                let expected = (0..paths.len()).filter(|&at| own.matches(paths[at]));
                assert_eq!(found, Vec::from_iter(expected), "{pattern} {file}");
                if has_wildcard_before_stem(&glob) {
                    let any = compile(with_any_stem(&glob, file));
                    assert!(found.iter().all(|&at| any.matches(paths[at])), "{pattern}");
                }
            }
        }
    }
}
