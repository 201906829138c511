//! The workspace's files as a downloaded package knows them: by absolute paths, which it finds in
//! variables and hands to `rerun-if-changed`. Cargo would go by their modification times.

use crate::action::Action;
use graph_cache::Digest;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// The files that differ from those of the last action in a folder.
pub(crate) struct Changes<'a> {
    root: &'a Path,
    /// Where the action runs: the root, or its private copy.
    place: &'a Path,
    paths: Vec<String>,
    /// One of them may have another name in the private copy.
    renamed: bool,
}

impl<'a> Changes<'a> {
    pub(crate) fn between(
        [before, now]: [&BTreeMap<String, Digest>; 2],
        [root, place]: [&'a Path; 2],
        unclaimed_differ: bool,
    ) -> Self {
        let mut paths = BTreeSet::from_iter(before.keys().chain(now.keys()));
        paths.retain(|&path| before.get(path) != now.get(path));
        Self {
            root,
            place,
            paths: paths.into_iter().cloned().collect(),
            renamed: unclaimed_differ && place != root,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.renamed
    }

    /// Whether a changed file is at or beneath this path, if that is absolute.
    pub(crate) fn reach(&self, path: &Path) -> bool {
        self.reach_with(path, |_| true)
    }

    fn reach_with(&self, path: &Path, counts: impl Fn(&str) -> bool) -> bool {
        let is_reached = |path: &Path| {
            let within = [self.place, self.root].map(|base| path.strip_prefix(base).ok());
            let name = within[0].or(within[1]).unwrap_or(path);
            let lies_there = |it: &String| {
                Path::new(it) == name || Path::new(it).starts_with(name) && counts(it)
            };
            self.renamed && within[0].is_some() || self.paths.iter().any(lies_there)
        };
        path.is_absolute()
            && (is_reached(path) || fs::canonicalize(path).is_ok_and(|real| is_reached(&real)))
    }

    /// The variables, declared or in Cargo's `[env]`, that lead to a changed file.
    pub(crate) fn variables(&self, action: &Action<'_>) -> BTreeSet<String> {
        if self.is_empty() {
            return BTreeSet::new();
        }
        let declared = action.variables.keys().filter_map(|&name| {
            let value = action.env.get(name)?;
            Some((name.to_owned(), (*value).to_owned()))
        });
        // One that names the root would otherwise make every edit a change.
        let is_data = |path: &str| !path.ends_with(".rs");
        let leads_to_one = |value: &str| {
            let mut paths = value.split([':', ' ', '=', ',']).chain([value]);
            paths.any(|path| self.reach_with(Path::new(path), is_data))
        };
        let files = self.configuration_files(action);
        (declared.chain(files.iter().flat_map(|file| configured_variables(file))))
            .filter_map(|(name, value)| leads_to_one(&value).then_some(name))
            .collect()
    }

    fn configuration_files(&self, action: &Action<'_>) -> BTreeSet<PathBuf> {
        let own = (action.files.keys().chain(&action.readable)).map(|it| self.place.join(it));
        let is_configuration = |it: &PathBuf| it.parent().is_some_and(|it| it.ends_with(".cargo"));
        let folders = self.place.ancestors().map(|folder| folder.join(".cargo"));
        let above = (folders.chain(action.env.get("CARGO_HOME").map(PathBuf::from)))
            .flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)));
        own.filter(is_configuration).chain(above).collect()
    }
}

/// The `[env]` of a configuration file. Cargo itself reports one that does not parse.
fn configured_variables(file: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let config: Table = text.parse().unwrap_or_default();
    let base = file.ancestors().nth(2).unwrap_or(file);
    let settings = config.get("env").and_then(Value::as_table);
    (settings.into_iter().flatten())
        .filter_map(|(name, setting)| {
            let value = setting.get("value").unwrap_or(setting).as_str()?;
            let value = match setting.get("relative").and_then(Value::as_bool) {
                Some(true) => base.join(value).display().to_string(),
                _ => value.to_owned(),
            };
            Some((name.clone(), value))
        })
        .collect()
}
