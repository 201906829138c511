//! What one compiler or build script used, and how that is gathered while it runs.

use crate::layout::{Layout, entries, text};
use crate::leavings;
use crate::view::{changed_at, file_clock, folder_fact, program_fact};
use crate::watch::Verb;
use graph_crates::path::join;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Trace {
    /// The hash in the unit's name, or else its package's name.
    pub(crate) unit: String,
    /// Its package's folder.
    pub(crate) folder: String,
    /// The names of the [facts](crate::view::View) that it asked about.
    pub(crate) facts: BTreeSet<String>,
    /// It wrote outside the target folder: in a private copy or `{{out}}`, which do not last.
    pub(crate) wrote_elsewhere: bool,
    pub(crate) has_leavings: bool,
    /// If not, it may have used any file.
    pub(crate) is_complete: bool,
}

impl Trace {
    /// All that were saved in a folder. One that was cut short is of a unit that did not finish.
    pub(crate) fn saved_in(layout: &Layout) -> impl Iterator<Item = Self> + use<> {
        let files = entries(&layout.traces()).flat_map(fs::read);
        files.flat_map(|bytes| serde_json::from_slice(&bytes))
    }

    pub(crate) fn save(&self, layout: &Layout) -> io::Result<()> {
        let name = format!("{}.{}", self.unit, process::id());
        fs::write(layout.traces().join(name), serde_json::to_vec(self)?)
    }
}

/// Turns the paths that a program names into a [`Trace`].
pub(crate) struct Gatherer {
    trace: Trace,
    /// A build script's `OUT_DIR`.
    out: Option<PathBuf>,
    /// It opened a Rust source, and so did not hand its work to a server.
    read_rust: bool,
    target: PathBuf,
    /// Where nothing can be an input: the temporary folder, downloads and the kernel's files.
    foreign: Vec<PathBuf>,
    /// The folders of `PATH`, whose names differ with the tools.
    search: Vec<PathBuf>,
    /// The compiler's working folders, each with a `/` at its end.
    own: Vec<OsString>,
    seen: HashSet<(Verb, OsString)>,
    /// What it tried to write outside the target folder.
    written: Vec<PathBuf>,
    began: Duration,
}

impl Gatherer {
    pub(crate) fn new(layout: &Layout, unit: String, out: Option<PathBuf>) -> Self {
        let variable = |name| env::var_os(name).unwrap_or_default();
        let home = PathBuf::from(variable("CARGO_HOME"));
        let mut foreign = vec![env::temp_dir(), home.join("registry"), home.join("git")];
        foreign.extend(["/dev", "/proc", "/sys"].map(PathBuf::from));
        foreign.retain(|folder| !layout.0.starts_with(folder));
        Self {
            trace: Trace {
                unit,
                folder: text(Path::new(&variable("CARGO_MANIFEST_DIR"))),
                ..Trace::default()
            },
            out,
            read_rust: false,
            target: layout.target(),
            foreign,
            search: env::split_paths(&variable("PATH")).collect(),
            own: Vec::new(),
            seen: HashSet::new(),
            written: Vec::new(),
            began: file_clock(),
        }
    }

    /// Most of a compiler's calls name its own folders, which hold no link to an input.
    pub(crate) fn pass_over<'a>(&mut self, folders: impl Iterator<Item = &'a Path>) {
        self.own.extend(folders.map(|it| it.join("").into()));
    }

    pub(crate) fn is_build_script(&self) -> bool {
        self.out.is_some()
    }

    pub(crate) fn finish(&mut self, saw_all: bool) -> &Trace {
        let mut written = self.written.iter().flat_map(fs::symlink_metadata);
        self.trace.wrote_elsewhere = written.any(|file| changed_at(&file) >= self.began);
        self.trace.is_complete = saw_all && (self.read_rust || self.is_build_script());
        &self.trace
    }

    pub(crate) fn note(&mut self, verb: Verb, path: &Path) -> io::Result<()> {
        let is_own = |folder: &OsString| path.as_os_str().as_bytes().starts_with(folder.as_bytes());
        if self.own.iter().any(is_own) || !self.seen.insert((verb, path.into())) {
            return Ok(());
        }
        let named = PathBuf::from(join("", &text(path)));
        if matches!(verb, Verb::Write | Verb::MakeFolder) {
            return self.note_writing(verb, &named);
        }
        self.read_rust |= verb == Verb::Read && path.extension().is_some_and(|it| it == "rs");
        let is_searched = self.search.iter().any(|it| named.parent() == Some(it));
        if let Some(name) = named
            .file_name()
            .filter(|_| verb == Verb::Run || is_searched)
        {
            self.trace
                .facts
                .insert(program_fact(&name.to_string_lossy()));
        }
        // An input may be a link, or be reached through one.
        let real = real_path(path).filter(|real| *real != named);
        for path in real.into_iter().chain([named]) {
            if path.starts_with(&self.target) || self.is_foreign(&path) {
                continue;
            }
            if verb != Verb::Look || !path.is_dir() {
                self.trace.facts.insert(text(&path));
            } else if !self.target.starts_with(&path) {
                self.trace.facts.insert(folder_fact(&text(&path)));
            }
        }
        Ok(())
    }

    fn note_writing(&mut self, verb: Verb, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return Ok(());
        }
        if !path.starts_with(&self.target) {
            let counts = !self.is_foreign(path);
            self.written.extend(counts.then(|| path.to_owned()));
        } else if let Some(out) = self.out.as_ref().filter(|out| !path.starts_with(out)) {
            self.trace.has_leavings = true;
            leavings::add(out, path, verb == Verb::MakeFolder)?;
        }
        Ok(())
    }

    fn is_foreign(&self, path: &Path) -> bool {
        self.foreign.iter().any(|folder| path.starts_with(folder))
    }
}

/// Three calls, where `canonicalize` makes one for each part of the path.
fn real_path(path: &Path) -> Option<PathBuf> {
    let place = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    fs::read_link(format!("/proc/self/fd/{}", place.as_raw_fd())).ok()
}
