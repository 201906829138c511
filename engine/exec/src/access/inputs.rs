//! The workspace as a confined action finds it: its inputs, and nothing else.

use super::Use;
use super::state::{Metadata, listing};
use graph_action::layout::{OUT, ancestors};
use graph_action::{Input, Inputs, Origin};
use graph_cache::store::Content;
use graph_cache::{Digest, Hasher};

/// The state of a path of the workspace before the action starts.
pub fn input_state(inputs: &Inputs, path: &str, how: Use) -> Digest {
    let input = inputs.get(path);
    let is_source = input.is_some_and(|it| !matches!(it.origin, Origin::Output(_)));
    let shape = match input.map(|it| &it.content) {
        Some(&Content::File { mode, size, .. }) => Metadata::File {
            mode: match how {
                Use::Read | Use::Tree => mode,
                _ if is_source => mode & !Content::OTHERS_WRITE,
                _ => mode,
            },
            is_empty: size == 0,
        },
        Some(Content::Symlink { target }) => Metadata::Link(target.as_bytes().into()),
        Some(&Content::Folder { mode }) => Metadata::Folder { mode },
        None if path.is_empty() || inputs.beneath(path).next().is_some() => Metadata::Folder {
            mode: Content::EXECUTABLE,
        },
        // What is in the way may be a symlink, behind which anything could be.
        None if ancestors(path).any(|it| {
            inputs
                .get(it)
                .is_some_and(|it| !matches!(it.content, Content::Folder { .. }))
        }) =>
        {
            Metadata::Special
        }
        None => Metadata::Absent,
    };
    shape.state(how, || {
        match input.and_then(|it| it.content.file_digest()) {
            Some(digest) => digest,
            _ if how == Use::Tree => {
                let mut hasher = Hasher::default();
                for (name, input) in inputs.beneath(path) {
                    hasher.field(name).digest(&input.content.digest());
                }
                hasher.finish()
            }
            _ => listing(
                inputs
                    .names_in(path)
                    .into_iter()
                    .filter(|(name, _)| (path, *name) != ("", OUT)),
            ),
        }
    })
}

/// The inputs that must not change on disk, for such a use to find what [`input_state`] says.
pub fn inputs_behind<'i>(inputs: &'i Inputs, path: &'i str, how: Use) -> Vec<&'i Input> {
    let mut behind = Vec::from_iter(inputs.get(path));
    if matches!(how, Use::Tree | Use::List) {
        let mut inside = Vec::from_iter(inputs.beneath(path));
        if how == Use::List {
            // A folder is there for as long as any one of its files is.
            inside.dedup_by_key(|(rest, _)| rest.split('/').next());
        }
        behind.extend(inside.into_iter().map(|it| it.1));
    }
    behind
}
