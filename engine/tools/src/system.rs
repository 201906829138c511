//! What every action has: the standard utilities, and the system's folders to read.

use crate::Tool;
use crate::finder::{answer, file_name, is_executable};
use crate::listing::{Tree, digest_of_names, entries};
use graph_cache::Digest;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const UTILITIES: &str = "[ awk base64 basename bash bc cat chgrp chmod chown cksum cmp comm cp
    csplit cut date dd df diff dirname du echo egrep env expand expr false fgrep file find fmt
    fold getconf grep gunzip gzip head hostname iconv id install join kill ldd ln ls md5sum
    mkdir mkfifo mktemp mv nice nl nohup nproc od paste patch pr printenv printf ps pwd readlink
    realpath rm rmdir sed seq sh sha1sum sha256sum sha512sum sleep sort split stat stty sync tac
    tail tar tee test timeout touch tr true truncate tsort tty uname unexpand uniq unlink wc
    which whoami xargs yes zcat";

/// The standard utilities, with a fingerprint of what is installed.
pub fn system() -> Tool {
    system_at(Path::new("/"))
}

pub(crate) fn system_at(root: &Path) -> Tool {
    let mut tool = Tool::default();
    let folders = ["usr/bin", "bin"].map(|folder| root.join(folder));
    let mut implementations = Vec::new();
    for name in UTILITIES.split_whitespace() {
        let mut candidates = folders.iter().map(|folder| folder.join(name));
        if let Some(path) = candidates.find(|path| is_executable(path))
            && let Ok(real) = fs::canonicalize(&path)
        {
            implementations.push((name, file_name(&real).to_owned()));
            tool.links.push((name.to_owned(), path));
            tool.runnable.push(real);
        }
    }
    tool.runnable.sort();
    tool.runnable.dedup();
    tool.watched.extend(folders);
    tool.watched.push(root.join("etc/alternatives"));
    tool.watched.push(root.join("etc/ld.so.cache"));

    let packages = packages(root, &mut tool.watched);
    let local = local_installs(&root.join("usr/local"));
    let facts = [
        ("architecture", std::env::consts::ARCH.to_owned()),
        ("utilities", Digest::of_value(&implementations).to_string()),
        ("installed packages", packages.to_string()),
        ("/usr/local", local.digest().to_string()),
    ];
    tool.facts = facts.map(|(name, fact)| (name.to_owned(), fact)).into();
    tool.watched.extend(local.watched());
    tool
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
    let folders = ["usr/bin", "usr/lib", "usr/lib64", "usr/include"];
    let tree = Tree::of(folders.map(|folder| (root.join(folder), 1)));
    let digest = tree.digest();
    watched.extend(tree.watched());
    digest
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

/// The headers and libraries that compilers and the loader find under /usr/local unasked.
fn local_installs(local: &Path) -> Tree {
    let mut roots = vec![(local.join("include"), usize::MAX)];
    for libraries in ["lib", "lib64"].map(|name| local.join(name)) {
        let searched = entries(&libraries).into_iter().filter(|folder| {
            let name = file_name(folder);
            name == "pkgconfig" || name.contains("-linux-")
        });
        roots.extend(searched.map(|folder| (folder, 2)));
        roots.push((libraries, 1));
    }
    Tree::of(roots)
}
