//! What an action may read and write, as one layer of Landlock rules.
//!
//! The kernel must read a file to execute it, so what may be read may be started.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};

use crate::landlock::{ABI, READ_FILE, Ruleset, change_file, change_tree};
use crate::system::{DEVICES, SystemFolders};

/// `V9FS_MAGIC`, as on WSL2's Windows drives.
const NINE_P: u64 = 0x0102_1997;

/// Whether this kernel can confine actions. Before ABI 2, no file could move between folders.
pub fn landlock_is_enforced() -> bool {
    *ABI >= 2
}

/// What one action may use, beside the system's folders.
///
/// Paths are absolute, and name files or folders. Symlinks are followed, and what is missing is
/// skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// May be read and executed.
    pub read: Vec<PathBuf>,
    /// May be changed too.
    pub write: Vec<PathBuf>,
    /// May be read, written and controlled, such as `/dev/kvm` or a serial line, but not removed.
    pub devices: Vec<PathBuf>,
    /// Whether TCP may be used. Kernels before Linux 6.7 cannot deny it.
    pub network: bool,
    /// Whether `/dev/shm` may be used, where anyone can leave a file.
    pub shared_memory: bool,
}

/// The rules that all actions of one workspace share.
pub struct Sandbox {
    readable: Vec<OwnedFd>,
    devices: Vec<OwnedFd>,
    shared_memory: Option<OwnedFd>,
    /// On 9p, a rule holds only while its file stays open.
    keeps_files_open: bool,
}

/// The rules for one action, ready to bind each of its processes.
pub struct Confinement {
    /// `None` where the kernel has no Landlock.
    layer: Option<Ruleset>,
    _open: Vec<OwnedFd>,
}

impl Sandbox {
    pub fn new(root: &Path, system: &SystemFolders) -> io::Result<Self> {
        Ok(Self {
            readable: locate_all(system.readable())?,
            devices: locate_all(DEVICES)?,
            shared_memory: locate_all(system.shared_memory())?.pop(),
            keeps_files_open: rustix::fs::statfs(root)?.f_type as u64 == NINE_P,
        })
    }

    pub fn confine(&self, rules: &Rules) -> io::Result<Confinement> {
        let mut open = Vec::new();
        if !landlock_is_enforced() {
            return Ok(Confinement {
                layer: None,
                _open: open,
            });
        }
        let layer = Ruleset::new(change_tree(), !rules.network)?;
        for folder in &self.readable {
            layer.allow(folder, READ_FILE)?;
        }
        for device in &self.devices {
            layer.allow(device, change_file())?;
        }
        for folder in self.shared_memory.iter().filter(|_| rules.shared_memory) {
            layer.allow(folder, change_tree())?;
        }
        // Often a symlink into /run.
        let resolver = rules.network.then_some(Path::new("/etc/resolv.conf"));
        let read = rules.read.iter().map(PathBuf::as_path).chain(resolver);
        let write = rules.write.iter().map(|path| (&**path, change_tree()));
        let devices = rules.devices.iter().map(|path| (&**path, change_file()));
        for (path, rights) in read
            .map(|path| (path, READ_FILE))
            .chain(write)
            .chain(devices)
        {
            let Some(place) = locate(path)? else { continue };
            // Trying a folder's rights first saves asking what kind of file it is.
            match layer.allow(&place, rights) {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    layer.allow(&place, rights & change_file())?;
                }
                result => result?,
            }
            open.extend(self.keeps_files_open.then_some(place));
        }
        Ok(Confinement {
            layer: Some(layer),
            _open: open,
        })
    }
}

impl Confinement {
    pub(crate) fn allow_changes(&self, folder: impl AsFd) -> io::Result<()> {
        (self.layer.iter()).try_for_each(|layer| layer.allow(&folder, change_tree()))
    }

    /// Binds the calling thread. Does not allocate.
    pub(crate) fn enforce(&self) -> io::Result<()> {
        let Some(layer) = &self.layer else {
            return Ok(());
        };
        set_no_new_privs(true)?;
        // Landlock keeps a process out of the memory and variables of those outside its sandbox,
        // where other targets' secrets are. Each of these would let root past that.
        if geteuid().is_root() {
            let mut own = capabilities(None)?;
            let prying =
                CapabilitySet::SYS_ADMIN | CapabilitySet::PERFMON | CapabilitySet::SYS_PTRACE;
            for set in [&mut own.effective, &mut own.permitted, &mut own.inheritable] {
                set.remove(prying);
            }
            set_capabilities(None, own)?;
        }
        layer.enforce()
    }
}

/// A descriptor that only names `path`, or `None` if there is nothing to reach there.
fn locate(path: &Path) -> io::Result<Option<OwnedFd>> {
    match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Ok(place) => Ok(Some(place)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => Ok(None),
        Err(errno) => Err(io::Error::new(
            errno.kind(),
            format!("{}: {errno}", path.display()),
        )),
    }
}

fn locate_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> io::Result<Vec<OwnedFd>> {
    (paths.into_iter())
        .filter_map(|path| locate(path.as_ref()).transpose())
        .collect()
}
