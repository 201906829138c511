//! Reads tar and zip archives, and single compressed files, into a [`UnpackedTree`].

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use tar::EntryType;

use crate::FetchError;
use crate::compression::decompress;
use crate::sizes::CHUNK_BYTES;
use crate::tree::{PATH_MAX, UnpackedTree, refuse};

const TAR_BLOCK: u64 = 512;
const TAR_MAGIC_AT: usize = 257;
/// The most that may describe one entry of a tar archive. It is held in memory.
const MOST_HEADER_BYTES: u64 = 16 << 20;
/// And the most on average, so that headers alone cannot unpack to terabytes.
const MEAN_HEADER_BYTES: u64 = 16 << 10;
/// The most that may describe all entries of a zip archive. That too is held in memory.
const MOST_INDEX_BYTES: u64 = 128 << 20;

/// `lone_name`, unless empty, is for the contents if they turn out to be no archive.
pub(crate) fn unpack(
    file: File,
    lone_name: &str,
    tree: &mut UnpackedTree,
) -> Result<(), FetchError> {
    let mut input = BufReader::with_capacity(CHUNK_BYTES, file);
    if let [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] = input.fill_buf()? {
        return unzip(input, tree);
    }
    let mut stream = decompress(input)?;
    let mut head = Vec::new();
    stream
        .by_ref()
        .take(TAR_BLOCK)
        .read_to_end(&mut head)
        .map_err(FetchError::damaged)?;
    let is_tar = head
        .get(TAR_MAGIC_AT..)
        .is_some_and(|rest| rest.starts_with(b"ustar"));
    let mut stream = head.chain(stream);
    if is_tar || lone_name.is_empty() {
        untar(stream, tree)
    } else {
        tree.file(lone_name.as_ref(), 0, &mut stream)
    }
}

fn untar(stream: impl Read, tree: &mut UnpackedTree) -> Result<(), FetchError> {
    let allowance = &Cell::new(MOST_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader { stream, allowance });
    for entry in archive.entries().map_err(FetchError::damaged)? {
        let left = allowance.replace(u64::MAX);
        let mut entry = entry.map_err(|error| unreadable(error, left, MOST_HEADER_BYTES))?;
        add_tar_entry(&mut entry, tree)?;
        allowance.set(MOST_HEADER_BYTES.min(left + MEAN_HEADER_BYTES));
    }
    Ok(())
}

fn add_tar_entry(
    entry: &mut tar::Entry<impl Read>,
    tree: &mut UnpackedTree,
) -> Result<(), FetchError> {
    let path = entry.path().map_err(FetchError::damaged)?.into_owned();
    let target = entry
        .link_name()
        .map_err(FetchError::damaged)?
        .unwrap_or_default()
        .into_owned();
    tree.expect(0, entry.size())?;
    match entry.header().entry_type() {
        EntryType::Directory => tree.folder(&path),
        EntryType::Symlink => tree.symlink(&path, &target),
        EntryType::Link => tree.hard_link(&path, &target),
        // The oldest archives mark a folder only so.
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => tree.folder(&path),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            if is_pax_sparse(entry).map_err(FetchError::damaged)? {
                return Err(refuse(
                    &path,
                    "is sparse in the pax way; repack with `tar --format=gnu`",
                ));
            }
            tree.file(
                &path,
                entry.header().mode().map_err(FetchError::damaged)?,
                entry,
            )
        }
        // Devices and pipes, which no output can hold, and notes on the archive itself.
        _ => tree.count(1, 0),
    }
}

/// The `tar` crate would give the map of such a file's holes as part of its contents.
fn is_pax_sparse(entry: &mut tar::Entry<impl Read>) -> io::Result<bool> {
    let mut fields = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(fields.any(|field| field.key_bytes().starts_with(b"GNU.sparse.")))
}

/// A reader whose limit can be changed while another owns it.
struct LimitedReader<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.unwrap_or(0));
        left.map(|_| length)
            .ok_or(io::ErrorKind::FileTooLarge.into())
    }
}

impl<R: Seek> Seek for LimitedReader<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.stream.seek(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.stream.stream_position()
    }
}

/// Why headers could not be read, when `left` remained of their `limit`.
fn unreadable(error: impl ToString, left: u64, limit: u64) -> FetchError {
    match left {
        0 => FetchError::Archive(format!(
            "its headers are past the limit of {} MiB",
            limit >> 20
        )),
        _ => FetchError::damaged(error),
    }
}

fn unzip(stream: BufReader<File>, tree: &mut UnpackedTree) -> Result<(), FetchError> {
    let allowance = &Cell::new(MOST_INDEX_BYTES);
    let archive = zip::ZipArchive::new(LimitedReader { stream, allowance });
    let left = allowance.replace(u64::MAX);
    let mut archive = archive.map_err(|error| unreadable(error, left, MOST_INDEX_BYTES))?;
    let bytes = archive.decompressed_size().unwrap_or(0).try_into();
    tree.expect(archive.len() as u64, bytes.unwrap_or(u64::MAX))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(FetchError::damaged)?;
        // Some Windows programs write their own separator.
        let name = entry
            .name()
            .map_err(FetchError::damaged)?
            .replace('\\', "/");
        let path = Path::new(&name);
        if entry.is_dir() {
            tree.folder(path)?;
        } else if entry.is_symlink() {
            let target =
                io::read_to_string(entry.take(PATH_MAX as u64)).map_err(FetchError::damaged)?;
            tree.symlink(path, target.as_ref())?;
        } else {
            tree.file(path, entry.unix_mode().unwrap_or(0), &mut entry)?;
        }
    }
    Ok(())
}
