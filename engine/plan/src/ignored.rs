//! What git ignores in the working tree.

use crate::layout::{ancestors, beneath, join};
use crate::{EntryKind, TreeEntry};
use graph_cache::{Observation, Root};
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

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
    index: PathBuf,
    /// The files that git tracks although a pattern matches them, and their folders.
    tracked: OnceLock<(Observation<'static>, FxHashSet<String>)>,
}

impl Ignored {
    pub(crate) fn discover(disk: &Root) -> Self {
        let root = disk.path();
        let (mut outer, mut grounds) = (Vec::new(), Vec::new());
        let mut git_folder = root.join(".git");
        if let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) {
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
            git_folder = follow(top, ".git", "gitdir:").unwrap_or_else(|| top.join(".git"));
            let common = follow(&git_folder, "commondir", "").unwrap_or_else(|| git_folder.clone());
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
            index: git_folder.join("index"),
            tracked: OnceLock::new(),
        }
    }

    pub(crate) fn drop_from(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> Vec<Observation<'static>> {
        if beneath("", folder).is_none() {
            return Vec::new();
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
            return observations;
        }
        let mut index = None;
        entries.retain(|entry| {
            let (path, is_folder) = (join(folder, &entry.name), entry.kind == EntryKind::Folder);
            let ignores = |path: &str, is_folder| self.ignores(&inner, path, is_folder);
            // A wildcard gets into an ignored folder only for the sake of a tracked file there.
            let entered_for_tracked =
                |folder: &str| ignores(folder, true) && self.tracked().1.contains(folder);
            if !ignores(&path, is_folder) && !ancestors(&path).any(entered_for_tracked) {
                return true;
            }
            let (observation, tracked) = self.tracked();
            index = Some(observation);
            tracked.contains(&path)
        });
        observations.extend(index.cloned());
        observations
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

    fn tracked(&self) -> &(Observation<'static>, FxHashSet<String>) {
        self.tracked.get_or_init(|| {
            let index = Observation::of(&self.root, self.index.to_string_lossy());
            let mut git = Command::new("git");
            git.args([
                "ls-files",
                "-z",
                "--cached",
                "--ignored",
                "--exclude-standard",
            ])
            .current_dir(self.root.path())
            .stderr(Stdio::null());
            let listed = self
                .index
                .exists()
                .then(|| git.output().ok())
                .flatten()
                .map(|output| output.stdout);
            let listed = String::from_utf8_lossy(listed.as_deref().unwrap_or_default());
            let paths = listed
                .split_terminator('\0')
                .flat_map(|path| ancestors(path).chain([path]));
            (index, paths.map(str::to_owned).collect())
        })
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

/// The folder that one of git's pointer files names.
fn follow(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    Some(
        folder.join(
            fs::read_to_string(folder.join(file))
                .ok()?
                .strip_prefix(prefix)?
                .trim(),
        ),
    )
}
