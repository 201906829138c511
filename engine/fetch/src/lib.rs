//! The work of a `fetch` target: get a file, check its hash, and perhaps unpack it.
//!
//! Nothing is unpacked, or given its name, before its hash is known to be right.

mod client;
mod compression;
mod download;
mod error;
mod retry;
mod sizes;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod unpack;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use graph_kdl::Fetch;
use tempfile::NamedTempFile;

use crate::client::Client;
use crate::download::Download;
pub use crate::error::FetchError;
use crate::sizes::{MOST_BYTES, MOST_ENTRIES};
use crate::source::SourceLocation;
use crate::tree::UnpackedTree;

/// Puts the file, or what it unpacks to, in the empty folder `out`, which stays empty on failure.
///
/// A plain path starts at `root`. An archive waits in `scratch` until it is unpacked. `progress`
/// is told the bytes so far and the total, and starts again from zero on a retry.
pub fn fetch(
    fetch: &Fetch,
    root: &Path,
    out: &Path,
    scratch: &Path,
    progress: &mut dyn FnMut(u64, Option<u64>),
    cancelled: &dyn Fn() -> bool,
) -> Result<(), FetchError> {
    let client = &Client::from_environment;
    FetchJob {
        fetch,
        root,
        out,
        scratch,
        progress,
        cancelled,
        client,
    }
    .run()
}

/// The name that the result takes from the URL, which belongs in the key beside the hash and
/// `unpack`. Empty for an archive, whose entries bring their own names.
pub fn file_name(fetch: &Fetch) -> String {
    let name = source::last_segment(&fetch.url.value);
    if fetch.unpack {
        compression::name_inside(&name)
            .unwrap_or_default()
            .to_owned()
    } else {
        name
    }
}

struct FetchJob<'a> {
    fetch: &'a Fetch,
    root: &'a Path,
    out: &'a Path,
    scratch: &'a Path,
    progress: &'a mut dyn FnMut(u64, Option<u64>),
    cancelled: &'a dyn Fn() -> bool,
    client: &'a dyn Fn() -> Client,
}

impl FetchJob<'_> {
    fn run(self) -> Result<(), FetchError> {
        let source = SourceLocation::parse(&self.fetch.url.value)?;
        fs::create_dir_all(self.out)?;
        let file = NamedTempFile::new_in(if self.fetch.unpack {
            self.scratch
        } else {
            self.out
        })?;
        let checksum = self.fetch.checksum.as_ref();
        let mut download = Download::new(file.as_file(), checksum, self.progress, self.cancelled);
        match &source {
            SourceLocation::File(path) => download.copy(self.root, path)?,
            SourceLocation::Web(uri) => retry::get(&(self.client)(), uri, &mut download)?,
        }
        download.verify(&source)?;

        let name = file_name(self.fetch);
        if self.fetch.unpack {
            return unpack_or_leave_nothing(file.reopen()?, &name, self.out, self.cancelled);
        }
        // The result depends on the hash alone, so not on a local file's mode.
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.persist(self.out.join(name)).map_err(io::Error::from)?;
        Ok(())
    }
}

fn unpack_or_leave_nothing(
    archive: File,
    name: &str,
    out: &Path,
    cancelled: &dyn Fn() -> bool,
) -> Result<(), FetchError> {
    let mut tree = UnpackedTree::new(out, MOST_BYTES, MOST_ENTRIES, cancelled);
    let unpacked = unpack::unpack(archive, name, &mut tree);
    if unpacked.is_err() {
        fs::remove_dir_all(out)?;
        fs::create_dir(out)?;
    }
    unpacked
}
