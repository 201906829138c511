//! Reads tar and zip archives, and single compressed files, into a [`Tree`].

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use tar::EntryType;

use crate::compression::decompress;
use crate::tree::{Tree, refuse};
use crate::{CHUNK_BYTES, FetchError};

const TAR_BLOCK: u64 = 512;
const TAR_MAGIC_AT: usize = 257;
/// The most that may describe one entry. It is held in memory.
const MOST_HEADER_BYTES: u64 = 16 << 20;
const PATH_MAX: u64 = 4096;

/// `lone_name`, unless empty, is for the contents if they turn out to be no archive.
pub(crate) fn unpack(file: File, lone_name: &str, tree: &mut Tree) -> Result<(), FetchError> {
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

fn untar(stream: impl Read, tree: &mut Tree) -> Result<(), FetchError> {
    let allowance = &Cell::new(MOST_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { stream, allowance });
    for entry in archive.entries().map_err(FetchError::damaged)? {
        allowance.set(u64::MAX);
        add_tar_entry(&mut entry.map_err(FetchError::damaged)?, tree)?;
        allowance.set(MOST_HEADER_BYTES);
    }
    Ok(())
}

fn add_tar_entry(entry: &mut tar::Entry<impl Read>, tree: &mut Tree) -> Result<(), FetchError> {
    let path = entry.path().map_err(FetchError::damaged)?.into_owned();
    let target = entry
        .link_name()
        .map_err(FetchError::damaged)?
        .unwrap_or_default()
        .into_owned();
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
        _ => tree.count_entry(),
    }
}

/// The `tar` crate would give the map of such a file's holes as part of its contents.
fn is_pax_sparse(entry: &mut tar::Entry<impl Read>) -> io::Result<bool> {
    let mut fields = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(fields.any(|field| field.key_bytes().starts_with(b"GNU.sparse.")))
}

/// A reader whose limit can be changed while another owns it.
struct Rationed<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        let too_long =
            || io::Error::other(format!("a header is over {} MiB", MOST_HEADER_BYTES >> 20));
        self.allowance.set(left.ok_or_else(too_long)?);
        Ok(length)
    }
}

fn unzip(input: BufReader<File>, tree: &mut Tree) -> Result<(), FetchError> {
    let mut archive = zip::ZipArchive::new(input).map_err(FetchError::damaged)?;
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
            let target = io::read_to_string(entry.take(PATH_MAX)).map_err(FetchError::damaged)?;
            tree.symlink(path, target.as_ref())?;
        } else {
            tree.file(path, entry.unix_mode().unwrap_or(0), &mut entry)?;
        }
    }
    Ok(())
}
