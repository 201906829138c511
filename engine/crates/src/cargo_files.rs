//! Sources that read Cargo's own files, which otherwise count only for what they mean to a crate.

use crate::lexer::string_around;
use crate::{CargoWorkspace, NamedPath, path};
use memchr::memmem;

/// The strings that end in the name of a lock file or a manifest.
pub(crate) fn mentions(source: &[u8]) -> impl Iterator<Item = NamedPath> {
    memmem::find_iter(source, "Cargo.").filter_map(|start| {
        let (prefix, name) = string_around(source, start)?;
        is_named_so(name).then(|| NamedPath::guess(prefix, name))
    })
}

pub(crate) fn is_named_so(file: &str) -> bool {
    matches!(path::name(file), "Cargo.lock" | "Cargo.toml")
}

impl CargoWorkspace {
    /// The file that such a string in the crate in `folder` stands for. A lock file is often sought
    /// from folder to folder, and a manifest is taken to be the crate's own.
    pub(crate) fn mentioned_file(&self, folder: &str, mention: &str) -> Option<String> {
        let file = match path::name(mention) {
            "Cargo.lock" => self.lock_file(),
            _ if mention.starts_with("../") => path::join(folder, mention),
            _ => path::join(folder, "Cargo.toml"),
        };
        self.cargo_files.contains(&file).then_some(file)
    }
}
