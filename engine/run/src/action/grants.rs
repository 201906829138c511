//! The paths that the sandbox opens to an action.

use crate::target::{Input, Opened, Origin};
use graph_cache::{FileKind, Stamp, Stamps};
use graph_plan::layout::{ancestors, split};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsStr;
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
    /// For the inputs that all actions share.
    pub(super) fn new(opened: &Opened<'_>) -> Self {
        let whole: FxHashSet<&str> = opened.whole_folders.iter().map(|(_, it)| &**it).collect();
        let lies_in = |folders: &FxHashSet<&str>, input: &Input| {
            !folders.is_empty() && ancestors(&input.path).any(|folder| folders.contains(folder))
        };
        // An empty source folder may hold what git ignores.
        let is_folder = |stamp: Stamp| stamp.kind() == FileKind::Folder && !stamp.is_symlink();
        let mut inputs: Vec<&Input> = opened.shared.iter().collect();
        inputs
            .retain(|it| !source_stamp(opened, it).is_some_and(is_folder) && !lies_in(&whole, it));

        let (mut grants, mut filled) = (Self::default(), FxHashSet::default());
        if inputs.len() > FEW {
            let is_input = |path: &str| inputs.binary_search_by_key(&path, |it| &it.path).is_ok();
            let covering = grants.cover(inputs.iter().map(|input| &*input.path).collect());
            filled.extend(covering.into_iter().filter(|path| !is_input(path)));
        }
        // A folder's rule does not reach where a symlink in it leads.
        let is_link = |input: &Input| source_stamp(opened, input).is_some_and(Stamp::is_symlink);
        inputs.retain(|input| is_link(input) || !lies_in(&filled, input));
        grants.paths = Self::one_by_one(opened, inputs)
            .chain(filled.iter().map(PathBuf::from))
            .collect();
        grants
    }

    /// A rule follows a symlink, so only a link whose file is in the key gets one.
    pub(super) fn one_by_one<'i>(
        opened: &Opened<'_>,
        inputs: impl IntoIterator<Item = &'i Input>,
    ) -> impl Iterator<Item = PathBuf> {
        let gets_rule = |input: &&Input| match source_stamp(opened, input) {
            Some(stamp) => stamp.kind() == FileKind::File,
            None => !input.is_bare_link,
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
            let may_be_granted =
                !matches!(folder, "" | "/") && !folder.ends_with("..") && !stamp.is_symlink();
            if may_be_granted && holds_only(folder, &paths) {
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

fn source_stamp(opened: &Opened<'_>, input: &Input) -> Option<Stamp> {
    match input.origin {
        Origin::Source(at) => Some(opened.files[at].stamp),
        Origin::Output(_) => None,
    }
}

fn holds_only(folder: &str, paths: &[&str]) -> bool {
    let names: FxHashSet<&OsStr> = paths.iter().map(|path| split(path).1.as_ref()).collect();
    let is_known = |entry: fs::DirEntry| names.contains(&*entry.file_name());
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_known)))
}
