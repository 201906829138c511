//! A folder that every user can write to, so no name in it is trusted.

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, RenameFlags, Stat};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const LONGEST_FILE: u64 = 16 << 20;
const EVERYONE: Mode = Mode::from_raw_mode(0o666);

pub(crate) struct SharedDir {
    pub(crate) path: PathBuf,
    mode: u32,
    flags: OFlags,
    handle: Mutex<Arc<File>>,
}

impl SharedDir {
    /// Makes the folder with `mode` if it is missing.
    pub(crate) fn open(path: PathBuf, mode: u32, flags: OFlags) -> io::Result<Self> {
        let handle = Mutex::new(open_folder(&path, mode, flags)?);
        Ok(Self {
            path,
            mode,
            flags,
            handle,
        })
    }

    pub(crate) fn handle(&self) -> Arc<File> {
        self.handle.lock().clone()
    }

    /// Follows the path again if the folder was removed or replaced.
    pub(crate) fn reopen_if_replaced(&self) -> io::Result<()> {
        match is_same(rustix::fs::stat(&self.path), &self.handle()) {
            true => Ok(()),
            false => self.reopen(),
        }
    }

    pub(crate) fn reopen(&self) -> io::Result<()> {
        *self.handle.lock() = open_folder(&self.path, self.mode, self.flags)?;
        Ok(())
    }

    /// A new descriptor of `.` or `..`, whose locks are its own.
    pub(crate) fn open_dir(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&*self.handle(), name, flags, Mode::empty())?.into())
    }

    /// Whether the name still leads to this open file.
    pub(crate) fn has(&self, name: &str, file: &File) -> bool {
        is_same(rustix::fs::lstat(self.path.join(name)), file)
    }

    /// Opens a file of this kind, but never through a link or by way of another folder.
    pub(crate) fn open_as(&self, name: &str, kind: FileType, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let refuse = |why| Err(io::Error::other(format!("it is {why}; remove it")));
        let open = || {
            let file = match rustix::fs::openat(&*self.handle(), leaf(name)?, flags, EVERYONE) {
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
        rustix::fs::mkfifoat(&*self.handle(), leaf(name)?, EVERYONE)
            .map_err(|errno| unusable(&self.path.join(name), errno.into()))?;
        let pipe = self.open_as(name, FileType::Fifo, OFlags::RDWR)?;
        rustix::fs::fchmod(&pipe, EVERYONE)?;
        Ok(pipe)
    }

    /// Replaces a file in one step, so that a crash leaves the old or the new. Needs the state lock.
    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> io::Result<File> {
        const DRAFT: &str = "draft";
        self.remove(DRAFT);
        let mut file = self.create(DRAFT)?;
        let bytes = serde_json::to_vec(value)?;
        file.write_all(&bytes)
            .and_then(|()| {
                Ok(rustix::fs::renameat(
                    &*self.handle(),
                    DRAFT,
                    &*self.handle(),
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
        let unlink = |name| rustix::fs::unlinkat(&*self.handle(), name, AtFlags::empty()).is_ok();
        leaf(name).is_ok_and(unlink)
    }

    /// The names that have this ending, without it.
    pub(crate) fn stems(&self, ending: &str) -> io::Result<Vec<String>> {
        let stem = |entry: rustix::fs::DirEntry| {
            let name = entry.file_name().to_str().ok()?;
            name.strip_suffix(ending).map(str::to_owned)
        };
        Ok(Dir::read_from(&*self.handle())?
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

fn is_same(named: rustix::io::Result<Stat>, file: &File) -> bool {
    let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
    named.is_ok() && named.map(identity) == rustix::fs::fstat(file).map(identity)
}

fn open_folder(path: &Path, mode: u32, flags: OFlags) -> io::Result<Arc<File>> {
    let flags = flags | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let open = || rustix::fs::open(path, flags, Mode::empty());
    let opened = match open() {
        Err(Errno::NOENT) => make_folder(path, mode).and_then(|()| Ok(open()?)),
        opened => opened.map_err(io::Error::from),
    };
    Ok(Arc::new(opened.map_err(|it| unusable(path, it))?.into()))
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
