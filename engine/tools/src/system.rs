//! A fingerprint of what is installed, for the actions that cannot be traced.

use crate::finder::{answer, file_name};
use crate::listing::{FolderTree, digest_of_listing, digest_of_names, entries};
use graph_cache::Digest;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The system's packages, and what `make install` has added.
pub struct Packages {
    pub digest: Digest,
    /// Paths, present or absent, whose change may alter the digest.
    pub watched: Vec<PathBuf>,
}

/// Of the system whose top folder is `root`.
pub fn installed_packages(root: &Path) -> Packages {
    let mut watched = Vec::new();
    let packages = packages(root, &mut watched);
    let (local, loader) = (
        local_installs(&root.join("usr/local")),
        loader_settings(root),
    );
    let mut searched = searched_folders(root);
    // /bin is usually a link to /usr/bin.
    searched.retain(|folder| !folder.is_symlink());
    let listings = Vec::from_iter(searched.iter().map(|it| digest_of_listing(it)));
    let digest = Digest::of_value(&(packages, listings, local.digest(), loader.digest()));
    watched.extend(searched);
    watched.extend(local.watched().chain(loader.watched()));
    Packages { digest, watched }
}

/// Names and versions alone, so that two machines with the same packages agree.
fn packages(root: &Path, watched: &mut Vec<PathBuf>) -> Digest {
    let mut present = |path: &str| {
        let path = root.join(path);
        path.exists().then(|| watched.push(path.clone()))?;
        Some(path)
    };
    if let Some(status) = present("var/lib/dpkg/status") {
        let fields = ["Package:", "Architecture:", "Version:"];
        return records(&status, &fields, |record| {
            let is_state = |line: &&str| line.starts_with("Status:");
            let state = record.lines().find(is_state).unwrap_or_default();
            !state.ends_with("config-files") && !state.ends_with("not-installed")
        });
    }
    if let Some(installed) = present("lib/apk/db/installed") {
        return records(&installed, &["P:", "A:", "V:"], |_| true);
    }
    if let Some(local) = present("var/lib/pacman/local") {
        return digest_of_names(&local);
    }
    let databases = ["var/lib/rpm", "usr/lib/sysimage/rpm"]
        .into_iter()
        .flat_map(|folder| ["rpmdb.sqlite", "Packages.db", "Packages"].map(|file| [folder, file]));
    if databases
        .filter_map(|path| present(&path.join("/")))
        .count()
        > 0
        && let Ok(listing) = answer(Command::new(root.join("usr/bin/rpm")).arg("-qa"))
    {
        let mut packages: Vec<_> = listing.lines().collect();
        packages.sort_unstable();
        return Digest::of_value(&packages);
    }
    Digest::default()
}

/// Digests some fields of each paragraph of a package database, in whatever order they stand.
fn records(database: &Path, fields: &[&str], installed: fn(&str) -> bool) -> Digest {
    let bytes = fs::read(database).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let wanted = |line: &&str| fields.iter().any(|field| line.starts_with(field));
    let mut records: Vec<Vec<_>> = (text.split("\n\n").filter(|record| installed(record)))
        .map(|record| record.lines().filter(wanted).collect())
        .collect();
    records.retain(|record| !record.is_empty());
    records.sort_unstable();
    Digest::of_value(&records)
}

/// The folders that hold libraries under a prefix: `lib`, `lib64` and such as `lib/x86_64-linux-gnu`.
fn library_folders(prefix: &Path) -> Vec<PathBuf> {
    let plain = ["lib", "lib64"].map(|name| prefix.join(name));
    let mut folders = entries(&plain[0]);
    folders.retain(|folder| file_name(folder).contains("-linux-"));
    folders.extend(plain);
    folders
}

/// Where `make install` writes with the prefix /usr. They are too large for a stamp of each file,
/// but `install` replaces a file, which changes its folder's.
fn searched_folders(root: &Path) -> Vec<PathBuf> {
    let mut folders = library_folders(&root.join("usr"));
    folders
        .extend(["bin", "usr/bin", "usr/include", "etc/alternatives"].map(|name| root.join(name)));
    folders
}

/// What compilers, the loader, pkg-config, CMake and aclocal find under /usr/local unasked.
fn local_installs(local: &Path) -> FolderTree {
    let mut whole = ["include", "share/pkgconfig", "share/cmake", "share/aclocal"]
        .map(|name| local.join(name))
        .to_vec();
    let libraries = library_folders(local);
    for folder in &libraries {
        // The stamp of the folder tells when one of these appears.
        let inner = ["pkgconfig", "cmake"].map(|name| folder.join(name));
        whole.extend(inner.into_iter().filter(|it| it.is_dir()));
    }
    let whole = whole.into_iter().map(|folder| (folder, usize::MAX));
    FolderTree::of(
        local,
        whole.chain(libraries.into_iter().map(|folder| (folder, 1))),
    )
}

/// What decides which shared libraries a program gets.
fn loader_settings(root: &Path) -> FolderTree {
    let files = ["ld.so.cache", "ld.so.conf", "ld.so.preload"].map(|name| (name, 0));
    let places = files.into_iter().chain([("ld.so.conf.d", 1)]);
    FolderTree::of(
        root,
        places.map(|(name, depth)| (root.join("etc").join(name), depth)),
    )
}
