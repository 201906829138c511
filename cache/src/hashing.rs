//! Reading files into digests.

use crate::{Digest, FileKind, Hasher, Stamp};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Large enough for BLAKE3's widest instructions, small enough to stay in the processor's cache.
const LARGEST_READ: u64 = 256 << 10;

/// The digest of what is left to read in `file`, in flat memory. `size` only sizes the buffer.
pub fn hash_file(mut file: &File, size: u64) -> io::Result<Digest> {
    let mut buffer = vec![0; size.clamp(4096, LARGEST_READ) as usize];
    let mut hasher = blake3::Hasher::new();
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finalize().into()),
            Ok(count) => _ = hasher.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// What a key holds of a source: where it points, if it is a symlink, and the content and
/// executable bit of the file that it is or leads to.
pub fn source_digest(link: Option<&[u8]>, file: Option<(Digest, bool)>) -> Digest {
    let mut hasher = Hasher::default();
    hasher.field(link.unwrap_or_default());
    if let Some((content, executable)) = file {
        hasher.digest(&content).field([u8::from(executable)]);
    }
    hasher.finish()
}

/// The [`source_digest`] of the file on disk that was just stamped `stamp`.
pub fn hash_source(path: impl AsRef<Path>, stamp: Stamp) -> io::Result<Digest> {
    let link = stamp
        .is_symlink()
        .then(|| fs::read_link(&path))
        .transpose()?;
    let file = match stamp.kind() {
        FileKind::Absent => return Err(io::ErrorKind::NotFound.into()),
        FileKind::Folder | FileKind::Other => None,
        FileKind::File => {
            let file = File::open(&path)?;
            let metadata = file.metadata()?;
            Some((
                hash_file(&file, metadata.len())?,
                metadata.permissions().mode() & 0o100 != 0,
            ))
        }
    };
    Ok(source_digest(
        link.as_ref().map(|link| link.as_os_str().as_bytes()),
        file,
    ))
}
