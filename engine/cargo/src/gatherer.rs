//! Turns the paths that a program names into its trace.

use crate::layout::{Layout, text};
use crate::leavings;
use crate::route::Router;
use crate::trace::Trace;
use crate::view::{changed_at, file_clock, folder_fact, link_fact, program_fact};
use crate::watch::Verb;
use graph_crates::path::join;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

/// Where units keep their files. Cargo knows who depends on those.
const CARGOS_FOLDERS: [&str; 3] = ["build", "deps", "incremental"];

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
    router: Router,
    /// What it tried to write outside the target folder.
    written: Vec<PathBuf>,
    /// It read a file that some other part of the action made.
    read_made: bool,
    /// When the action and the unit began.
    began: Range<Duration>,
}

impl Gatherer {
    pub(crate) fn new(layout: &Layout, unit: String, out: Option<PathBuf>) -> Self {
        let variable = |name| env::var_os(name).unwrap_or_default();
        let home = PathBuf::from(variable("CARGO_HOME"));
        let mut foreign = vec![env::temp_dir(), home.join("registry"), home.join("git")];
        foreign.extend(["/dev", "/proc", "/sys"].map(PathBuf::from));
        foreign.retain(|folder| !layout.0.starts_with(folder));
        let prepared = fs::metadata(layout.record()).map_or(Duration::ZERO, |it| changed_at(&it));
        Self {
            trace: Trace {
                unit,
                folder: text(Path::new(&variable("CARGO_MANIFEST_DIR"))),
                ran_code: out.is_some(),
                ..Trace::default()
            },
            out,
            read_rust: false,
            target: layout.target(),
            foreign,
            search: env::split_paths(&variable("PATH")).collect(),
            own: Vec::new(),
            seen: HashSet::new(),
            router: Router::default(),
            written: Vec::new(),
            read_made: false,
            began: prepared..file_clock(),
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
        self.trace.is_spent =
            self.read_made || written.any(|file| changed_at(&file) >= self.began.end);
        self.trace.is_complete = saw_all && (self.read_rust || self.is_build_script());
        &self.trace
    }

    pub(crate) fn note(&mut self, verb: Verb, path: &Path) -> io::Result<()> {
        let extension = path
            .extension()
            .filter(|_| verb == Verb::Read)
            .unwrap_or_default();
        self.trace.ran_code |= extension == "so" && path.starts_with(&self.target) && path.exists();
        let is_own = |folder: &OsString| path.as_os_str().as_bytes().starts_with(folder.as_bytes());
        if self.own.iter().any(is_own) || !self.seen.insert((verb, path.into())) {
            return Ok(());
        }
        let named = PathBuf::from(join("", &text(path)));
        if matches!(verb, Verb::Write | Verb::MakeFolder) {
            return self.note_writing(verb, &named);
        }
        self.read_rust |= extension == "rs";
        let is_searched = self.search.iter().any(|it| named.parent() == Some(it));
        if let Some(name) = named.file_name()
            && (verb == Verb::Run || is_searched)
        {
            let program = program_fact(&name.to_string_lossy());
            self.trace.facts.insert(program, true);
        }
        let route = self.router.follow(path);
        if let Some(file) = &route.file {
            self.read_made |= verb != Verb::Look && !is_searched && self.is_made(&route.end, file);
        }
        for link in &route.links {
            self.add(link, link_fact, true);
        }
        if let Some(gap) = &route.gap {
            self.add(gap, link_fact, false);
        }
        // An input may go by either name.
        let is_folder = route.file.as_ref().is_some_and(Metadata::is_dir);
        for path in [&named, &route.end] {
            if verb != Verb::Look || !is_folder {
                self.add(path, str::to_owned, route.file.is_some());
            } else if !self.target.starts_with(path) {
                self.add(path, folder_fact, true);
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, fact: fn(&str) -> String, is_there: bool) {
        if !path.starts_with(&self.target) && !self.is_foreign(path) {
            *self.trace.facts.entry(fact(&text(path))).or_default() |= is_there;
        }
    }

    /// Whether an action's own program made this file, where Cargo's graph does not account for it.
    fn is_made(&self, real: &Path, file: &Metadata) -> bool {
        let changed = changed_at(file);
        if !file.is_file() || changed >= self.began.end {
            return false;
        }
        if let Ok(within) = real.strip_prefix(&self.target) {
            let is_cargos = |name: &OsStr| {
                name.as_bytes().starts_with(b".") || CARGOS_FOLDERS.iter().any(|it| name == *it)
            };
            return !within.iter().any(is_cargos);
        }
        // A private copy may be as young as the record, but its files have an old time.
        let is_new = changed > self.began.start
            || changed == self.began.start && file.mtime() == file.ctime();
        let is_wrapper = real.parent() == self.target.parent();
        is_new && !is_wrapper && (real.starts_with(env::temp_dir()) || !self.is_foreign(real))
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
