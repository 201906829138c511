//! What an action may read, write and execute.
//!
//! Two Landlock layers say it. The one for executing has a rule for each of some 150 utilities,
//! so it is built once for a set of tools. The one for reading and writing is small, and is built
//! for each action. The kernel must read a file to execute it, so the first layer can allow
//! everything outside the system's folders and leave the choice to the second.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::landlock::{ABI, EXECUTE, READ_FILE, REFER, Ruleset, change_file, change_tree};
use crate::system::{DEVICES, System};

/// Whether this kernel can confine actions. Before ABI 2, no file could move between folders.
pub fn landlock_is_enforced() -> bool {
    *ABI >= 2
}

/// What one action may use, beside the system's folders and its programs.
///
/// Paths name files or folders, and are relative to the root unless absolute. Symlinks are
/// followed, and what is missing is skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// May be read and executed.
    pub read: Vec<PathBuf>,
    /// May be read, executed and changed.
    pub write: Vec<PathBuf>,
    /// May be read, written and controlled, such as `/dev/kvm` or a serial line.
    pub devices: Vec<PathBuf>,
    /// Whether TCP may be used. Kernels before Linux 6.7 cannot deny it.
    pub network: bool,
}

/// The rules that all actions of one workspace share.
pub struct Sandbox {
    root: PathBuf,
    root_fd: OwnedFd,
    system: System,
    readable: Vec<OwnedFd>,
    devices: Vec<OwnedFd>,
    shared_memory: Option<OwnedFd>,
}

/// A set of tools, made ready for any number of actions.
#[derive(Default)]
pub struct Programs {
    paths: Vec<PathBuf>,
    /// Those that the system's folders do not make readable already.
    elsewhere: Vec<PathBuf>,
    has_python: bool,
    execute: Option<Arc<Ruleset>>,
}

/// The rules for one action, ready to bind each of its processes.
pub struct Confinement {
    layers: Option<(Ruleset, Option<Arc<Ruleset>>)>,
}

impl Sandbox {
    pub fn new(root: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;
        let system = System::around(&root);
        Ok(Self {
            root_fd: rustix::fs::open(&root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
            readable: locate_all(system.readable())?,
            devices: locate_all(DEVICES)?,
            shared_memory: locate_all(system.shared_memory())?.pop(),
            system,
            root,
        })
    }

    /// If not, confinements bind nothing.
    pub fn is_enforced(&self) -> bool {
        landlock_is_enforced()
    }

    /// Prepares files and folders that may be read and executed.
    pub fn programs(&self, paths: &[PathBuf]) -> io::Result<Programs> {
        let paths: Vec<PathBuf> = paths
            .iter()
            .flat_map(|path| self.system.real_path(self.root.join(path)))
            .collect();
        let mut names = paths.iter().filter_map(|path| path.file_name());
        Ok(Programs {
            has_python: names.any(|name| name.as_bytes().starts_with(b"python")),
            elsewhere: paths
                .iter()
                .filter(|path| !self.system.contains(path))
                .cloned()
                .collect(),
            execute: self
                .is_enforced()
                .then(|| self.execute_layer(&paths))
                .transpose()?,
            paths,
        })
    }

    pub fn confine(&self, programs: &Programs, access: &Access) -> io::Result<Confinement> {
        let Some(execute) = &programs.execute else {
            return Ok(Confinement { layers: None });
        };
        let mut declared = access.read.iter().chain(&access.write);
        let execute = if declared.any(|path| self.may_be_system_program(path)) {
            self.execute_layer(
                programs
                    .paths
                    .iter()
                    .chain(&access.read)
                    .chain(&access.write),
            )?
        } else {
            Arc::clone(execute)
        };
        let layers = Some((self.contents_layer(programs, access)?, Some(execute)));
        Ok(Confinement { layers })
    }

    /// For a program of the system's that starts no other: the larger layer is left out.
    pub fn confine_files(&self, access: &Access) -> io::Result<Confinement> {
        let contents = self
            .is_enforced()
            .then(|| self.contents_layer(&Programs::default(), access));
        Ok(Confinement {
            layers: contents.transpose()?.map(|contents| (contents, None)),
        })
    }

    fn may_be_system_program(&self, path: &Path) -> bool {
        self.system.contains(path) && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    }

    fn execute_layer<'a>(
        &self,
        programs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> io::Result<Arc<Ruleset>> {
        let layer = Ruleset::new(EXECUTE | REFER, false)?;
        self.allow(&layer, ["/"], REFER)?;
        self.allow(&layer, self.system.executable(), EXECUTE)?;
        self.allow(&layer, programs, EXECUTE)?;
        Ok(Arc::new(layer))
    }

    fn contents_layer(&self, programs: &Programs, access: &Access) -> io::Result<Ruleset> {
        let layer = Ruleset::new(change_tree(), !access.network)?;
        for folder in &self.readable {
            layer.allow(folder, READ_FILE)?;
        }
        for device in &self.devices {
            layer.allow(device, change_file())?;
        }
        // Anyone can leave a file in /dev/shm, so it is open only to what can reach the world
        // anyway, and to Python, whose `multiprocessing` cannot start without it.
        if let Some(folder) = &self.shared_memory
            && (access.network || programs.has_python)
        {
            layer.allow(folder, change_tree())?;
        }
        if access.network {
            // Often a symlink into /run.
            self.allow(&layer, ["/etc/resolv.conf"], READ_FILE)?;
        }
        self.allow(
            &layer,
            programs.elsewhere.iter().chain(&access.read),
            READ_FILE,
        )?;
        self.allow(&layer, &access.write, change_tree())?;
        self.allow(&layer, &access.devices, change_file())?;
        Ok(layer)
    }

    fn allow(
        &self,
        layer: &Ruleset,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        rights: u64,
    ) -> io::Result<()> {
        for path in paths {
            let Some(place) = locate(&self.root_fd, path.as_ref())? else {
                continue;
            };
            // Trying a folder's rights first saves asking what kind of file it is.
            match layer.allow(&place, rights) {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    layer.allow(&place, rights & change_file())?
                }
                result => result?,
            }
        }
        Ok(())
    }
}

impl Confinement {
    pub(crate) fn allow_changes(&self, folder: impl AsFd) -> io::Result<()> {
        match &self.layers {
            Some((contents, _)) => contents.allow(folder, change_tree()),
            None => Ok(()),
        }
    }

    /// Binds the calling thread. Does not allocate.
    pub(crate) fn enforce(&self) -> io::Result<()> {
        let Some((contents, execute)) = &self.layers else {
            return Ok(());
        };
        rustix::thread::set_no_new_privs(true)?;
        // Each layer copies the rules before it, so the large one comes last.
        contents.enforce()?;
        execute.as_deref().map_or(Ok(()), Ruleset::enforce)
    }
}

/// A descriptor that only names `path`, or `None` if there is nothing to reach there.
fn locate(base: impl AsFd, path: &Path) -> io::Result<Option<OwnedFd>> {
    match openat(base, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Ok(place) => Ok(Some(place)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => Ok(None),
        Err(errno) => Err(io::Error::new(
            errno.kind(),
            format!("{}: {errno}", path.display()),
        )),
    }
}

fn locate_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> io::Result<Vec<OwnedFd>> {
    paths
        .into_iter()
        .filter_map(|path| locate(CWD, path.as_ref()).transpose())
        .collect()
}
