//! Copies the files of a client's folder to a folder of the host, such as its TFTP server's.

use crate::remote::link::LinkHandle;
use crate::remote::wire::{FileChange, ToHost};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use tempfile::NamedTempFile;

/// The host confirms each part before the next is sent, so that pings never wait behind a file.
const PART: u64 = 256 << 10;

/// Inode, size, and the time of the last change.
type FileVersion = (u64, u64, i64, i64);

/// The client's folder.
pub(super) struct Mirror {
    endpoint: usize,
    folder: PathBuf,
    sent: BTreeMap<PathBuf, FileVersion>,
}

/// The host's side. Dropping it removes the files that it added.
#[derive(Default)]
pub(super) struct MirroredFiles {
    draft: Option<NamedTempFile>,
    added: BTreeSet<PathBuf>,
}

impl Mirror {
    pub(super) fn new(endpoint: usize, folder: &Path) -> Self {
        Self {
            endpoint,
            folder: folder.to_owned(),
            sent: BTreeMap::new(),
        }
    }

    pub(super) fn send_changes(&mut self, handle: &LinkHandle) -> io::Result<()> {
        let send = |path: &PathBuf, change| {
            handle.send(ToHost::File {
                endpoint: self.endpoint,
                path: path.clone(),
                change,
            });
        };
        let present = self.list()?;
        for path in self.sent.keys().filter(|it| !present.contains_key(*it)) {
            send(path, FileChange::Remove);
        }
        for (path, _) in present
            .iter()
            .filter(|it| self.sent.get(it.0) != Some(it.1))
        {
            // This process is not confined, so it follows no link that the holder made.
            let (mut options, flags) = (File::options(), libc::O_NOFOLLOW | libc::O_NONBLOCK);
            let file = match options
                .read(true)
                .custom_flags(flags)
                .open(self.folder.join(path))
            {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            loop {
                let mut part = Vec::new();
                let is_full = (&file).take(PART).read_to_end(&mut part)? as u64 == PART;
                send(path, FileChange::Append(part));
                if !is_full || !handle.round_trip() {
                    break;
                }
            }
            send(path, FileChange::Commit);
        }
        self.sent = present;
        Ok(())
    }

    /// The files beneath the folder. What goes while it is being listed is left out.
    fn list(&self) -> io::Result<BTreeMap<PathBuf, FileVersion>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.folder.join(&folder))
                .into_iter()
                .flatten()
                .flatten()
            {
                let path = folder.join(entry.file_name());
                match entry.metadata() {
                    Ok(it) if it.is_dir() => folders.push(path),
                    Ok(it) if it.is_file() => {
                        files.insert(path, (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
                    }
                    Ok(_) => {
                        let message = format!("`{}` is not a plain file; copy it", path.display());
                        return Err(io::Error::other(message));
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(files)
    }
}

impl MirroredFiles {
    pub(super) fn apply(
        &mut self,
        folder: &Path,
        path: &Path,
        change: FileChange,
    ) -> io::Result<()> {
        if !(path.components()).all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let path = folder.join(path);
        let parent = path.parent().unwrap_or(folder);
        match (change, self.draft.take()) {
            (FileChange::Append(bytes), draft) => {
                fs::create_dir_all(parent)?;
                let draft = draft.map_or_else(|| NamedTempFile::new_in(parent), Ok)?;
                self.draft.insert(draft).write_all(&bytes)?;
            }
            (FileChange::Commit, Some(draft)) => {
                // A TFTP server gives out only what everyone may read.
                draft
                    .as_file()
                    .set_permissions(Permissions::from_mode(0o644))?;
                self.added.extend((!path.exists()).then(|| path.clone()));
                draft.persist(path)?;
            }
            (FileChange::Remove, _) if self.added.remove(&path) => drop(fs::remove_file(path)),
            (FileChange::Commit | FileChange::Remove, _) => {}
        }
        Ok(())
    }
}

impl Drop for MirroredFiles {
    fn drop(&mut self) {
        self.added.iter().for_each(|it| _ = fs::remove_file(it));
    }
}
