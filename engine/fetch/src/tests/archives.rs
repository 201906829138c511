use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use graph_kdl::Fetch;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType::{self, Char, Directory, GNULongName, Link, Regular, Symlink, XHeader};
use zip::write::SimpleFileOptions;

use super::{Workspace, declare};
use crate::FetchError;
use crate::tree::UnpackedTree;

/// A kind, a name, and the contents or the link's target. Names are written unchecked, and a
/// file is executable if it starts with `#!`.
type ArchiveEntry<'a> = (EntryType, &'a str, &'a str);

fn tar(entries: &[ArchiveEntry]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (contents, target) = if [Link, Symlink].contains(&kind) {
            ("", text)
        } else {
            (text, "")
        };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(if text.starts_with("#!") {
            0o4555
        } else {
            0o400
        });
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(entries: &[ArchiveEntry]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(kind, name, text) in entries {
        let mode = if text.starts_with("#!") { 0o555 } else { 0o400 };
        let options = SimpleFileOptions::default().unix_permissions(mode);
        match kind {
            Directory => writer.add_directory(name, options).unwrap(),
            Symlink => writer.add_symlink(name, text, options).unwrap(),
            _ => {
                writer.start_file(name, options).unwrap();
                writer.write_all(text.as_bytes()).unwrap();
            }
        }
    }
    writer.finish().unwrap().into_inner()
}

fn compress(format: &str, bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    match format {
        "gz" => {
            _ = flate2::read::GzEncoder::new(bytes, Default::default()).read_to_end(&mut packed)
        }
        "bz2" => {
            _ = bzip2::read::BzEncoder::new(bytes, Default::default()).read_to_end(&mut packed)
        }
        "zst" => {
            packed.extend(b"\x50\x2a\x4d\x18\x04\0\0\0skip");
            packed.extend(compress_to_vec(bytes, CompressionLevel::Fastest));
        }
        _ => {
            let options = lzma_rust2::XzOptions::with_preset(0);
            let mut writer = lzma_rust2::XzWriter::new(&mut packed, options).unwrap();
            writer.write_all(bytes).unwrap();
            writer.finish().unwrap();
        }
    }
    packed
}

impl Workspace {
    fn unpack(&mut self, name: &str, archive: &[u8]) -> Result<(), FetchError> {
        fs::write(self.at(name), archive).unwrap();
        self.fetch(&Fetch {
            unpack: true,
            ..declare(name, archive)
        })
    }
}

#[test]
fn every_format_gives_the_same_tree() {
    let entries = [
        (Regular, "./top/bin/run", "#!/bin/sh"),
        (Regular, "top/说明 1", "text"),
        (Directory, "top/empty", ""),
        (Symlink, "top/link", "/absolute"),
    ];
    let plain = tar(&entries);
    // In two streams, as parallel compressors write them.
    let (front, back) = plain.split_at(700);
    let packed = ["gz", "xz", "zst", "bz2"]
        .map(|format| [compress(format, front), compress(format, back)].concat());
    for archive in packed.iter().chain([&plain, &zip(&entries)]) {
        let mut workspace = Workspace::new();
        workspace.unpack("archive", archive).unwrap();
        let mode = |name| workspace.at(name).metadata().unwrap().mode() & 0o7700;
        assert_eq!(
            [mode("out/top/bin/run"), mode("out/top/说明 1")],
            [0o700, 0o600]
        );
        assert_eq!(workspace.read("out/top/说明 1"), "text");
        assert!(workspace.at("out/top/empty").is_dir());
        assert_eq!(
            workspace.at("out/top/link").read_link().unwrap(),
            Path::new("/absolute")
        );
    }
}

#[test]
fn one_compressed_file_loses_its_extension() {
    let image = format!("boot{}", "\0".repeat(200_000));
    let mut workspace = Workspace::new();
    workspace
        .unpack("disk.img.gz", &compress("gz", image.as_bytes()))
        .unwrap();
    assert!(workspace.read("out/disk.img") == image);
}

#[test]
fn zeros_after_a_stream_are_padding_and_anything_else_is_damage() {
    for format in ["gz", "bz2", "xz"] {
        let (name, packed) = (format!("disk.{format}"), compress(format, b"boot"));
        let mut workspace = Workspace::new();
        let padded = [&packed[..], &[0; 20_000]].concat();
        workspace.unpack(&name, &padded).unwrap();
        assert_eq!(workspace.read("out/disk"), "boot");
        let damaged = [&padded[..], b"and more than zeros"].concat();
        assert!(
            Workspace::new().unpack(&name, &damaged).is_err(),
            "{format}"
        );
    }
}

#[test]
fn a_later_entry_replaces_a_symlink_and_devices_are_left_out() {
    let mut workspace = Workspace::new();
    fs::write(workspace.at("victim"), "safe").unwrap();
    let entries = [
        (Symlink, "a", "../victim"),
        (Regular, "a", "new"),
        (Link, "a", "a"),
        (Link, "b", "a"),
        (Char, "null", ""),
    ];
    workspace.unpack("archive", &tar(&entries)).unwrap();
    assert_eq!(
        ["victim", "out/a", "out/b"].map(|name| workspace.read(name)),
        ["safe", "new", "new"]
    );
    assert!(!workspace.at("out/null").exists());
}

#[test]
fn nothing_outside_is_touched() {
    let mut workspace = Workspace::new();
    let victim = workspace.at("victim");
    fs::write(&victim, "safe").unwrap();
    let up = (Symlink, "up", "..");
    for archive in [
        tar(&[(Regular, "fine", ""), (Regular, "../victim", "x")]),
        zip(&[(Regular, victim.to_str().unwrap(), "x")]),
        zip(&[(Regular, "..\\victim", "x")]),
        tar(&[up, (Regular, "up/victim", "x")]),
        zip(&[up, (Regular, "up/victim", "x")]),
        tar(&[(Directory, "up", ""), up, (Regular, "up/victim", "x")]),
        tar(&[(Symlink, ".", ".."), (Regular, "victim", "x")]),
        tar(&[(Link, "copy", "../victim")]),
        tar(&[up, (Link, "copy", "up/victim")]),
    ] {
        let error = workspace.unpack("archive", &archive).unwrap_err();
        assert!(error.to_string().contains("the entry \""), "{error}");
        assert_eq!(workspace.read("victim"), "safe");
    }
}

#[test]
fn what_cannot_be_read_in_full_is_refused() {
    let whole = tar(&[(Regular, "file", &"x".repeat(2000))]);
    let long_name = "x".repeat(17 << 20);
    let notes = (EntryType::XGlobalHeader, "notes", &long_name[..9 << 20]);
    let named = |name| tar(&[(GNULongName, "name", name), (Regular, "file", "")]);
    let mut promise = tar::Header::new_gnu();
    promise.set_size(1 << 40);
    promise.set_cksum();
    for (archive, reason) in [
        (&b"<html>Not found</html>"[..], "is not tar, zip"),
        (&whole[..1500], "damaged"),
        (&compress("gz", &whole)[..40], "damaged"),
        (&named(&long_name), "limit of 16 MiB"),
        (&tar(&[notes, notes]), "limit of 16 MiB"),
        (&named(&long_name[..5000]), "x…\" is past the limit"),
        (&named(&"a/".repeat(300)), "limit of 256 levels"),
        (promise.as_bytes(), "limit of 64 GiB"),
        (
            &tar(&[
                (XHeader, "pax", "22 GNU.sparse.major=1\n"),
                (Regular, "file", ""),
            ]),
            "sparse",
        ),
    ] {
        let error = Workspace::new()
            .unpack("archive.tar.gz", archive)
            .unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn size_and_entries_are_limited() {
    let archive = tar(&[
        (Regular, "a/b", "12345"),
        (Link, "c", "a/b"),
        (Directory, "a", ""),
    ]);
    for (most_bytes, most_entries, fits) in [(10, 4, true), (9, 4, false), (10, 3, false)] {
        let (workspace, out) = (Workspace::new(), tempfile::tempdir().unwrap());
        fs::write(workspace.at("archive"), &archive).unwrap();
        let mut tree = UnpackedTree::new(out.path(), most_bytes, most_entries, &|| false);
        let result =
            crate::unpack::unpack(File::open(workspace.at("archive")).unwrap(), "", &mut tree);
        assert_eq!(result.is_ok(), fits, "{result:?}");
    }
}

#[test]
fn a_damaged_archive_is_unpacked_or_refused_and_is_never_the_disks_fault() {
    let entries = [
        (Regular, "a/file", "text, text, and text"),
        (Symlink, "a/up", "../.."),
        (Directory, "b", ""),
    ];
    let plain = tar(&entries);
    let packed = ["gz", "xz", "zst", "bz2"].map(|format| compress(format, &plain));
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for archive in packed.iter().chain([&plain, &zip(&entries)]) {
        for _ in 0..150 {
            let mut archive = archive.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..archive.len());
                archive[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            if let Err(error) = Workspace::new().unpack("archive", &archive) {
                assert!(matches!(error, FetchError::Archive(_)), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 300, "{refused}");
}
