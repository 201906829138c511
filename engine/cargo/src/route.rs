//! Follows a path as the kernel would, and tells which symlinks it goes through.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

#[derive(Default)]
pub(crate) struct Route {
    /// Where it leads, whether or not anything is there.
    pub(crate) end: PathBuf,
    pub(crate) file: Option<Metadata>,
    pub(crate) links: Vec<PathBuf>,
    /// The first part that is missing, where a link could appear.
    pub(crate) gap: Option<PathBuf>,
}

/// Remembers the real folders, so that most paths cost one system call.
#[derive(Default)]
pub(crate) struct Router(HashSet<OsString>);

impl Router {
    pub(crate) fn follow(&mut self, absolute: &Path) -> Route {
        let mut route = Route::default();
        self.extend(&mut route, absolute);
        if route.gap.is_none() && route.file.is_none() {
            route.file = fs::metadata(&route.end).ok();
        }
        route
    }

    fn extend(&mut self, route: &mut Route, path: &Path) {
        for part in path.components() {
            route.file = None;
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = route.end.pop(),
                _ => {
                    route.end.push(part);
                    if route.gap.is_none() && !self.0.contains(route.end.as_os_str()) {
                        self.enter(route);
                    }
                }
            }
        }
    }

    fn enter(&mut self, route: &mut Route) {
        let file = fs::symlink_metadata(&route.end).ok();
        match file.filter(|_| route.links.len() < MOST_LINKS) {
            None => route.gap = Some(route.end.clone()),
            Some(link) if link.is_symlink() => {
                let onward = fs::read_link(&route.end).unwrap_or_default();
                route.links.push(route.end.clone());
                route.end.pop();
                self.extend(route, &onward);
            }
            Some(file) => {
                self.0
                    .extend(file.is_dir().then(|| route.end.clone().into()));
                route.file = Some(file);
            }
        }
    }
}
