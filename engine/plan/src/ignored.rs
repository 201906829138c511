//! What git ignores in the working tree.

use crate::repositories::{follow, git_folder, observe};
use crate::{EntryKind, Tracked, TreeEntry, git};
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
    fn read(root: &Root, path: &Path) -> Self {
        let observation = observe(root, path);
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

    fn ignores(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let found = self.patterns.matched(path, is_folder);
        (!found.is_none()).then(|| found.is_ignore())
    }
}

/// The rules of a repository that are in no folder of its working tree.
#[derive(Default)]
struct Excludes {
    files: Vec<IgnoreFile>,
    /// git's settings, which may name others.
    settings: Vec<Observation<'static>>,
}

impl Excludes {
    fn read(root: &Root, top: &Path) -> Self {
        if !top.join(".git").exists() {
            return Self::default();
        }
        let own = git_folder(top);
        let common = follow(&own, "commondir", "").unwrap_or(own);
        let settings = common.join("config");
        let users = excludes_named_in(&settings).map(|it| top.join(it));
        let files = [
            Some(common.join("info/exclude")),
            users.or_else(gitconfig_excludes_path),
        ];
        Self {
            files: Vec::from_iter(files.iter().flatten().map(|it| IgnoreFile::read(root, it))),
            settings: Vec::from_iter(
                users_settings()
                    .chain([settings])
                    .map(|it| observe(root, &it)),
            ),
        }
    }
}

/// What one real folder adds to the rules.
struct Folder {
    ignore_file: IgnoreFile,
    /// Its `.git`, where it has none.
    no_repository: Option<Observation<'static>>,
}

/// The rules that hold in one real folder.
struct Rules<'p> {
    /// It and those above it, up to the top of its repository.
    folders: Vec<(&'p Path, Arc<Folder>)>,
    top: &'p Path,
    excludes: Arc<Excludes>,
}

impl Rules<'_> {
    /// The strongest first, each with the folder that its patterns start from.
    fn files(&self) -> impl Iterator<Item = (&Path, &IgnoreFile)> {
        let within = self.folders.iter().map(|(at, it)| (*at, &it.ignore_file));
        within.chain(self.excludes.files.iter().map(|it| (self.top, it)))
    }

    /// The first rule that speaks of a path decides.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let decide = |(base, file): (&Path, &IgnoreFile)| {
            let rest = path.strip_prefix(base).ok().filter(|_| path != base)?;
            file.ignores(rest, is_folder)
        };
        let mut files = self.files().filter(|it| !it.1.patterns.is_empty());
        files.find_map(decide).unwrap_or(false)
    }

    fn ignored_folders(&self) -> impl Iterator<Item = &Path> {
        let folders = self.folders.iter().map(|it| it.0);
        folders.filter(|it| self.ignores(it, true))
    }

    fn observations(&self) -> Vec<Observation<'static>> {
        let files = self.files().map(|(_, it)| &it.observation);
        let absent = self.folders.iter().flat_map(|it| &it.1.no_repository);
        Vec::from_iter(files.chain(absent).chain(&self.excludes.settings).cloned())
    }
}

pub(crate) struct Ignored {
    root: Root,
    /// Nothing outside this folder is ignored. It is the root, or the top of the root's repository.
    top: PathBuf,
    /// Why no repository around the root counts, if none does.
    grounds: Vec<Observation<'static>>,
    folders: Mutex<FxHashMap<PathBuf, Arc<Folder>>>,
    excludes: Mutex<FxHashMap<PathBuf, Arc<Excludes>>>,
    /// Those stay although a pattern matches them.
    tracked: Tracked,
}

impl Ignored {
    pub(crate) fn discover(root: &Root) -> Self {
        let tracked = Tracked::new(root);
        let (top, grounds) = match tracked.repositories.top_of(root.path()) {
            Some(top) => (top, Vec::new()),
            None => (root.path(), tracked.repositories.absent()),
        };
        let mut ignored = Self {
            root: root.clone(),
            top: top.into(),
            grounds,
            folders: Mutex::default(),
            excludes: Mutex::default(),
            tracked,
        };
        // A workspace in an ignored folder is no part of the repository around it.
        let rules = ignored.rules_in(root.path());
        if rules.ignored_folders().next().is_some() {
            (ignored.top, ignored.grounds) = (root.path().into(), rules.observations());
        }
        ignored
    }

    pub(crate) fn drop_from(
        &self,
        folder: &str,
        entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        // As git sees it. A folder of an older commit may be gone.
        let named = self.root.join(folder);
        let real = named.canonicalize().unwrap_or(named);
        if !real.starts_with(&self.top) {
            return Ok(self.grounds.clone());
        }
        let (rules, mut indexes) = (self.rules_in(&real), Vec::new());
        let mut is_tracked = |path: &Path| self.tracked.holds(path, &mut indexes);
        // A wildcard gets into an ignored folder only for the sake of a tracked file there.
        let mut is_for_tracked = false;
        for folder in rules.ignored_folders() {
            is_for_tracked |= is_tracked(folder)?;
        }
        for entry in std::mem::take(entries) {
            let (path, is_folder) = (real.join(&*entry.name), entry.kind == EntryKind::Folder);
            if !is_for_tracked && !rules.ignores(&path, is_folder) || is_tracked(&path)? {
                entries.push(entry);
            }
        }
        Ok([rules.observations(), self.grounds.clone(), indexes].concat())
    }

    fn rules_in<'p>(&self, real: &'p Path) -> Rules<'p> {
        let (mut folders, mut top) = (Vec::new(), real);
        for path in real.ancestors() {
            let folder = self.folder(path);
            let is_top = folder.no_repository.is_none() || path == self.top;
            folders.push((path, folder));
            top = path;
            if is_top {
                break;
            }
        }
        let read = || Excludes::read(&self.root, top).into();
        let excludes = self
            .excludes
            .lock()
            .entry(top.into())
            .or_insert_with(read)
            .clone();
        Rules {
            folders,
            top,
            excludes,
        }
    }

    fn folder(&self, real: &Path) -> Arc<Folder> {
        let read = || {
            Arc::new(Folder {
                ignore_file: IgnoreFile::read(&self.root, &real.join(IGNORE_FILE)),
                no_repository: self.tracked.repositories.absent_in(real),
            })
        };
        self.folders
            .lock()
            .entry(real.into())
            .or_insert_with(read)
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
    let path = git::run(git.arg("core.excludesFile")).ok()?;
    Some(path.trim_end().into())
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
