//! What git ignores in the working tree.

use crate::layout::{ancestors, beneath, join};
use crate::tracked::{follow, git_folder, top_of};
use crate::{EntryKind, Tracked, TreeEntry};
use graph_cache::{Observation, Root};
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

pub(crate) const IGNORE_FILE: &str = ".gitignore";

/// One file of patterns.
struct IgnoreFile {
    observation: Observation<'static>,
    patterns: Gitignore,
}

impl IgnoreFile {
    fn read(root: &Root, path: impl AsRef<Path>) -> Self {
        let observation = Observation::of(root, path.as_ref().to_string_lossy());
        let mut builder = GitignoreBuilder::new("");
        // As with git, a file or a line that cannot be read ignores nothing.
        let bytes = fs::read(root.join(path)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        for line in text.trim_start_matches('\u{feff}').lines() {
            // To git, braces are plain characters.
            let escape = |line: String, brace| {
                line.replace(&format!("\\{brace}"), brace)
                    .replace(brace, &format!("\\{brace}"))
            };
            _ = builder.add_line(None, &["{", "}"].into_iter().fold(line.to_owned(), escape));
        }
        Self {
            observation,
            patterns: builder.build().unwrap_or_else(|_| Gitignore::empty()),
        }
    }

    fn ignores(&self, path: &str, is_folder: bool) -> Option<bool> {
        let found = self.patterns.matched(path, is_folder);
        (!found.is_none()).then(|| found.is_ignore())
    }
}

pub(crate) struct Ignored {
    root: Root,
    /// Rules from outside the root, strongest first, each with the root's path as they see it.
    outer: Vec<(String, IgnoreFile)>,
    /// What would bring other such rules: git's settings, a repository here, or an end to ignoring
    /// the root.
    grounds: Vec<Observation<'static>>,
    inner: Mutex<FxHashMap<String, Arc<IgnoreFile>>>,
    /// Those stay although a pattern matches them.
    tracked: Tracked,
}

impl Ignored {
    pub(crate) fn discover(disk: &Root) -> Self {
        let root = disk.path();
        let (mut outer, mut grounds) = (Vec::new(), Vec::new());
        if let Some(top) = top_of(root) {
            let seen_from = |folder| {
                root.strip_prefix(folder)
                    .unwrap_or(root)
                    .to_string_lossy()
                    .into_owned()
            };
            for folder in root
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(top))
            {
                outer.push((
                    seen_from(folder),
                    IgnoreFile::read(disk, folder.join(IGNORE_FILE)),
                ));
            }
            let own = git_folder(top);
            let common = follow(&own, "commondir", "").unwrap_or(own);
            grounds
                .extend(users_settings().map(|file| Observation::of(disk, file.to_string_lossy())));
            let settings = common.join("config");
            grounds.push(Observation::of(disk, settings.to_string_lossy()));
            let users = excludes_named_in(&settings).map(|it| top.join(it));
            let excludes = [
                Some(common.join("info/exclude")),
                users.or_else(gitconfig_excludes_path),
            ];
            outer.extend(
                excludes
                    .into_iter()
                    .flatten()
                    .map(|file| (seen_from(top), IgnoreFile::read(disk, file))),
            );
        }
        // A workspace in an ignored folder is no part of the repository around it.
        let ignores_root = |(root, rules): &&(String, IgnoreFile)| {
            !root.is_empty()
                && rules
                    .patterns
                    .matched_path_or_any_parents(root, true)
                    .is_ignore()
        };
        if let Some((_, rules)) = outer.iter().find(ignores_root) {
            grounds.push(rules.observation.clone());
            outer.clear();
        }
        if outer.is_empty() {
            grounds.push(Observation::of(disk, ".git"));
        }
        Self {
            root: disk.clone(),
            outer,
            grounds,
            inner: Mutex::default(),
            tracked: Tracked::new(disk),
        }
    }

    pub(crate) fn drop_from(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        if beneath("", folder).is_none() {
            return Ok(Vec::new());
        }
        let own = (!folder.is_empty()).then_some(folder);
        let inner: Vec<_> = own
            .into_iter()
            .chain(ancestors(folder))
            .chain([""])
            .map(|folder| (folder, self.rules_in(folder)))
            .collect();
        let rules = || {
            inner
                .iter()
                .map(|(_, rules)| &**rules)
                .chain(self.outer.iter().map(|(_, rules)| rules))
        };
        let mut observations: Vec<_> = rules().map(|rules| rules.observation.clone()).collect();
        observations.extend(self.grounds.iter().cloned());
        if rules().all(|rules| rules.patterns.is_empty()) {
            return Ok(observations);
        }
        let mut indexes = Vec::new();
        let mut is_tracked = |path: &str| self.tracked.holds(path, &mut indexes);
        // A wildcard gets into an ignored folder only for the sake of a tracked file there.
        let mut is_for_tracked = false;
        for folder in own.into_iter().chain(ancestors(folder)) {
            is_for_tracked |= self.ignores(&inner, folder, true) && is_tracked(folder)?;
        }
        for entry in std::mem::take(entries) {
            let (path, is_folder) = (join(folder, &entry.name), entry.kind == EntryKind::Folder);
            if !is_for_tracked && !self.ignores(&inner, &path, is_folder) || is_tracked(&path)? {
                entries.push(entry);
            }
        }
        observations.extend(indexes);
        Ok(observations)
    }

    /// The first rule that speaks of a path decides. `inner` has the innermost folder's first.
    fn ignores(&self, inner: &[(&str, Arc<IgnoreFile>)], path: &str, is_folder: bool) -> bool {
        let within = inner
            .iter()
            .map(|(base, rules)| rules.ignores(beneath(base, path)?, is_folder));
        let around = self
            .outer
            .iter()
            .map(|(root, rules)| rules.ignores(&join(root, path), is_folder));
        within.chain(around).flatten().next().unwrap_or(false)
    }

    fn rules_in(&self, folder: &str) -> Arc<IgnoreFile> {
        let mut inner = self.inner.lock();
        inner
            .entry(folder.to_owned())
            .or_insert_with(|| Arc::new(IgnoreFile::read(&self.root, join(folder, IGNORE_FILE))))
            .clone()
    }
}

/// The `core.excludesFile` of a repository's own settings.
fn excludes_named_in(settings: &Path) -> Option<PathBuf> {
    // Few have one, and asking git takes a process.
    let text = fs::read_to_string(settings).ok()?;
    text.to_lowercase().find("excludesfile")?;
    let mut git = Command::new("git");
    git.args(["config", "--type=path", "--file"]).arg(settings);
    let output = git.arg("core.excludesFile").output().ok()?;
    let path = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| path.trim_end().into())
}

/// The files in which `core.excludesFile` may name the user's own rules.
fn users_settings() -> impl Iterator<Item = PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    let folder = env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
    let folder = folder.map_or_else(|| home.join(".config"), PathBuf::from);
    let named = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].map(env::var_os);
    let usual = [
        home.join(".gitconfig"),
        folder.join("git/config"),
        "/etc/gitconfig".into(),
    ];
    named.into_iter().flatten().map(PathBuf::from).chain(usual)
}
