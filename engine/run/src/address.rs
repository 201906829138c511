//! The absolute paths of a checkout, which actions may write into their outputs.

use graph_plan::layout::{OUT, join, normalize};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) struct Address<'a> {
    root: &'a Path,
    linked_out: OnceLock<Option<PathBuf>>,
}

impl<'a> Address<'a> {
    pub(crate) fn new(root: &'a Path) -> Self {
        Self {
            root,
            linked_out: OnceLock::new(),
        }
    }

    /// The real path of each folder, with its path from the root: `graph-out`, if that is a
    /// symlink, and the root itself.
    pub(crate) fn folders(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        let follow = || {
            Path::new(OUT)
                .is_symlink()
                .then(|| Path::new(OUT).canonicalize().ok())?
        };
        let out = self.linked_out.get_or_init(follow).as_deref();
        out.map(|out| (out, OUT))
            .into_iter()
            .chain([(self.root, "")])
    }

    /// The path in its normal form, and from the root if it lies in the checkout.
    pub(crate) fn relative(&self, path: &Path) -> String {
        let inside = |(real, name)| Some(join(name, path.strip_prefix(real).ok()?.to_str()?));
        let inside = path
            .is_absolute()
            .then(|| self.folders().find_map(inside))
            .flatten();
        normalize(inside.as_deref().unwrap_or(&path.to_string_lossy()))
    }
}
