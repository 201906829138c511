//! `tests/`, `benches/` and `examples/`, which Cargo leaves alone when it builds a library.

use crate::lexer::string_around;
use crate::{NamedPath, path};
use memchr::memmem;

pub(crate) const FOLDERS: [&str; 3] = ["tests", "benches", "examples"];

/// Whether `file` is in one of those folders of the crate in `crate_folder`.
pub fn is_in_test_folder(crate_folder: &str, file: &str) -> bool {
    let inside = path::beneath(crate_folder, file).and_then(|inside| inside.split_once('/'));
    inside.is_some_and(|(first, _)| FOLDERS.contains(&first))
}

/// The strings that look like a path into such a folder, which a build script or a macro may read.
pub(crate) fn mentions(source: &[u8]) -> impl Iterator<Item = NamedPath> {
    let mention = |start: usize, folder: &str| {
        let (prefix, inside) = string_around(source, start)?;
        (inside.split('/').next() == Some(folder)).then(|| NamedPath::guess(prefix, inside))
    };
    FOLDERS.into_iter().flat_map(move |folder| {
        memmem::find_iter(source, folder).filter_map(move |start| mention(start, folder))
    })
}
