//! Putting stored outputs back on disk.

use super::disk::partial_file;
use super::{Blob, Content, Entry, Store, blob};
use rustc_hash::FxHashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

/// Why a stored content could not be had.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// The action has to run again.
    #[error("the stored result was evicted or damaged")]
    Lost,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Store {
    /// Creates `entry`'s outputs in `folder`, where they must be absent. Writes nothing outside it,
    /// and after a failure leaves none of the files.
    pub fn restore(&self, entry: &Entry, folder: &Path) -> Result<(), RestoreError> {
        if !entry.stays_inside() {
            return Err(RestoreError::Lost);
        }
        if !folder.is_dir() {
            fs::create_dir_all(folder)?;
        }
        let (mut made, mut first_names) = ("", FxHashMap::default());
        for (done, output) in entry.outputs.iter().enumerate() {
            let parent = match output.content {
                Content::Folder { .. } => &output.path,
                _ => output.path.rsplit_once('/').map_or("", |split| split.0),
            };
            let path = folder.join(&output.path);
            let first_name = match output.content {
                Content::File {
                    inode: Some(inode), ..
                } => *first_names.entry(inode).or_insert(&output.path),
                _ => &output.path,
            };
            let restored = make_folders(folder, if parent == made { "" } else { parent })
                .map_err(RestoreError::Io)
                .and_then(|()| match *first_name == output.path {
                    true => self.create(entry, &output.content, &path),
                    false => Ok(fs::hard_link(folder.join(first_name), &path)?),
                });
            made = parent;
            if let Err(error) = restored {
                for output in &entry.outputs[..done] {
                    let _ = fs::remove_file(folder.join(&output.path));
                }
                return Err(error);
            }
        }
        // Last, and from the deepest up, since a mode may forbid writing.
        for output in entry.outputs.iter().rev() {
            if let Content::Folder { mode } = output.content {
                fs::set_permissions(folder.join(&output.path), Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }

    /// Creates a file or a symlink of `entry` at `path`, where nothing may be.
    pub fn create(
        &self,
        entry: &Entry,
        content: &Content,
        path: &Path,
    ) -> Result<(), RestoreError> {
        let (digest, size, mode) = match content {
            Content::Folder { .. } => return Ok(()),
            Content::Symlink { target } => return Ok(symlink(target, path)?),
            Content::File {
                digest, size, mode, ..
            } => (digest, *size, *mode),
        };
        // After writing, which clears the set-user-id bit, and whatever the umask.
        let set_mode = |file: &File| file.set_permissions(Permissions::from_mode(mode));
        if let Some(bytes) = entry.inline.get(digest) {
            let mut options = File::options();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?;
            let written = file.write_all(bytes).and_then(|()| set_mode(&file));
            return Ok(written.inspect_err(|_| drop(fs::remove_file(path)))?);
        }
        self.wait_for_copy(Blob {
            digest: *digest,
            size,
        });
        let file = partial_file(path.parent().expect("it lies in the folder"), 0o600)?;
        self.read_blob(digest, |stored| blob::copy(stored, file.as_file(), None))?;
        set_mode(file.as_file())?;
        file.persist(path).map_err(io::Error::from)?;
        Ok(())
    }
}

/// Makes the folders of `path` beneath `base` as an action would, whatever the umask. Refuses to
/// pass through a symlink.
pub fn make_folders(base: &Path, path: &str) -> io::Result<()> {
    let mut folder = base.to_owned();
    for name in path.split_terminator('/') {
        folder.push(name);
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                if !fs::symlink_metadata(&folder)?.is_dir() {
                    let message = format!("{} is in the way of a folder", folder.display());
                    return Err(io::Error::new(ErrorKind::NotADirectory, message));
                }
            }
            made => made.and_then(|()| {
                graph_process::remove_default_acl(&folder);
                fs::set_permissions(&folder, Permissions::from_mode(Content::EXECUTABLE))
            })?,
        }
    }
    Ok(())
}
