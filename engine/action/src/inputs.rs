//! The files that an action may read: sources, and other targets' outputs.

use graph_cache::FileKind;
use graph_cache::store::Content;
use graph_plan::NodeId;
use graph_plan::layout::beneath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// From the root, or absolute.
    pub path: String,
    pub content: Content,
    pub origin: Origin,
    /// It is part of `{{inputs}}`.
    pub listed: bool,
    /// Where it really is, if `at=` puts it at `path`.
    pub placed_from: Option<String>,
    /// In a private copy, how many steps older it is than what git tracks.
    pub age: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Source,
    /// One of Cargo's own files. For Cargo's reading of it, the key holds only what it means for
    /// the target.
    Manifest,
    Output(NodeId),
}

impl Input {
    pub fn new(path: String, content: Content, origin: Origin) -> Self {
        Self {
            path,
            content,
            origin,
            listed: false,
            placed_from: None,
            age: 0,
        }
    }

    /// Where it is on disk.
    pub fn real_path(&self) -> &str {
        self.placed_from.as_ref().unwrap_or(&self.path)
    }

    /// Sorts inputs by path. Of those with one path, the first stands for all.
    pub fn settle(inputs: &mut Vec<Self>) {
        inputs.sort_by(|a, b| a.path.cmp(&b.path));
        inputs.dedup_by(|again, first| {
            let is_same = again.path == first.path;
            first.listed |= is_same && again.listed;
            is_same
        });
    }
}

/// An action's inputs. Both lists are sorted by path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// Those of all its target's actions.
    pub shared: Arc<[Input]>,
    /// These come first where both have a path.
    pub own: Vec<Input>,
}

/// The items of a list sorted by path whose paths begin with `start`.
pub(crate) fn starting_with<'s, T>(
    sorted: &'s [T],
    path: impl Fn(&T) -> &str,
    start: &str,
) -> &'s [T] {
    let rest = &sorted[sorted.partition_point(|item| path(item) < start)..];
    &rest[..rest.partition_point(|item| path(item).starts_with(start))]
}

impl Inputs {
    pub fn iter(&self) -> impl Iterator<Item = &Input> + Clone {
        self.own.iter().chain(&*self.shared)
    }

    pub fn get(&self, path: &str) -> Option<&Input> {
        [&self.own, &*self.shared].into_iter().find_map(|sorted| {
            let at = sorted.binary_search_by(|input| input.path.as_str().cmp(path));
            Some(&sorted[at.ok()?])
        })
    }

    /// Those whose paths begin with this text.
    pub fn starting_with(&self, start: &str) -> impl Iterator<Item = &Input> + use<'_> {
        let lists = [&self.own, &*self.shared];
        lists
            .map(|sorted| starting_with(sorted, |it| &it.path, start))
            .into_iter()
            .flatten()
    }

    /// Those beneath a folder, each with the rest of its path.
    pub fn beneath<'s>(&'s self, folder: &'s str) -> impl Iterator<Item = (&'s str, &'s Input)> {
        let start = if folder.is_empty() {
            String::new()
        } else {
            [folder, "/"].concat()
        };
        let near = self.starting_with(&start);
        near.filter_map(move |input| Some((beneath(folder, &input.path)?, input)))
    }

    /// The names in a folder that are inputs or lead to one, each with its kind.
    pub fn names_in<'s>(&'s self, folder: &'s str) -> BTreeSet<(&'s str, FileKind)> {
        let name = |(rest, input): (&'s str, &Input)| match (rest.split_once('/'), &input.content) {
            (Some((name, _)), _) => (name, FileKind::Folder),
            (None, Content::Folder { .. }) => (rest, FileKind::Folder),
            (None, Content::File { .. }) => (rest, FileKind::File),
            (None, Content::Symlink { .. }) => (rest, FileKind::Other),
        };
        self.beneath(folder).map(name).collect()
    }
}
