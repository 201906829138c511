//! The files that an action may read: sources, and other targets' outputs.

use graph_cache::FileKind;
use graph_cache::store::Content;
use graph_plan::NodeId;
use graph_plan::layout::beneath;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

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

/// The inputs of all of a target's actions, sorted by path.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SharedInputs {
    sorted: Vec<Input>,
    /// Each access asks for its input several times, and a search of a long list is slow.
    #[serde(skip)]
    positions: OnceLock<HashTable<u32>>,
}

impl From<Vec<Input>> for SharedInputs {
    fn from(sorted: Vec<Input>) -> Self {
        Self {
            sorted,
            positions: OnceLock::new(),
        }
    }
}

impl Deref for SharedInputs {
    type Target = [Input];

    fn deref(&self) -> &[Input] {
        &self.sorted
    }
}

impl SharedInputs {
    fn get(&self, path: &str) -> Option<&Input> {
        let hash = |path: &str| FxBuildHasher.hash_one(path);
        let input = |at: &u32| &self.sorted[*at as usize];
        let positions = self.positions.get_or_init(|| {
            let (mut positions, hash) = (HashTable::with_capacity(self.len()), |at: &u32| {
                hash(&input(at).path)
            });
            for at in 0..self.len() as u32 {
                positions.insert_unique(hash(&at), at, hash);
            }
            positions
        });
        positions
            .find(hash(path), |at| input(at).path == path)
            .map(input)
    }
}

/// An action's inputs. Both lists are sorted by path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    pub shared: Arc<SharedInputs>,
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
        self.own.iter().chain(&**self.shared)
    }

    pub fn get(&self, path: &str) -> Option<&Input> {
        let at = self.own.binary_search_by(|it| it.path.as_str().cmp(path));
        at.map_or_else(|_| self.shared.get(path), |at| Some(&self.own[at]))
    }

    /// Those whose paths begin with this text.
    pub fn starting_with(&self, start: &str) -> impl Iterator<Item = &Input> + use<'_> {
        let lists = [&self.own, &**self.shared];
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
