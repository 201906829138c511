//! The paths that the sandbox opens to an action.

use crate::target::{Input, Opened, Origin};
use graph_cache::{FileKind, Stamp, Stamps};
use graph_plan::layout::{ancestors, split};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

/// Up to this many files, a rule for each is cheaper than listing their folders.
const FEW: usize = 24;

#[derive(Default)]
pub(crate) struct Grants {
    pub paths: Vec<PathBuf>,
    /// The folders that are granted whole because they held nothing but inputs.
    pub folders: Stamps,
}

impl Grants {
    /// For the inputs that all actions share. `is_link` tells the outputs that are symlinks.
    pub(super) fn new(
        opened: &Opened<'_>,
        inputs: &[Input],
        is_link: impl Fn(&Input) -> bool,
    ) -> Self {
        let whole: FxHashSet<&str> = opened.whole_folders.iter().map(|(_, it)| &**it).collect();
        // It may hold what git ignores.
        let is_source_folder = |input: &Input| match input.origin {
            Origin::Source(at) => {
                let stamp = opened.files[at].stamp;
                stamp.kind() == FileKind::Folder && !stamp.is_symlink()
            }
            Origin::Output(_) => false,
        };
        let inputs: Vec<&Input> = inputs
            .iter()
            .filter(|input| !is_source_folder(input))
            .filter(|input| {
                whole.is_empty() || !ancestors(&input.path).any(|folder| whole.contains(folder))
            })
            .collect();
        let mut grants = Self::default();
        let covering = if inputs.len() > FEW {
            grants.cover(inputs.iter().map(|input| &*input.path).collect())
        } else {
            Vec::new()
        };
        let is_input = |path: &&str| {
            inputs
                .binary_search_by(|input| input.path.as_str().cmp(path))
                .is_ok()
        };
        let folders: FxHashSet<&str> = covering
            .into_iter()
            .filter(|path| !is_input(path))
            .collect();
        let leads_elsewhere = |input: &Input| matches!(input.origin, Origin::Source(at) if opened.files[at].stamp.is_symlink());
        let uncovered = inputs.iter().copied().filter(|input| {
            leads_elsewhere(input) || !ancestors(&input.path).any(|folder| folders.contains(folder))
        });
        grants.paths = Self::one_by_one(opened, uncovered, is_link)
            .chain(folders.iter().map(PathBuf::from))
            .collect();
        grants
    }

    /// A rule follows a symlink, so only a link whose file is in the key gets one.
    pub(super) fn one_by_one<'i>(
        opened: &Opened<'_>,
        inputs: impl IntoIterator<Item = &'i Input>,
        is_link: impl Fn(&Input) -> bool,
    ) -> impl Iterator<Item = PathBuf> {
        let gets_rule = move |input: &&Input| match input.origin {
            Origin::Source(at) => opened.files[at].stamp.kind() == FileKind::File,
            Origin::Output(_) => !is_link(input),
        };
        inputs
            .into_iter()
            .filter(gets_rule)
            .map(|input| PathBuf::from(&input.path))
    }

    /// Replaces the files that fill a folder with that folder, from the deepest up.
    fn cover<'p>(&mut self, files: Vec<&'p str>) -> Vec<&'p str> {
        let mut by_folder: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
        files
            .into_iter()
            .for_each(|path| by_folder.entry(split(path).0).or_default().push(path));
        let mut open: BTreeMap<_, _> = by_folder
            .into_iter()
            .map(|(folder, paths)| ((Reverse(folder.len()), folder), paths))
            .collect();
        let mut covering = Vec::new();
        while let Some(((_, folder), paths)) = open.pop_first() {
            let stamp = Stamp::of(folder);
            let is_known = |entry: std::io::Result<fs::DirEntry>, known: &FxHashSet<&str>| {
                entry.is_ok_and(|entry| {
                    entry
                        .file_name()
                        .to_str()
                        .is_some_and(|name| known.contains(name))
                })
            };
            let known = paths.iter().map(|path| split(path).1).collect();
            let inside = !folder.is_empty()
                && folder != "/"
                && !folder.ends_with("..")
                && !stamp.is_symlink();
            if inside
                && fs::read_dir(folder)
                    .is_ok_and(|mut entries| entries.all(|entry| is_known(entry, &known)))
            {
                self.folders.push(folder, stamp);
                let parent = split(folder).0;
                open.entry((Reverse(parent.len()), parent))
                    .or_default()
                    .push(folder);
            } else {
                covering.extend(paths);
            }
        }
        covering
    }
}
