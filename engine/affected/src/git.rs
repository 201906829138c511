//! The `git` program. Nothing here writes to the repository.

use graph_kdl::{Diagnostic, Span};
use graph_plan::PlanError;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

pub(crate) struct Repository {
    /// The absolute path of its working tree.
    pub top: String,
    /// The root's path from `top`.
    pub prefix: String,
    index: String,
    is_shallow: bool,
}

fn git(folder: &str, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .args(args)
        .env("GIT_OPTIONAL_LOCKS", "0")
        .stdin(Stdio::null());
    git
}

/// What it printed, or else its complaint.
fn run(git: &mut Command) -> Result<String, String> {
    let output = git
        .output()
        .map_err(|error| format!("cannot start git: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr).trim().into())
    }
}

fn failed(complaint: impl std::fmt::Display) -> PlanError {
    PlanError::Surroundings(format!("cannot ask git what changed: {complaint}"))
}

impl Repository {
    pub(crate) fn find() -> Result<Self, PlanError> {
        let questions = [
            "rev-parse",
            "--is-shallow-repository",
            "--show-toplevel",
            "--show-prefix",
            "--path-format=absolute",
            "--git-path",
            "index",
        ];
        let answers = run(&mut git(".", &questions)).map_err(failed)?;
        let [shallow, top, prefix, index] = answers.lines().collect::<Vec<_>>()[..] else {
            return Err(failed("the repository's path holds a line break"));
        };
        Ok(Self {
            top: top.into(),
            prefix: prefix.trim_end_matches('/').into(),
            index: index.into(),
            is_shallow: shallow == "true",
        })
    }

    pub(crate) fn merge_base(&self, since: &str) -> Result<String, PlanError> {
        match run(&mut git(
            &self.top,
            &["merge-base", "--end-of-options", since, "HEAD"],
        )) {
            Ok(commit) => Ok(commit.trim().into()),
            Err(complaint) => Err(self.explain_missing_base(since, &complaint)),
        }
    }

    fn explain_missing_base(&self, since: &str, complaint: &str) -> PlanError {
        // Without the suffix, `--verify` accepts any full hash, whether or not git has it.
        let exists = |name: &str| {
            let name = &format!("{name}^{{commit}}");
            run(&mut git(
                &self.top,
                &["rev-parse", "--verify", "--end-of-options", name],
            ))
            .is_ok()
        };
        let (branch, is_known) = (
            since.strip_prefix("origin/").unwrap_or(since),
            exists(since),
        );
        let (source, place) =
            match branch.len() >= 40 && branch.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                true => (branch.to_owned(), String::new()),
                false => (
                    format!("{branch}:refs/remotes/origin/{branch}"),
                    format!(", and use `--since origin/{branch}`"),
                ),
            };
        let (message, help) = if !exists("HEAD") {
            (
                "this branch has no commit yet".into(),
                "make one, to have something to compare with".into(),
            )
        } else if let Some((base, _)) = since.split_once("..") {
            (
                format!("`{since}` is a range, and `--since` takes one commit"),
                format!("write `--since {base}`, which compares with the merge base"),
            )
        } else if !is_known && since.bytes().all(|byte| byte == b'0') {
            (
                format!("`{since}` names no commit: CI gives that for a new branch"),
                "name the branch that it started from, as in `--since origin/main`".into(),
            )
        } else if !is_known && exists(&format!("origin/{since}")) {
            (
                format!("git does not know `{since}`"),
                format!(
                    "use `--since origin/{since}`, or make the branch with `git fetch origin {since}:{since}`"
                ),
            )
        } else if self.is_shallow {
            let wanted = if is_known || since.starts_with("HEAD") {
                "`".to_owned()
            } else {
                format!(" {source}`{place}")
            };
            return PlanError::Surroundings(format!(
                "this shallow clone lacks the merge base of `{since}` and HEAD: get it with \
                 `git fetch --unshallow origin{wanted} (on GitHub, give actions/checkout `fetch-depth: 0`)"
            ));
        } else if !is_known {
            (
                format!("git does not know `{since}`"),
                format!("check the name, or get it with `git fetch origin {source}`{place}"),
            )
        } else if complaint.is_empty() {
            (
                format!("`{since}` and HEAD have no commit in common"),
                "name the branch that this one started from, after `git fetch`".into(),
            )
        } else {
            return failed(complaint);
        };
        let (message, help): (String, String) = (message, help);
        Diagnostic::new(message, &Span::default()).help(help).into()
    }

    /// The records of `git diff --raw -z` between a commit and the working tree.
    pub(crate) fn raw_diff(&self, commit: &str) -> Result<String, PlanError> {
        // Only this form of diff looks past a new mtime, through the repository's filters. It then
        // rewrites the index, so it gets a copy.
        let scratch = tempfile::tempdir().map_err(failed)?;
        let copy = scratch.path().join("index");
        self.copy_index(&copy).map_err(failed)?;
        let settings = [
            "-c",
            "diff.autoRefreshIndex=true",
            "-c",
            "core.splitIndex=false",
        ];
        let diff = [
            "diff",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--no-ext-diff",
            "--ignore-submodules=none",
            commit,
            "--",
        ];
        run(git(&self.top, &settings)
            .args(diff)
            .env("GIT_INDEX_FILE", copy))
        .map_err(failed)
    }

    fn copy_index(&self, copy: &Path) -> io::Result<()> {
        // Git trusts an entry only if it is older than the index itself.
        let modified = fs::metadata(&self.index)?.modified()?;
        fs::copy(&self.index, copy)?;
        File::open(copy)?.set_modified(modified)
    }

    /// The records of `git ls-files -z` with these options.
    pub(crate) fn list(&self, options: &[&str]) -> Result<String, PlanError> {
        run(git(&self.top, &["ls-files", "-z"]).args(options)).map_err(failed)
    }
}

/// Reads blobs through one `git cat-file`.
pub(crate) struct Blobs {
    git: Child,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub(crate) fn start(repository: &Repository) -> io::Result<Self> {
        let mut git = git(&repository.top, &["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(git.stdout.take().expect("it was piped"));
        Ok(Self { git, answers })
    }

    pub(crate) fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        writeln!(self.git.stdin.as_mut().expect("it was piped"), "{id}")?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size: Option<usize> = header
            .split_whitespace()
            .nth(2)
            .and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| {
            io::Error::other(format!(
                "git lacks its object {id}: try `git fetch --refetch`"
            ))
        })?;
        let mut blob = vec![0; size + "\n".len()];
        self.answers.read_exact(&mut blob)?;
        blob.pop();
        Ok(blob)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.git.wait();
    }
}
