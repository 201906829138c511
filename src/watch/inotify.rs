//! Folders watched by name. One folder may have several names, through symlinks.

use graph_plan::layout::{join, on_disk};
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub(super) const ARRIVES: ReadFlags = ReadFlags::CREATE.union(ReadFlags::MOVED_TO);

pub(super) struct Inotify {
    queue: OwnedFd,
    wanted: WatchFlags,
    names: FxHashMap<i32, Vec<String>>,
}

#[derive(PartialEq)]
pub(super) enum Notice {
    /// The queue has overflowed.
    Lost,
    Path(String, ReadFlags),
}

impl Inotify {
    pub(super) fn new(wanted: WatchFlags) -> io::Result<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        Ok(Self {
            queue: queue.map_err(|error| exhausted(error, "max_user_instances"))?,
            wanted: wanted | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR,
            names: FxHashMap::default(),
        })
    }

    /// Returns whether the folder was not watched under this name before. One that is missing or
    /// cannot be read is passed over: its parent tells when that changes.
    pub(super) fn watch(&mut self, folder: &str) -> io::Result<bool> {
        let names = match inotify::add_watch(&self.queue, on_disk(folder), self.wanted) {
            Ok(watch) => self.names.entry(watch).or_default(),
            Err(error @ (Errno::NOSPC | Errno::NOMEM)) => {
                return Err(exhausted(error, "max_user_watches"));
            }
            Err(_) => return Ok(false),
        };
        let is_new = !names.iter().any(|name| name == folder);
        names.extend(is_new.then(|| folder.to_owned()));
        Ok(is_new)
    }

    /// Empties the queue, without waiting.
    pub(super) fn notices(&mut self) -> io::Result<Vec<Notice>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut notices) = (Reader::new(&self.queue, &mut buffer), Vec::new());
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(notices),
                event => event?,
            };
            let (what, name) = (event.events(), event.file_name().unwrap_or_default());
            if what.contains(ReadFlags::QUEUE_OVERFLOW) {
                notices.push(Notice::Lost);
            } else if what.contains(ReadFlags::IGNORED) {
                self.names.remove(&event.wd());
            } else {
                let folders = self.names.get(&event.wd()).into_iter().flatten();
                notices.extend(
                    folders.map(|it| Notice::Path(join(it, &name.to_string_lossy()), what)),
                );
            }
        }
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

fn exhausted(error: Errno, setting: &str) -> io::Error {
    io::Error::other(format!(
        "cannot watch for changes: {error}; raise `fs.inotify.{setting}` with sysctl"
    ))
}
