//! The ages that sources have in a private copy.
//!
//! A checkout gives tracked files their times by chance, so those are all equally new. Any other
//! file may be an old product. Those are older, and keep their order, so that a make redoes what
//! it would redo in a shell.

use graph_action::Input;
use graph_cache::store::Content;
use graph_cache::{Observation, Root};
use graph_plan::Tracked;
use graph_plan::layout::{join, normalize, split};
use std::cmp::Reverse;
use std::io;

/// Tells sources from what may be old products.
pub(super) struct Ages<'r> {
    root: &'r Root,
    tracked: Tracked,
    indexes: Vec<Observation<'static>>,
}

impl<'r> Ages<'r> {
    pub(super) fn new(root: &'r Root) -> Self {
        Self {
            root,
            tracked: Tracked::new(root),
            indexes: Vec::new(),
        }
    }

    /// The files that have said what git tracks, and where it has no repository.
    pub(super) fn observations(self) -> Vec<Observation<'static>> {
        [self.indexes, self.tracked.repositories.absent()].concat()
    }

    fn is_tracked(&mut self, path: &str) -> io::Result<bool> {
        // A file that is named by its absolute path is not copied.
        Ok(!path.starts_with('/') && self.tracked.holds(path.as_ref(), &mut self.indexes)?)
    }

    fn leads_to_tracked(&mut self, path: &str) -> io::Result<bool> {
        match self.root.join(path).canonicalize() {
            Ok(real) if !path.starts_with('/') => self.tracked.holds(&real, &mut self.indexes),
            _ => Ok(false),
        }
    }

    /// A symlink's text and the path that this names, if it leads to a file that may be made again
    /// and would lead there in the copy too.
    pub(super) fn link_to_product(&mut self, path: &str) -> io::Result<Option<[String; 2]>> {
        let text = self
            .root
            .join(path)
            .read_link()?
            .to_string_lossy()
            .into_owned();
        let next = normalize(&join(split(path).0, &text));
        let real = |path: &str| self.root.join(path).canonicalize().ok();
        let (folder, root) = (split(&next).0, self.root.path().to_string_lossy());
        let is_real = || real(folder) == Some(normalize(&join(&root, folder)).into());
        let is_plain = !text.starts_with('/')
            && !path.starts_with('/')
            && (folder == split(path).0 || is_real())
            && normalize(&text) == text.trim_start_matches("./")
            && real(&next) == real(path);
        Ok((is_plain && !self.leads_to_tracked(path)?).then_some([text, next]))
    }

    pub(super) fn assign<'i>(
        &mut self,
        sources: impl Iterator<Item = &'i mut Input>,
    ) -> io::Result<()> {
        let mut others = Vec::new();
        for input in sources.filter(|it| !matches!(it.content, Content::Folder { .. })) {
            if !self.is_tracked(&input.path)? {
                let path = self.root.join(&input.path);
                let modified = path.metadata().and_then(|it| it.modified());
                // A symlink to a source is to be made again, and so is all that was made of it.
                let is_newest = path.is_symlink() && self.leads_to_tracked(&input.path)?;
                others.push(((is_newest, modified.ok().filter(|_| !is_newest)), input));
            }
        }
        others.sort_by_key(|it| Reverse(it.0));
        for (equals, age) in others.chunk_by_mut(|a, b| a.0 == b.0).zip(1..) {
            equals.iter_mut().for_each(|(_, input)| input.age = age);
        }
        Ok(())
    }
}
