//! Reading what an action left in its output folder.

use super::entry::Inline;
use super::{Blob, Content, Output};
use crate::Stamp;
use crate::hashing::{read_file, search_part};
use rustc_hash::FxHashMap;
use rustix::fs::{Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZeroU32;
use std::path::Path;

/// The outputs in a folder, with the contents of the small ones.
#[derive(Debug, Default)]
pub struct Captured {
    /// Sorted by path.
    pub outputs: Vec<Output>,
    /// One for each output, taken before it was read.
    pub stamps: Vec<Stamp>,
    pub(super) inline: Inline,
}

/// Is shown an output's name with that name, with each part of its content, and with its target if it
/// is a symlink.
pub type OutputSearch<'a> = &'a (dyn Fn(&str, &[u8]) + Sync);

/// Each names an output by its path in the folder.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("the output `{0}` was not made")]
    Missing(String),
    #[error("the output `{0}` is a socket, a FIFO or a device: remove it before the action ends")]
    Special(String),
    #[error("the output `{0}` has a name or a link target that is not UTF-8: rename it")]
    NotUtf8(String),
    #[error("the output `{0}` lies outside the output folder, or behind a symlink")]
    Outside(String),
    #[error("cannot read the output `{path}`: {source}")]
    Io { path: String, source: io::Error },
}

/// Reads everything beneath `folder`, or only the named files and folders. Follows no symlink.
pub fn capture(folder: &Path, only: Option<&[String]>) -> Result<Captured, CaptureError> {
    capture_and_search(folder, only, &|_, _| {})
}

/// As [`capture`], and searches the outputs in the same reading.
pub fn capture_and_search(
    folder: &Path,
    only: Option<&[String]>,
    search: OutputSearch<'_>,
) -> Result<Captured, CaptureError> {
    let mut walk = Walk {
        folder,
        search,
        pending: Vec::new(),
        found: Vec::new(),
        linked: FxHashMap::default(),
        inline: Inline::default(),
    };
    match only {
        None => walk.pending.push(String::new()),
        Some(names) => {
            for name in names {
                walk.pending.push(plain_path(folder, name)?);
            }
        }
    }
    while let Some(path) = walk.pending.pop() {
        walk.visit(path)?;
    }
    walk.found.sort_unstable_by(|a, b| a.0.path.cmp(&b.0.path));
    walk.found.dedup_by(|a, b| a.0.path == b.0.path);
    walk.number_links();
    let (outputs, stamps) = walk.found.into_iter().unzip();
    Ok(Captured {
        outputs,
        stamps,
        inline: walk.inline,
    })
}

/// A declared name without its `./` and spare slashes.
fn plain_path(folder: &Path, name: &str) -> Result<String, CaptureError> {
    let mut path = String::new();
    for part in name.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." || (!path.is_empty() && folder.join(&path).is_symlink()) {
            return Err(CaptureError::Outside(name.into()));
        }
        path = join(&path, part);
    }
    Ok(path)
}

fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.into(),
        _ => format!("{folder}/{name}"),
    }
}

fn unreadable<E: Into<io::Error>>(path: &str) -> impl Fn(E) -> CaptureError {
    move |error| CaptureError::Io {
        path: if path.is_empty() { "." } else { path }.into(),
        source: error.into(),
    }
}

struct Walk<'a> {
    folder: &'a Path,
    search: OutputSearch<'a>,
    pending: Vec<String>,
    found: Vec<(Output, Stamp)>,
    /// The files that have several names, by device and inode, each with the names seen so far.
    linked: FxHashMap<(u64, u64), (Blob, BTreeSet<String>)>,
    inline: Inline,
}

impl Walk<'_> {
    fn visit(&mut self, path: String) -> Result<(), CaptureError> {
        let full = match path.as_str() {
            // Without a trailing slash, which would follow a symlink.
            "" => self.folder.components().collect(),
            path => self.folder.join(path),
        };
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&full, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(Errno::LOOP) if path.is_empty() => return Err(CaptureError::Outside(".".into())),
            Err(Errno::LOOP) => return self.symlink(path, &full),
            Err(Errno::NOENT) if path.is_empty() => return Ok(()),
            Err(Errno::NOENT | Errno::NOTDIR) => return Err(CaptureError::Missing(path)),
            Err(Errno::NXIO) => return Err(CaptureError::Special(path)),
            Err(error) => return Err(unreadable(&path)(error)),
        };
        let stat = rustix::fs::fstat(&file).map_err(unreadable(&path))?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.list(path, file, &stat),
            _ if path.is_empty() => Err(unreadable(&path)(Errno::NOTDIR)),
            FileType::RegularFile => {
                let stamp = Stamp::aged(stat.st_size as u64, || Stamp::from_stat(&stat));
                let blob = (self.read_once(&path, &file, &stat)).map_err(unreadable(&path))?;
                let content = Content::file(blob.digest, blob.size, stat.st_mode);
                self.add(path, content, stamp);
                Ok(())
            }
            _ => Err(CaptureError::Special(path)),
        }
    }

    fn add(&mut self, path: String, content: Content, stamp: Stamp) {
        (self.search)(&path, format!("/{path}").as_bytes());
        self.found.push((Output { path, content }, stamp));
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between architectures"
    )]
    fn read_once(&mut self, path: &str, file: &File, stat: &Stat) -> io::Result<Blob> {
        let inode = (stat.st_dev as u64, stat.st_ino as u64);
        let blob = match self.linked.get(&inode) {
            Some((blob, _)) => *blob,
            None => self.read(path, file, stat.st_size as u64)?,
        };
        if stat.st_nlink > 1 {
            let (_, names) = self.linked.entry(inode).or_insert((blob, BTreeSet::new()));
            names.insert(path.to_owned());
        }
        Ok(blob)
    }

    /// Numbers the files that have several names among the outputs, in the order of their paths.
    fn number_links(&mut self) {
        let names = self.linked.values().map(|(_, names)| names);
        let files = BTreeSet::from_iter(names.filter(|it| it.len() > 1));
        for (names, number) in files.into_iter().zip(1..) {
            for name in names {
                let at = self.found.partition_point(|it| it.0.path < *name);
                if let Content::File { inode, .. } = &mut self.found[at].0.content {
                    *inode = NonZeroU32::new(number);
                }
            }
        }
    }

    fn read(&mut self, path: &str, mut file: &File, size: u64) -> io::Result<Blob> {
        if !self.inline.has_room(size) {
            let search = |part: &[u8]| (self.search)(path, part);
            let digest = read_file(file, size, |offset, part| {
                search_part(file, offset, part, &search)
            })?;
            return Ok(Blob { digest, size });
        }
        let mut bytes = vec![0; size as usize];
        file.read_exact(&mut bytes)?;
        (self.search)(path, &bytes);
        Ok(self.inline.add(bytes))
    }

    fn symlink(&mut self, path: String, full: &Path) -> Result<(), CaptureError> {
        let stat = rustix::fs::lstat(full).map_err(unreadable(&path))?;
        let target = fs::read_link(full).map_err(unreadable(&path))?;
        let Ok(target) = target.into_os_string().into_string() else {
            return Err(CaptureError::NotUtf8(path));
        };
        (self.search)(&path, target.as_bytes());
        self.add(path, Content::Symlink { target }, Stamp::from_stat(&stat));
        Ok(())
    }

    fn list(&mut self, path: String, folder: File, stat: &Stat) -> Result<(), CaptureError> {
        let before = self.pending.len();
        for child in Dir::new(folder).map_err(unreadable(&path))? {
            let child = child.map_err(unreadable(&path))?;
            match child.file_name().to_str() {
                Ok("." | "..") => {}
                Ok(name) => self.pending.push(join(&path, name)),
                Err(_) => {
                    let name = child.file_name().to_string_lossy();
                    return Err(CaptureError::NotUtf8(join(&path, &name)));
                }
            }
        }
        // A folder inherits the set-group-id bit from the one that it is made in.
        let above = rustix::fs::stat(self.folder).map_or(0, |it| it.st_mode);
        let mode = stat.st_mode & Content::MODE_BITS & !(above & Mode::SGID.bits());
        if !path.is_empty() && (self.pending.len() == before || mode != Content::EXECUTABLE) {
            self.add(path, Content::Folder { mode }, Stamp::from_stat(stat));
        }
        Ok(())
    }
}
