//! Follows a path as the kernel would, one name at a time, so that each symlink is seen.

use std::fs;

/// The kernel's own limit.
pub const MOST_LINKS: usize = 40;

/// What is at a path, without following a symlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Absent,
    Folder,
    Link(String),
    /// The way ends here.
    Other,
}

impl Found {
    pub fn on_disk(path: &str) -> Self {
        match fs::symlink_metadata(path) {
            Ok(file) if file.is_dir() => Self::Folder,
            Ok(file) if file.is_symlink() => fs::read_link(path)
                .ok()
                .and_then(|target| target.into_os_string().into_string().ok())
                .map_or(Self::Other, Self::Link),
            Ok(_) => Self::Other,
            Err(_) => Self::Absent,
        }
    }
}

/// Is asked what lies on the way, and told how the way goes.
pub trait PathVisitor {
    /// `path` is absolute, and leads through no symlink.
    fn find(&mut self, path: &str) -> Found {
        Found::on_disk(path)
    }

    /// This symlink is followed.
    fn follow(&mut self, _link: &str) {}

    /// `..` leaves this folder.
    fn leave(&mut self, _folder: &str) {}
}

impl<F: FnMut(&str)> PathVisitor for F {
    fn follow(&mut self, link: &str) {
        self(link);
    }
}

/// Where a walk has ended.
#[derive(Debug, PartialEq, Eq)]
pub struct End {
    /// Absolute, and through no symlink. Past a dead end, it goes on as far as no `..` follows.
    pub path: String,
    pub found: Found,
    /// The length of the part of `path` that was looked up.
    pub reached: usize,
}

/// Walks an absolute path. Unless it `follows`, a symlink at its end is the end.
pub fn walk(path: &str, follows: bool, visitor: &mut impl PathVisitor) -> End {
    walk_from(0, path, follows, visitor)
}

/// Whether a walk comes to this real path, on its way or at its end.
pub fn reaches(place: &str, known: usize, path: &str, follows: bool) -> bool {
    struct Search<'p>(&'p str, bool);
    impl PathVisitor for Search<'_> {
        fn find(&mut self, path: &str) -> Found {
            self.1 |= path == self.0;
            Found::on_disk(path)
        }
    }
    let mut search = Search(place, false);
    walk_from(known, path, follows, &mut search);
    search.1
}

/// As [`walk`], where the first `known` bytes of the path are the real path of a folder.
pub fn walk_from(known: usize, path: &str, follows: bool, visitor: &mut impl PathVisitor) -> End {
    let (mut here, mut found) = (String::with_capacity(path.len()), Found::Folder);
    let (mut ahead, mut position, mut links) = (std::borrow::Cow::from(path), known, 0);
    here.push_str(&path[..known]);
    while found == Found::Folder && position < ahead.len() {
        let name = ahead[position..].split('/').next().unwrap_or_default();
        let (rest, before) = (&ahead[position + name.len()..], here.len());
        position += name.len() + 1;
        match name {
            "" | "." => continue,
            ".." => {
                visitor.leave(&here);
                here.truncate(here.rfind('/').unwrap_or(0));
                continue;
            }
            _ => here.extend(["/", name]),
        }
        found = visitor.find(&here);
        if let Found::Link(target) = &found
            && (follows || !rest.is_empty())
            && links < MOST_LINKS
        {
            visitor.follow(&here);
            here.truncate(if target.starts_with('/') { 0 } else { before });
            (ahead, position) = ([target, rest].concat().into(), 0);
            (found, links) = (Found::Folder, links + 1);
        }
    }
    let reached = here.len();
    if found == Found::Absent {
        let names = ahead.get(position..).unwrap_or_default().split('/');
        let names = names.take_while(|name| *name != "..");
        here.extend(
            names
                .filter(|name| !matches!(*name, "" | "."))
                .flat_map(|name| ["/", name]),
        );
    }
    if here.is_empty() {
        here.push('/');
    }
    End {
        reached: reached.max(1),
        path: here,
        found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_walk_ends_where_the_kernel_does() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let top = top.to_str().unwrap();
        fs::create_dir_all(format!("{top}/a/b")).unwrap();
        fs::write(format!("{top}/a/file"), "").unwrap();
        let absolute = format!("{top}/a/b");
        for (link, target) in [
            ("l", "a/b"),
            ("a/l", "../a/file"),
            ("a/b/l", &absolute),
            ("o", "o"),
        ] {
            symlink(target, format!("{top}/{link}")).unwrap();
        }
        let (mut random, mut reached) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let names = ["a", "a", "b", "l", "l", "o", "file", "..", ".", ""];
            let names = (0..random.usize(1..5)).map(|_| random.choice(names).unwrap());
            let path = format!("{top}/{}", names.collect::<Vec<_>>().join("/"));
            let end = walk(&path, true, &mut |_: &str| {});
            match fs::canonicalize(&path) {
                Ok(real) => {
                    assert_eq!(real.to_str().unwrap(), end.path, "{path}");
                    reached += 1;
                }
                Err(_) => assert_ne!(end.found, Found::Folder, "{path}"),
            }
        }
        assert!(reached > 500);
    }
}
