//! What differs between a commit and the working tree, whatever git has been told to pass over.

use super::{Repository, failed, run};
use graph_cache::parallel;
use graph_crates::path::{beneath, join};
use graph_plan::PlanError;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::thread;

/// How `git ls-files` starts the record of an untracked path, and of a regular file with no mark.
const UNTRACKED: &str = "? ";
const PLAIN: &str = "H 100";

/// What git has in a git path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Absent,
    File,
    Symlink,
    Submodule,
}

/// An entry of the index.
pub(crate) struct IndexEntry {
    pub git_path: String,
    pub mode: Mode,
    /// A sparse checkout leaves it out.
    pub is_left_out: bool,
    assumes_unchanged: bool,
    skips_worktree: bool,
}

pub(crate) struct DiffEntry {
    pub git_path: String,
    /// In the commit, and now.
    pub modes: [Mode; 2],
    /// Its object in the commit.
    pub id: String,
}

pub(crate) struct GitStatus {
    /// Some file beneath the root is tracked, or is not ignored.
    pub knows_the_root: bool,
    /// The entries that are more than a regular file with no mark.
    pub special: Vec<IndexEntry>,
    pub changed: Vec<DiffEntry>,
    pub untracked: Vec<String>,
    /// The tracked symlinks, also those in submodules.
    pub links: Vec<String>,
}

/// What git does not say of a repository's submodules unless it is asked in each.
#[derive(Default)]
struct Submodules {
    /// Those that have a file marked to be passed over, and a change that it may hide.
    quiet: Vec<DiffEntry>,
    links: Vec<String>,
}

impl Mode {
    fn of(octal: &str) -> Self {
        match octal {
            "000000" => Self::Absent,
            "120000" => Self::Symlink,
            "160000" => Self::Submodule,
            _ => Self::File,
        }
    }
}

impl Repository {
    pub(crate) fn status(&self, commit: &str) -> Result<GitStatus, PlanError> {
        // Threads of their own, since they only wait, and the planner may have all that a map could get.
        let (raw, records) = thread::scope(|scope| {
            let raw = scope.spawn(|| self.raw_diff(commit, &[]));
            let records = self.index_records(&["--others", "--exclude-standard"]);
            (raw.join().expect("asking git does not panic"), records)
        });
        let (raw, records) = (raw?, records?);
        let special = self.special_entries(&records);
        let mut changed = match special.iter().any(IndexEntry::is_hidden_from_diff) {
            true => changed(&self.raw_diff(commit, &special)?),
            false => changed(&raw),
        };
        let submodules = self.submodules(&special)?;
        // Git's own record of a git path comes last, and stands.
        changed.splice(..0, submodules.quiet);
        let records = || records.split_terminator('\0');
        let untracked = records().filter_map(|it| it.strip_prefix(UNTRACKED));
        let untracked = Vec::from_iter(untracked.map(|it| it.trim_end_matches('/').to_owned()));
        let tracked = records().filter_map(|it| Some(split_record(it)?.1));
        let mut known = tracked.chain(untracked.iter().map(String::as_str));
        Ok(GitStatus {
            knows_the_root: known.any(|git_path| beneath(&self.prefix, git_path).is_some()),
            links: links_among(&special).chain(submodules.links).collect(),
            special,
            changed,
            untracked,
        })
    }

    fn submodules(&self, tracked: &[IndexEntry]) -> Result<Submodules, PlanError> {
        let is_there =
            |it: &&IndexEntry| it.mode == Mode::Submodule && self.has_submodule_files(&it.git_path);
        let submodules = Vec::from_iter(tracked.iter().filter(is_there));
        let found = parallel::map(&submodules, 1, |entry| {
            let inner = self.submodule(&entry.git_path)?;
            let tracked = inner.special_entries(&inner.index_records(&[])?);
            let nested = inner.submodules(&tracked)?;
            let hides_a_change = tracked.iter().any(IndexEntry::is_hidden_from_diff)
                && !inner.raw_diff("HEAD", &tracked)?.is_empty()
                || !nested.quiet.is_empty();
            let quiet = hides_a_change.then(|| DiffEntry {
                git_path: entry.git_path.clone(),
                modes: [Mode::Submodule; 2],
                id: String::new(),
            });
            let links = links_among(&tracked).chain(nested.links);
            Ok((
                quiet,
                Vec::from_iter(links.map(|it| join(&entry.git_path, &it))),
            ))
        });
        let mut all = Submodules::default();
        for (quiet, links) in PlanError::collect(found)? {
            all.quiet.extend(quiet);
            all.links.extend(links);
        }
        Ok(all)
    }

    fn index_records(&self, more: &[&str]) -> Result<String, PlanError> {
        run(self.git(&["ls-files", "-z", "--stage", "-v"]).args(more)).map_err(failed)
    }

    fn special_entries(&self, records: &str) -> Vec<IndexEntry> {
        let is_sparse = std::cell::LazyCell::new(|| {
            let setting = run(&mut self.git(&["config", "--type=bool", "core.sparseCheckout"]));
            setting.is_ok_and(|value| value.trim() == "true")
        });
        let entry = |record: &str| {
            let (fields, git_path) = split_record(record).filter(|_| !record.starts_with(PLAIN))?;
            let mut fields = fields.split(' ');
            let (tag, mode) = (fields.next()?, fields.next()?);
            let skips_worktree = tag.eq_ignore_ascii_case("S");
            let is_absent = || fs::symlink_metadata(self.on_disk(git_path)).is_err();
            Some(IndexEntry {
                git_path: git_path.into(),
                mode: Mode::of(mode),
                is_left_out: skips_worktree && *is_sparse && is_absent(),
                assumes_unchanged: matches!(tag, "h" | "s"),
                skips_worktree,
            })
        };
        records.split_terminator('\0').filter_map(entry).collect()
    }

    /// The records of `git diff --raw -z`, with the marks of these entries taken off.
    fn raw_diff(&self, commit: &str, tracked: &[IndexEntry]) -> Result<String, PlanError> {
        // Only this form of diff looks past a new mtime, through the repository's filters. It then
        // rewrites the index, so it gets a copy.
        let scratch = tempfile::tempdir().map_err(failed)?;
        let copy = scratch.path().join("index");
        self.copy_index(&copy)
            .map_err(|error| failed(format!("cannot copy {}: {error}", self.index)))?;
        let git = |args: &[&str]| {
            let mut git = self.git(args);
            git.env("GIT_INDEX_FILE", &copy);
            git
        };
        let unmark = |option, has_mark: fn(&IndexEntry) -> bool| {
            let marked = tracked
                .iter()
                .filter(|it| it.is_hidden_from_diff() && has_mark(it));
            let git_paths: String = marked.flat_map(|it| [&it.git_path, "\0"]).collect();
            if !git_paths.is_empty() {
                let list = as_file(&git_paths).map_err(failed)?;
                run(git(&["update-index", "-z", option, "--stdin"]).stdin(list)).map_err(failed)?;
            }
            Ok::<_, PlanError>(())
        };
        unmark("--no-assume-unchanged", |it| it.assumes_unchanged)?;
        unmark("--no-skip-worktree", |it| it.skips_worktree)?;
        let mut diff = git(&[
            "diff",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--no-ext-diff",
        ]);
        run(diff.args(["-O/dev/null", "--ignore-submodules=none", commit, "--"])).map_err(failed)
    }

    fn copy_index(&self, copy: &Path) -> io::Result<()> {
        // Git trusts an entry only if it is older than the index itself.
        let modified = fs::metadata(&self.index)?.modified()?;
        fs::copy(&self.index, copy)?;
        File::open(copy)?.set_modified(modified)
    }
}

fn links_among(entries: &[IndexEntry]) -> impl Iterator<Item = String> {
    let links = entries.iter().filter(|it| it.mode == Mode::Symlink);
    links.map(|it| it.git_path.clone())
}

/// A tracked path's record is `TAG MODE ID STAGE`, a tab and the git path.
fn split_record(record: &str) -> Option<(&str, &str)> {
    (!record.starts_with(UNTRACKED)).then(|| record.split_once('\t'))?
}

impl IndexEntry {
    fn is_hidden_from_diff(&self) -> bool {
        (self.assumes_unchanged || self.skips_worktree) && !self.is_left_out
    }
}

fn as_file(text: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Each record is `:OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS` and a git path.
fn changed(raw: &str) -> Vec<DiffEntry> {
    let mut fields = raw.split_terminator('\0');
    let next = || {
        let mut record = fields.next()?.trim_start_matches(':').split(' ');
        Some(DiffEntry {
            modes: [record.next()?, record.next()?].map(Mode::of),
            id: record.next()?.into(),
            git_path: fields.next()?.into(),
        })
    };
    std::iter::from_fn(next).collect()
}
