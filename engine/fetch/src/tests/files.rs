use std::fs;

use graph_kdl::{Checksum, Fetch};

use super::{Workspace, declare};
use crate::file_name;
use crate::source::{SourceLocation, is_file_name};

/// Of `abc`, from FIPS 180.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn a_path_and_a_file_url_are_copied() {
    for url in [
        "a b.txt",
        "ROOT/a b.txt",
        "file://ROOT/a%20b.txt",
        "file://localhostROOT/a b.txt",
    ] {
        let mut workspace = Workspace::new();
        fs::write(workspace.at("a b.txt"), "abc").unwrap();
        let url = url.replace("ROOT", workspace.root.path().to_str().unwrap());
        let checksum = Some(Checksum::Sha256(SHA256.into()));
        workspace
            .fetch(&Fetch {
                checksum,
                ..declare(&url, b"")
            })
            .unwrap();
        assert_eq!(workspace.read("out/a b.txt"), "abc");
    }
}

#[test]
fn a_wrong_or_missing_hash_gives_the_text_to_paste() {
    let mut workspace = Workspace::new();
    fs::write(workspace.at("file"), "abc").unwrap();
    for checksum in [None, Some(Checksum::Sha256("0".repeat(64)))] {
        let error = workspace
            .fetch(&Fetch {
                checksum,
                ..declare("file", b"")
            })
            .unwrap_err();
        assert!(
            error.to_string().ends_with(&format!("sha256=\"{SHA256}\"")),
            "{error}"
        );
        assert!(!error.is_infrastructure());
    }
}

#[test]
fn what_cannot_be_fetched_says_why() {
    for (url, reason) in [
        ("missing", "cannot fetch missing: No such file"),
        (".", "not a regular file"),
        ("ftp://127.0.0.1/x", "cannot fetch over `ftp`"),
        ("http://", "malformed"),
        ("http://localhost:pass/word@localhost/x", "malformed"),
    ] {
        let error = Workspace::new().fetch(&declare(url, b"")).unwrap_err();
        assert!(error.to_string().contains(reason), "{url}: {error}");
    }
}

#[test]
fn the_name_is_the_last_segment_and_stays_inside() {
    for (url, unpack, name) in [
        (
            "https://localhost/a/b%20c.img?token=1/2#top",
            false,
            "b c.img",
        ),
        ("https://localhost/镜像 1.img", false, "镜像 1.img"),
        ("https://localhost/..%2F..%2Fx", false, "x"),
        ("https://localhost/%2E%2E", false, "download"),
        ("https://me:secret@localhost", false, "download"),
        ("disk.img.xz", false, "disk.img.xz"),
        ("disk.img.xz", true, "disk.img"),
        ("...gz", true, ""),
        ("source.tar.gz", true, ""),
    ] {
        assert_eq!(
            file_name(&Fetch {
                unpack,
                ..declare(url, b"")
            }),
            name,
            "{url}"
        );
    }
}

#[test]
fn any_url_gives_one_safe_name_and_shows_no_password() {
    let pieces = [
        "h", ":", "1", "/", "..", "%2F", "%00", "%", "?", "#", "[", " ", "字", ".gz",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let rest: String = (0..random.usize(..7))
            .filter_map(|_| random.choice(pieces))
            .collect();
        let url = format!("https://me:secret@{rest}");
        let name = file_name(&declare(&url, b""));
        assert!(is_file_name(&name) && !name.contains('/'), "{url}");
        if let Ok(source) = SourceLocation::parse(&url) {
            assert!(!source.to_string().contains("secret"), "{url}");
            accepted += 1;
        }
    }
    assert!(accepted > 100, "{accepted}");
}
