//! The ages that sources have in a private copy.
//!
//! A checkout gives tracked files their times by chance, so those are all equally new. Any other
//! file may be an old product. Those are older, and keep their order, so that a make redoes what
//! it would redo in a shell.

use graph_action::Input;
use graph_cache::store::Content;
use graph_cache::{Root, Stamp};
use graph_plan::layout::{ancestors, join, normalize};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::process::{Command, Stdio};

/// Returns the files that say what git tracks, with their stamps.
pub(super) fn assign(root: &Root, sources: &mut [Input]) -> Vec<(String, Stamp)> {
    let ask = |folder: &str, args: &[&str]| {
        let mut git = Command::new("git");
        git.args(args)
            .current_dir(root.join(folder))
            .stdin(Stdio::null());
        git.output().map(|it| it.stdout).unwrap_or_default()
    };
    let index = |folder: &str| {
        let said = ask(folder, &["rev-parse", "--git-path", "index"]);
        let index = match String::from_utf8_lossy(&said).trim_end() {
            "" => ".git/index".to_owned(),
            path if path.starts_with('/') => path.to_owned(),
            path => normalize(&join(folder, path)),
        };
        let stamp = root.stamp(&*index);
        (index, stamp)
    };
    let folders = sources.iter().flat_map(|it| ancestors(&it.path));
    let is_submodule = |it: &&str| root.join(join(it, ".git")).is_file();
    let submodules = BTreeSet::from_iter(folders)
        .into_iter()
        .filter(is_submodule);
    let indexes = submodules.chain([""]).map(index).collect();
    let listed = ask("", &["ls-files", "-z", "--recurse-submodules"]);
    let tracked = FxHashSet::from_iter(listed.split(|&byte| byte == 0));
    let is_untracked = |it: &&mut Input| {
        matches!(it.content, Content::File { .. }) && !tracked.contains(it.path.as_bytes())
    };
    let modified = |it: &Input| {
        root.join(&it.path)
            .metadata()
            .and_then(|it| it.modified())
            .ok()
    };
    let mut others = Vec::from_iter(
        sources
            .iter_mut()
            .filter(is_untracked)
            .map(|it| (modified(it), it)),
    );
    others.sort_by_key(|it| Reverse(it.0));
    for (equals, age) in others.chunk_by_mut(|a, b| a.0 == b.0).zip(1..) {
        equals.iter_mut().for_each(|(_, input)| input.age = age);
    }
    indexes
}
