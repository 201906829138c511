//! `tests/`, `benches/` and `examples/`, which Cargo leaves alone when it builds a library.

use crate::{NamedPath, path};
use memchr::memmem;

pub(crate) const FOLDERS: [&str; 3] = ["tests", "benches", "examples"];

/// How far from the folder's name a string's quotes are looked for.
const LONGEST_STRING: usize = 256;

/// Whether `file` is in one of those folders of the crate in `crate_folder`.
pub fn is_in_test_folder(crate_folder: &str, file: &str) -> bool {
    let inside = path::beneath(crate_folder, file).and_then(|inside| inside.split_once('/'));
    inside.is_some_and(|(first, _)| FOLDERS.contains(&first))
}

/// The strings that look like a path into such a folder, which a build script or a macro may read.
/// One that starts with `../` is taken whole, and any other from the folder's name on.
pub(crate) fn mentions(source: &[u8]) -> impl Iterator<Item = NamedPath> {
    let mention = |start: usize, folder: &str| {
        let is_end = |byte: &u8| *byte == b'"' || byte.is_ascii_whitespace();
        let (before, rest) = source.split_at(start);
        let before = &before[start.saturating_sub(LONGEST_STRING)..];
        let open = before.iter().rposition(is_end)?;
        let close = rest.iter().take(LONGEST_STRING).position(is_end)?;
        let prefix = str::from_utf8(before[open..].strip_prefix(b"\"")?).ok()?;
        let inside = str::from_utf8(rest[..=close].strip_suffix(b"\"")?).ok()?;
        let is_whole_name = (prefix.is_empty() || prefix.ends_with('/'))
            && inside.split('/').next() == Some(folder);
        let upwards = prefix.find("../").map_or("", |at| &prefix[at..]);
        (is_whole_name && !prefix.contains("://")).then(|| NamedPath {
            path: [upwards, inside].concat(),
            from_crate: true,
            is_source: false,
            in_module: false,
            is_guess: true,
        })
    };
    FOLDERS.into_iter().flat_map(move |folder| {
        memmem::find_iter(source, folder).filter_map(move |start| mention(start, folder))
    })
}
