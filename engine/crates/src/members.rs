//! Finds a workspace's root and its local packages, by Cargo's rules.

use crate::checks::{Doubts, document_doubts};
use crate::document::{ManifestError, TomlFile, get, items, text};
use crate::manifest::{Manifest, ManifestDependency, WORKSPACE_TABLES};
use crate::{FileTree, PathKind, path};
use globset::{Glob, GlobSet};
use std::collections::BTreeMap;
use std::rc::Rc;
use toml::Value;

/// The root manifest of the workspace that `manifest` belongs to. It may be `manifest` itself.
pub fn workspace_manifest(files: &dyn FileTree, manifest: &str) -> Result<String, ManifestError> {
    let mut finder = ManifestFinder::new(files);
    let own = finder.require(manifest)?;
    Ok(finder.root_of(&own)?.path.clone())
}

/// A package on this file system.
#[derive(Debug, PartialEq)]
pub(crate) struct LocalPackage {
    pub(crate) manifest: Manifest,
    pub(crate) member: bool,
}

pub(crate) struct ManifestFinder<'a> {
    files: &'a dyn FileTree,
    /// Every manifest that was looked for.
    documents: BTreeMap<String, Option<Rc<TomlFile>>>,
    /// The folders that Cargo would not accept as members, though the root names them.
    pub(crate) false_members: Vec<String>,
    pub(crate) doubts: Doubts,
}

impl<'a> ManifestFinder<'a> {
    pub(crate) fn new(files: &'a dyn FileTree) -> Self {
        Self {
            files,
            documents: BTreeMap::new(),
            false_members: Vec::new(),
            doubts: Doubts::default(),
        }
    }

    /// The manifests that were read.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        self.documents.values().flatten().map(|found| &found.path)
    }

    fn in_folder(&mut self, folder: &str) -> Result<Option<Rc<TomlFile>>, ManifestError> {
        let manifest = path::join(folder, "Cargo.toml");
        if let Some(known) = self.documents.get(&manifest) {
            return Ok(known.clone());
        }
        let document = TomlFile::read(self.files, &manifest)?.map(Rc::new);
        (document.iter()).for_each(|it| document_doubts(it, &mut self.doubts));
        self.documents.insert(manifest, document.clone());
        Ok(document)
    }

    pub(crate) fn require(&mut self, manifest: &str) -> Result<Rc<TomlFile>, ManifestError> {
        let found = match path::name(manifest) {
            "Cargo.toml" => self.in_folder(path::parent(manifest))?,
            _ => None,
        };
        found.ok_or_else(|| ManifestError {
            message: format!("{manifest} is not the path of a Cargo.toml"),
            file: manifest.into(),
            span: 0..0,
        })
    }

    pub(crate) fn root_of(&mut self, own: &Rc<TomlFile>) -> Result<Rc<TomlFile>, ManifestError> {
        let folder = path::parent(&own.path);
        if let Some(named) = text(&own.table, &["package", "workspace"]) {
            return self
                .in_folder(&path::join(folder, named))?
                .ok_or_else(|| own.error(named, format!("there is no workspace in `{named}`")));
        }
        for ancestor in path::ancestors(folder) {
            if let Some(root) = self.in_folder(ancestor)?
                && root.table.contains_key("workspace")
                && !excludes(&root, folder)
            {
                return Ok(root);
            }
        }
        Ok(own.clone())
    }

    /// The members, the packages in `patched` folders, and all that they reach by path, by folder.
    pub(crate) fn locals(
        &mut self,
        root: &Rc<TomlFile>,
        patched: &[&str],
    ) -> Result<BTreeMap<String, LocalPackage>, ManifestError> {
        let mut pending = Vec::new();
        for folder in patched {
            pending.extend(self.in_folder(folder)?.map(|found| (found, false)));
        }
        if root.table.contains_key("package") || !root.table.contains_key("workspace") {
            pending.push((root.clone(), true));
        }
        for pattern in workspace_list(root, "members") {
            let folders = self.expand(root, pattern)?;
            self.false_members
                .extend(folders.is_empty().then(|| pattern.into()));
            for folder in folders.iter().filter(|folder| !excludes(root, folder)) {
                match self.in_folder(folder)? {
                    Some(found) if found.path == root.path => {}
                    Some(found) => pending.push((found, true)),
                    None if is_glob(pattern) => self.false_members.push(folder.clone()),
                    None => {
                        let message = format!("the member `{pattern}` has no Cargo.toml");
                        return Err(root.error(pattern, message));
                    }
                }
            }
        }

        let mut locals = BTreeMap::<String, LocalPackage>::new();
        while let Some((own, member)) = pending.pop() {
            let known = locals.get(path::parent(&own.path));
            if known.is_some_and(|known| known.member || !member) {
                continue;
            }
            let its_root = self.root_of(&own)?;
            let manifest = Manifest::new(&own, &its_root)?;
            if member && its_root.path != root.path {
                self.false_members.push(manifest.folder.clone());
            }
            // Cargo parses these, though they have no effect.
            for key in WORKSPACE_TABLES.iter().filter(|_| own.path != root.path) {
                (own.table.get(*key)).inspect(|it| self.doubts.add(&(key, it)));
            }
            for dependency in &manifest.dependencies {
                if let Some(found) = self.follow(&own, dependency, member)? {
                    let joins = member && self.joins(root, &found)?;
                    pending.push((found, joins));
                }
            }
            locals.insert(manifest.folder.clone(), LocalPackage { manifest, member });
        }
        Ok(locals)
    }

    /// The manifest of a path dependency that Cargo may load.
    fn follow(
        &mut self,
        user: &TomlFile,
        dependency: &ManifestDependency,
        member: bool,
    ) -> Result<Option<Rc<TomlFile>>, ManifestError> {
        let (Some(folder), true) = (&dependency.folder, member || !dependency.dev) else {
            return Ok(None);
        };
        let found = self.in_folder(folder)?;
        if found.is_none() && (member || !dependency.optional) {
            let key = &dependency.key;
            let message = format!("the dependency `{key}` has no Cargo.toml in `{folder}`");
            return Err(user.error(key, message));
        }
        Ok(found)
    }

    /// Whether a member's path dependency is a member too.
    fn joins(
        &mut self,
        root: &Rc<TomlFile>,
        dependency: &Rc<TomlFile>,
    ) -> Result<bool, ManifestError> {
        let folder = path::parent(&dependency.path);
        Ok(root.table.contains_key("workspace")
            && !excludes(root, folder)
            && (path::beneath(path::parent(&root.path), folder).is_some()
                || self.root_of(dependency)?.path == root.path))
    }

    /// The folders that one of `members` names. Cargo knows nothing of what git ignores.
    pub(crate) fn expand(
        &self,
        root: &TomlFile,
        pattern: &str,
    ) -> Result<Vec<String>, ManifestError> {
        let mut folders = vec![path::parent(&root.path).to_owned()];
        if !is_glob(pattern) {
            return Ok(vec![path::join(&folders[0], pattern)]);
        }
        if pattern.starts_with('/') {
            folders = vec!["/".to_owned()];
        }
        for part in pattern.split('/') {
            if part == "**" {
                let mut next = 0;
                while let Some(folder) = folders.get(next) {
                    folders.extend(self.subfolders(folder));
                    next += 1;
                }
            } else if is_glob(part) {
                let glob = Glob::new(part)
                    .and_then(|glob| GlobSet::new([glob]))
                    .map_err(|error| root.error(pattern, error.to_string()))?;
                folders = (folders.iter())
                    .flat_map(|folder| self.children(folder))
                    .filter(|child| glob.is_match(path::name(child)))
                    .collect();
            } else {
                for folder in &mut folders {
                    *folder = path::join(folder, part);
                }
            }
        }
        folders.retain(|folder| self.files.kind(folder) == Some(PathKind::Folder));
        Ok(folders)
    }

    fn children(&self, folder: &str) -> Vec<String> {
        let entries = self.files.list_all(folder).into_iter();
        entries
            .map(|entry| path::join(folder, &entry.name))
            .collect()
    }

    fn subfolders(&self, folder: &str) -> Vec<String> {
        let entries = self.files.list_all(folder).into_iter();
        entries
            .filter(|entry| entry.kind == PathKind::Folder)
            .map(|entry| path::join(folder, &entry.name))
            .collect()
    }
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

pub(crate) fn workspace_list<'a>(root: &'a TomlFile, key: &str) -> impl Iterator<Item = &'a str> {
    items(get(&root.table, &["workspace", key])).filter_map(Value::as_str)
}

fn excludes(root: &TomlFile, folder: &str) -> bool {
    let lists = |key| {
        workspace_list(root, key).any(|listed| {
            path::beneath(&path::join(path::parent(&root.path), listed), folder).is_some()
        })
    };
    lists("exclude") && !lists("members")
}
