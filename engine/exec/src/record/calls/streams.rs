//! A call's descriptors: what it inherits, and what it prints.

use super::{CallId, Calls};
use graph_trace::Tid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags};
use std::fs;

/// A call that prints more just runs.
const MOST_PRINTED: usize = 64 << 20;
/// The device number of `/dev/null`.
const NULL: u64 = 0x103;

/// Tells one open file from another.
#[derive(Clone, Copy)]
struct OpenFile {
    inode: (u64, u64),
    kind: FileType,
    is_null: bool,
    /// Of a regular file.
    size: Option<u64>,
}

impl PartialEq for OpenFile {
    fn eq(&self, other: &Self) -> bool {
        self.inode == other.inode
    }
}

impl OpenFile {
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between architectures"
    )]
    fn at(thread: Tid, descriptor: i32) -> Option<Self> {
        let stat = rustix::fs::stat(format!("/proc/{thread}/fd/{descriptor}")).ok()?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        let is_null = kind == FileType::CharacterDevice && stat.st_rdev as u64 == NULL;
        Some(Self {
            inode: (stat.st_dev as u64, stat.st_ino as u64),
            kind,
            is_null,
            size: (kind == FileType::RegularFile).then_some(stat.st_size as u64),
        })
    }
}

/// A call's standard output and error.
pub(super) struct Streams {
    opened: [OpenFile; 2],
    /// In order, each with its descriptor.
    pub printed: Vec<(i32, Vec<u8>)>,
    size: usize,
}

impl Streams {
    /// The error says why the call just runs. `jobserver` are the descriptors that it may inherit.
    pub(super) fn of(process: Tid, jobserver: &[i32]) -> Result<Self, &'static str> {
        let inherited = fs::read_dir(format!("/proc/{process}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        let mut numbers = inherited.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok());
        // Cargo passes copies of the jobserver's descriptors too.
        let pipes = Vec::from_iter(
            jobserver
                .iter()
                .filter_map(|&it| OpenFile::at(process, it))
                .filter(|it| it.kind == FileType::Fifo),
        );
        let is_jobserver =
            |number| OpenFile::at(process, number).is_some_and(|it| pipes.contains(&it));
        if numbers.any(|number| number > 2 && !is_jobserver(number)) {
            return Err("it inherits a descriptor");
        } else if !has_empty_stdin(process) {
            return Err("it is given something on its standard input");
        }
        // A program prints otherwise to a terminal.
        let plain = |number| {
            OpenFile::at(process, number)
                .filter(|it| it.is_null || it.kind != FileType::CharacterDevice)
        };
        let opened = plain(1).zip(plain(2)).ok_or("it prints to a terminal")?;
        Ok(Self {
            opened: opened.into(),
            printed: Vec::new(),
            size: 0,
        })
    }

    /// What is printed where cannot be told apart alike in every arrangement, so a key holds this.
    pub(super) fn arrangement(&self) -> [bool; 5] {
        let [out, error] = self.opened;
        let can_seek = [out.size.is_some(), error.size.is_some()];
        [
            out == error,
            out.is_null,
            error.is_null,
            can_seek[0],
            can_seek[1],
        ]
    }

    pub(super) fn go_to(&self, inode: (u64, u64)) -> bool {
        self.opened.iter().any(|it| it.inode == inode)
    }

    /// Whether a write of `count` bytes, which has left a file `now`, went to its end. A replay can
    /// only add to it.
    fn has_grown(&mut self, now: OpenFile, count: usize) -> bool {
        let mut same = self.opened.iter_mut().filter(|it| **it == now);
        same.all(|it| std::mem::replace(it, now).size.map(|it| it + count as u64) == now.size)
    }

    /// The call's descriptor for the file that a thread has open under `number`.
    fn descriptor_of(&self, opened: OpenFile, number: i32) -> Option<i32> {
        let candidates = if number == 2 { [2, 1] } else { [1, 2] };
        candidates
            .into_iter()
            .find(|&it| self.opened[it as usize - 1] == opened && !opened.is_null)
    }
}

/// It is `/dev/null`, or a pipe that nothing will ever come out of, as make gives its jobs.
fn has_empty_stdin(process: Tid) -> bool {
    let is_spent = || {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(format!("/proc/{process}/fd/0"), flags, Mode::empty()).ok()?;
        let mut events = [PollFd::new(&pipe, PollFlags::IN)];
        poll(&mut events, Some(&Timespec::default())).ok()?;
        Some(events[0].revents() == PollFlags::HUP)
    };
    OpenFile::at(process, 0)
        .is_some_and(|it| it.is_null || it.kind == FileType::Fifo && is_spent() == Some(true))
}

impl Calls {
    pub(crate) fn is_listening(&self, call: Option<CallId>, thread: Tid, number: i32) -> bool {
        let Some(opened) = call.and_then(|_| OpenFile::at(thread, number)) else {
            return false;
        };
        self.chain(call)
            .any(|(_, call)| call.streams.descriptor_of(opened, number).is_some())
    }

    pub(crate) fn printed(
        &mut self,
        call: Option<CallId>,
        thread: Tid,
        number: i32,
        bytes: Option<&[u8]>,
    ) {
        let Some(opened) = OpenFile::at(thread, number) else {
            return;
        };
        self.for_each_around(call, |call| {
            let streams = &mut call.streams;
            let Some(descriptor) = streams.descriptor_of(opened, number) else {
                return;
            };
            let Some(bytes) = bytes.filter(|it| streams.size + it.len() <= MOST_PRINTED) else {
                return call.spoilt = Some("what it printed could not be kept");
            };
            if !streams.has_grown(opened, bytes.len()) {
                return call.spoilt = Some("it printed into a file, and not only at its end");
            }
            streams.size += bytes.len();
            match streams.printed.last_mut() {
                Some((last, earlier)) if *last == descriptor => earlier.extend(bytes),
                _ => streams.printed.push((descriptor, bytes.to_vec())),
            }
        });
    }
}
