//! Works out the sets of files in an expression, and goes between files and targets.

use super::Evaluator;
use crate::expression::{Chain, FileTerm};
use crate::walk::{self, PathSet, Set};
use graph_cache::{FileKind, parallel};
use graph_kdl::{Diagnostic, Kind, Spanned};
use graph_plan::layout::{OUT, ancestors, beneath, join, normalize, out_folder, split};
use graph_plan::{CrateFolder, Glob, Head, NodeId, PlanError, Sources};
use std::collections::BTreeSet;
use std::path::Path;

impl Evaluator<'_, '_> {
    pub(crate) fn files(&self, chain: &Chain<FileTerm>) -> Result<PathSet, PlanError> {
        let mut paths = PathSet::new();
        for (operator, term) in chain {
            let mut right = match term {
                FileTerm::Glob(glob) => self.matching(glob)?,
                FileTerm::Nested(inner) => self.files(inner)?,
                FileTerm::Inputs(targets) => self.inputs(&self.targets(targets)?)?,
            };
            paths.retain(|path| operator.keeps(true, right.remove(path)));
            paths.extend(right.into_iter().filter(|_| operator.keeps(false, true)));
        }
        Ok(paths)
    }

    /// The targets that read one of these files, or in whose output folder one lies.
    pub(crate) fn owners(&self, paths: &PathSet) -> Result<Set, PlanError> {
        let folders: BTreeSet<&str> = (paths.iter())
            .flat_map(|path| ancestors(path).chain([&**path]))
            .collect();
        // Only the few targets that may read one have their globs matched.
        let asked = graph_plan::Paths(paths.clone());
        let may_read = |head: &Head<'_>| asked.may_be_read_by(&head.target().recipe);
        let readers = parallel::map(self.plan.heads(), 1024, may_read);
        let makes =
            |head: &Head<'_>| head.has_outputs && folders.contains(&*out_folder(head.label));
        let mut owners: Set = self.plan.heads().iter().map(makes).collect();
        for (node, sources) in walk::members(&readers).zip(self.sources(walk::members(&readers))?) {
            owners[node] |= files_in(&sources).any(|path| paths.contains(path));
        }
        Ok(owners)
    }

    /// A group stands for its members.
    fn inputs(&self, targets: &Set) -> Result<PathSet, PlanError> {
        let is_group = |node| self.plan[node].kind == Kind::Group;
        let members = self.plan.reach(walk::members(targets), is_group);
        let sources = self.sources(walk::members(&members))?;
        let paths: BTreeSet<&String> = sources.iter().flat_map(files_in).collect();
        Ok(paths.into_iter().cloned().collect())
    }

    fn sources(&self, nodes: impl Iterator<Item = NodeId>) -> Result<Vec<Sources>, PlanError> {
        let targets: Vec<_> = nodes.map(|node| self.plan[node].target()).collect();
        PlanError::collect(self.workspace.sources_by_crate(&targets))
    }

    /// A path is taken from the user's folder, and failing that from the root, as answers give it.
    fn matching(&self, glob: &Spanned<String>) -> Result<PathSet, PlanError> {
        let from_root = |path: &Path| {
            let inside = path.strip_prefix(self.context.root.path()).unwrap_or(path);
            inside.to_string_lossy().into_owned()
        };
        let written = from_root(Path::new(&glob.value));
        let here = match glob.value.starts_with('/') {
            true => String::new(),
            false => from_root(self.context.here),
        };
        for folder in [&*here, ""] {
            let path = normalize(&join(folder, &written));
            let pattern = join(&Glob::escape(folder), &written);
            let found = match self.workspace.tree().kind(&path) {
                FileKind::File => vec![path],
                // Git ignores outputs, so wildcards would pass over them.
                _ if beneath(OUT, &path).is_some() => vec![path],
                FileKind::Folder => self.workspace.matching(&join(&Glob::escape(&path), "**"))?,
                _ if Glob::new(&pattern, &glob.span)?.is_literal() => continue,
                _ => self.workspace.matching(&pattern)?,
            };
            if !found.is_empty() {
                return Ok(found.into_iter().collect());
            }
        }
        let path = normalize(&join(&here, &written));
        let (folder, name) = split(&path);
        let beside = self.workspace.tree().entries(folder).unwrap_or_default();
        let message = format!("no file matches `{}`", glob.value);
        Err(Diagnostic::new(message, &glob.span)
            .help("a path is relative to the current folder or to the workspace's root")
            .suggest(name, beside.iter().map(|entry| &entry.name))
            .into())
    }
}

/// Other members' manifests are readable too, but only because Cargo insists on opening them.
fn files_in(sources: &Sources) -> impl Iterator<Item = &String> {
    let of_crates = sources.crates.iter().flat_map(|own| &*own.files);
    let by_meaning = sources.readable.iter().filter(|&path| {
        let (folder, name) = split(path);
        let is_own = |own: &CrateFolder| own.folder == folder || own.manifest == *path;
        name != "Cargo.toml" || sources.crates.iter().any(is_own)
    });
    let files = sources.files.iter().map(|source| &source.path);
    files.chain(of_crates).chain(by_meaning)
}
