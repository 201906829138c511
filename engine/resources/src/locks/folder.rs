//! The lock folder. Every user can write to it, so no name in it is trusted.

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The version of every file that only `graph` reads is in the name of their folder.
const STATE: &str = "graph-v1";
const USUAL_PATH: &str = "/tmp/github-runner-locks";
/// Outlasts the reboot that empties [`USUAL_PATH`]. Its files have the version of [`STATE`].
const LASTING_PATH: &str = "/var/tmp/graph-boards-v1";
const LONGEST_FILE: u64 = 16 << 20;
const EVERYONE: Mode = Mode::from_raw_mode(0o666);

/// The folder that the runner hooks use, and `graph`'s own inside it.
pub struct LockFolder {
    /// `NAME.lock` and `NAME.holder`.
    pub(crate) shared: Folder,
    /// Not sticky, so that anyone can clear up after a crash.
    pub(crate) state: Folder,
    /// Has copies of the history, if this folder is one that a reboot empties.
    pub(crate) lasting: Option<Folder>,
}

pub(crate) struct Folder {
    path: PathBuf,
    handle: File,
}

/// A `flock`. It is released explicitly, since a child that has yet to execute shares the file.
#[derive(Debug)]
pub(crate) struct Locked(pub(crate) File);

impl Locked {
    /// Whether its file has been deleted, as by a cleaner of `/tmp`. It then excludes nobody.
    pub(crate) fn is_void(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl LockFolder {
    /// `$RUNNER_LOCK_DIR`, or the runner hooks' default.
    pub fn default_path() -> PathBuf {
        let named = std::env::var_os("RUNNER_LOCK_DIR").filter(|path| !path.is_empty());
        named.map_or_else(|| USUAL_PATH.into(), PathBuf::from)
    }

    /// Makes what is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let is_usual = path == Path::new(USUAL_PATH);
        Self::open_with(path, is_usual.then_some(Path::new(LASTING_PATH)))
    }

    pub(super) fn open_with(path: &Path, lasting: Option<&Path>) -> io::Result<Self> {
        let shared = Folder::open(path.to_owned(), 0o1777, OFlags::empty())?;
        let state = Folder::open(path.join(STATE), 0o777, OFlags::NOFOLLOW)?;
        // A container may have no such place, and boards can be shared without it.
        let lasting = lasting.and_then(|it| Folder::open(it.into(), 0o777, OFlags::NOFOLLOW).ok());
        Ok(Self {
            shared,
            state,
            lasting,
        })
    }

    /// Keeps other processes out of the queue and the records. Nobody waits while holding it.
    pub(crate) fn pause(&self) -> io::Result<Locked> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(
            &self.state.handle,
            ".",
            flags,
            Mode::empty(),
        )?);
        file.lock()?;
        Ok(Locked(file))
    }
}

impl Folder {
    fn open(path: PathBuf, mode: u32, flags: OFlags) -> io::Result<Self> {
        let flags = flags | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = || rustix::fs::open(&path, flags, Mode::empty());
        let opened = match open() {
            Err(Errno::NOENT) => make_folder(&path, mode).and_then(|()| Ok(open()?)),
            opened => opened.map_err(io::Error::from),
        };
        let handle = opened.map_err(|error| unusable(&path, error))?.into();
        Ok(Self { path, handle })
    }

    /// Opens a file of this kind, but never through a link or by way of another folder.
    pub(crate) fn open_as(&self, name: &str, kind: FileType, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let refuse = |why| Err(io::Error::other(format!("it is {why}; remove it")));
        let open = || {
            let file = match rustix::fs::openat(&self.handle, leaf(name)?, flags, EVERYONE) {
                Err(Errno::LOOP) => return refuse("a symlink"),
                opened => File::from(opened?),
            };
            let metadata = file.metadata()?;
            if FileType::from_raw_mode(metadata.mode()) != kind {
                return refuse("the wrong kind of file");
            }
            if metadata.nlink() > 1 && flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
                return refuse("a hard link");
            }
            Ok(file)
        };
        open().map_err(|error| unusable(&self.path.join(name), error))
    }

    pub(crate) fn open_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        self.open_as(name, FileType::RegularFile, flags)
    }

    /// Asks to create only what is missing: `fs.protected_regular` refuses `O_CREAT` on a file of
    /// another user.
    pub(crate) fn open_or_create(&self, name: &str, flags: OFlags) -> io::Result<File> {
        match self.open_file(name, flags) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => match self.create(name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    self.open_file(name, flags)
                }
                created => created,
            },
            opened => opened,
        }
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let file = self.open_file(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
        rustix::fs::fchmod(&file, EVERYONE)?;
        Ok(file)
    }

    /// Makes a named pipe, and opens both of its ends.
    pub(crate) fn create_pipe(&self, name: &str) -> io::Result<File> {
        self.remove(name);
        rustix::fs::mkfifoat(&self.handle, leaf(name)?, EVERYONE)
            .map_err(|errno| unusable(&self.path.join(name), errno.into()))?;
        let pipe = self.open_as(name, FileType::Fifo, OFlags::RDWR)?;
        rustix::fs::fchmod(&pipe, EVERYONE)?;
        Ok(pipe)
    }

    /// Replaces a file in one step, so that a crash leaves the old or the new. Needs a pause.
    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> io::Result<File> {
        const DRAFT: &str = "draft";
        self.remove(DRAFT);
        let mut file = self.create(DRAFT)?;
        let bytes = serde_json::to_vec(value)?;
        file.write_all(&bytes)
            .and_then(|()| {
                Ok(rustix::fs::renameat(
                    &self.handle,
                    DRAFT,
                    &self.handle,
                    leaf(name)?,
                )?)
            })
            .map_err(|error| unusable(&self.path.join(name), error))?;
        Ok(file)
    }

    /// A damaged file counts as a missing one.
    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        parse(&self.open_file(name, OFlags::RDONLY).ok()?)
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        let unlink = |name| rustix::fs::unlinkat(&self.handle, name, AtFlags::empty()).is_ok();
        leaf(name).is_ok_and(unlink)
    }

    /// The names that have this ending, without it.
    pub(crate) fn stems(&self, ending: &str) -> io::Result<Vec<String>> {
        let stem = |entry: rustix::fs::DirEntry| {
            let name = entry.file_name().to_str().ok()?;
            name.strip_suffix(ending).map(str::to_owned)
        };
        Ok(Dir::read_from(&self.handle)?
            .flatten()
            .filter_map(stem)
            .collect())
    }
}

pub(crate) fn text(file: &File) -> Option<String> {
    io::read_to_string(file.take(LONGEST_FILE)).ok()
}

pub(crate) fn parse<T: DeserializeOwned>(file: &File) -> Option<T> {
    serde_json::from_str(&text(file)?).ok()
}

fn leaf(name: &str) -> Result<&str, Errno> {
    (!name.contains('/')).then_some(name).ok_or(Errno::INVAL)
}

/// Gives it its mode before its name, so that another user never finds it closed.
fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    let draft = path.with_file_name(format!(".graph-{:016x}", fastrand::u64(..)));
    fs::create_dir_all(&draft)?;
    fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    let cwd = rustix::fs::CWD;
    match rustix::fs::renameat_with(cwd, &draft, cwd, path, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(()),
        Err(Errno::EXIST) => fs::remove_dir(&draft),
        // NFS cannot rename so, and a plain rename could replace another's empty folder.
        Err(Errno::INVAL) => fs::remove_dir(&draft).and_then(|()| match fs::create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode))),
        }),
        Err(errno) => fs::remove_dir(&draft).and(Err(errno.into())),
    }
}

fn unusable(path: &Path, error: io::Error) -> io::Error {
    let cure = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "; $RUNNER_LOCK_DIR should have mode 1777, and its lock files 666"
        }
        _ => "",
    };
    let message = format!("cannot use {}: {error}{cure}", path.display());
    io::Error::new(error.kind(), message)
}
