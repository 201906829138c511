//! Checks on the records that a server hands back.

use graph_cache::Digest;
use graph_cache::store::{Content, Entry, Output};
use std::time::Duration;

/// Durations are added up along the graph, and a sum must not overflow.
const LONGEST_ACTION: Duration = Duration::from_secs(7 * 24 * 3600);
const NAME_MAX: usize = 255;
const PATH_MAX: usize = 4095;

/// Adds a digest, for bytes that a server may hand back without one of its own.
pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(Digest::of(&bytes).0);
    bytes
}

/// What [`seal`] was given, unless it has been damaged since.
pub fn unseal(sealed: &[u8]) -> Option<&[u8]> {
    let (bytes, digest) = sealed.split_last_chunk()?;
    (Digest::of(bytes).0 == *digest).then_some(bytes)
}

/// Another machine's result, if it can be restored here and stays inside its folder.
///
/// Contents that came with it are dropped, bar a log that has its digest: all others are
/// downloaded, and checked on the way.
pub fn vetted(mut entry: Entry) -> Option<Entry> {
    let mut sizes = entry.blobs().map(|blob| blob.size);
    let has_a_size = sizes.try_fold(0, i64::checked_add_unsigned).is_some();
    drop(sizes);
    let is_sound = has_a_size && entry.outputs.iter().all(fits_on_disk);
    if !(is_sound && entry.stays_inside() && entry.is_remote()) {
        return None;
    }
    let outputs = std::mem::take(&mut entry.outputs);
    let mut vetted = Entry::new(entry.key, outputs, entry.duration.min(LONGEST_ACTION));
    vetted.share_log_of(&entry);
    vetted.remote = entry.remote;
    Some(vetted)
}

fn fits_on_disk(Output { path, content }: &Output) -> bool {
    let is_path = |text: &str| (1..=PATH_MAX).contains(&text.len()) && !text.contains('\0');
    is_path(path)
        && path.split('/').all(|name| name.len() <= NAME_MAX)
        && !matches!(content, Content::Symlink { target } if !is_path(target))
}
