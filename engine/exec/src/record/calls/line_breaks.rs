//! Finds the edits after which rustc's incremental state would give old line numbers.
//!
//! rustc knows an item by where it starts and ends, and its tokens by their offsets from it. It does
//! not notice a line or a column that changes while all of those stay. Each crate's state may be of
//! another version of the sources, so every version is compared with all that came before.

use graph_action::Input;
use graph_cache::Digest;
use graph_crates::item_lines;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Beside the crates' folders. It holds pairs of hashes: of an item's place, and of its line breaks.
const RECORD: &str = "line-breaks-1";
/// Of pairs. A longer record would cost more than it saves.
const LONGEST: usize = 1 << 19;

type Hash = [u8; 8];

fn hash(value: &impl Serialize) -> Hash {
    *Digest::of_value(value)
        .0
        .first_chunk()
        .expect("it is longer")
}

/// Discards the state in `folder` unless it is safe for these sources, given with their real paths.
pub(super) fn check(folder: &Path, sources: &[(&Input, String)]) -> io::Result<()> {
    let record = folder.join(RECORD);
    let bytes = fs::read(&record).unwrap_or_default();
    let pairs = bytes.as_chunks().0.as_chunks::<2>().0;
    let known = FxHashMap::from_iter(pairs.iter().map(|[place, breaks]| (*place, *breaks)));
    let is_whole = (1..LONGEST).contains(&pairs.len()) && size_of_val(pairs) == bytes.len();
    let mut new = pairs_beyond(&known, sources);
    if !is_whole || new.iter().any(|[place, _]| known.contains_key(place)) {
        discard(folder)?;
        File::create(&record)?;
        if !known.is_empty() {
            new = pairs_beyond(&FxHashMap::default(), sources);
        }
    }
    let mut record = File::options().append(true).open(record)?;
    record.write_all(new.as_flattened().as_flattened())
}

fn pairs_beyond(known: &FxHashMap<Hash, Hash>, sources: &[(&Input, String)]) -> Vec<[Hash; 2]> {
    let mut pairs = Vec::new();
    for (input, real) in sources {
        // A pair for the whole file saves reading it again.
        let version = hash(&(&input.path, &input.content));
        if known.contains_key(&version) {
            continue;
        }
        for item in item_lines(&fs::read(real).unwrap_or_default()) {
            let [first, last] = item.lines;
            // rustc notices where an item ends, but not where a call of a nearby macro does.
            let length = (item.offsets[0] == 0).then_some(last - first);
            let place = (&input.path, item.name, item.origin, item.offsets, length);
            pairs.push([hash(&place), hash(&(first, item.breaks))]);
        }
        pairs.push([version, Hash::default()]);
    }
    pairs.retain(|[place, breaks]| known.get(place) != Some(breaks));
    pairs
}

/// A crate's state also holds the lines of what it has inlined from others, so all of it goes.
fn discard(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            graph_process::remove_tree(&entry.path())?;
        }
    }
    Ok(())
}
