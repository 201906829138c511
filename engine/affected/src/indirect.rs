//! Changes that reach a target without being among its inputs: its programs, and its resources.

use crate::declarations::Outline;
use crate::diff::Diff;
use graph_cache::Digest;
use graph_crates::ConfigFile;
use graph_crates::path::{self, beneath, join, parent};
use graph_kdl::resources::{Hook, Lab, Need, Resource};
use graph_plan::Sources;
use graph_plan::layout::OUT;
use graph_tools::{PAIRS, is_passed_over, without_target_and_version};
use rustc_hash::FxHashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

/// Compilers and Cargo start these without being told to.
const HELPERS: [&str; 21] = [
    "ar",
    "as",
    "c++",
    "cargo",
    "cc",
    "ld",
    "ld.bfd",
    "ld.gold",
    "ld.lld",
    "ld.mold",
    "mold",
    "nm",
    "objcopy",
    "objdump",
    "pkg-config",
    "ranlib",
    "readelf",
    "rustc",
    "rustdoc",
    "size",
    "strip",
];

/// What changed of all that Cargo's configuration brings.
#[derive(Default)]
struct ConfiguredChanges<'a> {
    /// In the configuration, or in a program that it names.
    own: Option<&'a str>,
    /// One in each folder of vendored packages.
    vendored: Vec<&'a str>,
}

/// Finds the changed files behind programs and hooks.
pub(crate) struct ChangedPrograms<'a> {
    diff: &'a Diff,
    /// The folders of `PATH`, without symbolic links.
    search: Vec<String>,
    /// The real path of `graph-out`.
    outputs: String,
    changes: FxHashMap<String, Option<&'a str>>,
    /// By the folder that Cargo starts in.
    configured: FxHashMap<String, ConfiguredChanges<'a>>,
    /// A change that may reach any tool.
    changed_helper: Option<&'a str>,
}

impl<'a> ChangedPrograms<'a> {
    pub(crate) fn new(diff: &'a Diff) -> Self {
        let search = env::var_os("PATH").unwrap_or_default();
        // The diff may have removed a folder.
        let real = |it: &Path| fs::canonicalize(it).ok().filter(|_| it.is_absolute());
        let search = env::split_paths(&search).map(|it| real(&it).unwrap_or(it));
        let outputs = diff.on_disk(&join(&diff.repository.prefix, OUT));
        let mut programs = Self {
            diff,
            outputs: real(outputs.as_ref()).map_or(outputs, |it| it.to_string_lossy().into()),
            search: search.map(|it| it.to_string_lossy().into_owned()).collect(),
            changes: FxHashMap::default(),
            configured: FxHashMap::default(),
            changed_helper: None,
        };
        let names = diff.changes.keys().map(|it| path::name(it));
        let cross = names.filter(|it| HELPERS.contains(&without_target_and_version(it).1));
        programs.changed_helper = (HELPERS.into_iter().chain(PAIRS.map(|it| it.1)).chain(cross))
            .find_map(|name| programs.change_in(name))
            .or_else(|| changed_version_file(diff));
        programs
    }

    /// A changed file that the target starts as a tool, or that a hook of its resources names.
    pub(crate) fn change_for(
        &mut self,
        outline: &Outline,
        sources: Option<&Sources>,
        lab: &Lab,
    ) -> Option<&'a str> {
        let mut names = (outline.programs.iter()).chain(sources.iter().flat_map(|it| &it.tools));
        let helper = names.clone().next().and(self.changed_helper);
        let tool = names.find_map(|name| self.change_in(name));
        let mut words = hooks(&outline.needs, lab).flat_map(words_of);
        tool.or(helper)
            .or_else(|| {
                (outline.cargo_folders.iter()).find_map(|it| self.change_for_cargo(it, sources))
            })
            .or_else(|| words.find_map(|word| self.change_at(word).or(self.change_in(word))))
    }

    fn change_for_cargo(&mut self, folder: &str, sources: Option<&Sources>) -> Option<&'a str> {
        if !self.configured.contains_key(folder) {
            let changes = self.configured_changes(folder);
            self.configured.insert(folder.into(), changes);
        }
        let ConfiguredChanges { own, vendored } = &self.configured[folder];
        // The crate graph tells who uses which package of the folders that it knows.
        let known = sources.iter().flat_map(|it| &it.readable);
        let is_known = |path: &str| known.clone().any(|it| beneath(it, path).is_some());
        own.or_else(|| vendored.iter().copied().find(|it| !is_known(it)))
    }

    fn configured_changes(&mut self, folder: &str) -> ConfiguredChanges<'a> {
        let start = self
            .diff
            .on_disk(&join(&self.diff.repository.prefix, folder));
        let mut change = None;
        let mut look = |path: &str| change = change.or_else(|| self.change_beneath(path));
        // Cargo's home is not the repository's, so it gets no home of its own.
        let files = ConfigFile::on_disk(&start, &join(&start, ".cargo"), &mut look);
        let mut programs = files.iter().flat_map(ConfigFile::programs);
        let vendors = files.iter().flat_map(ConfigFile::vendors);
        ConfiguredChanges {
            vendored: vendors.filter_map(|it| self.change_beneath(&it)).collect(),
            own: change.or_else(|| programs.find_map(|it| self.change_in(&it))),
        }
    }

    /// A change to what comes with a program that is kept in the repository, such as its libraries.
    fn change_around(&self, real: &str) -> Option<&'a str> {
        let repository = &self.diff.repository;
        let prefix = parent(parent(beneath(&repository.top, real)?));
        // What it brought before the change can no longer be asked. In the workspace, it brings
        // only its libraries.
        let is_inside = beneath(&repository.prefix, prefix).is_some();
        let mut changes = self.diff.changes.iter();
        let gone = changes.find(|(git_path, _)| {
            beneath(prefix, git_path).is_some_and(|it| !is_inside || it.contains(".so"))
                && !Path::new(&self.diff.on_disk(git_path)).exists()
        });
        gone.map(|(_, change)| &*change.path).or_else(|| {
            let root = self.diff.on_disk(&repository.prefix);
            let tool = graph_tools::find(real, Path::new(&root), &self.outputs, &[]).ok()?;
            (tool.readable.iter()).find_map(|it| self.change_beneath(it.to_str()?))
        })
    }

    fn change_beneath(&self, path: &str) -> Option<&'a str> {
        let (diff, folder) = (self.diff, self.diff.real(path));
        let mut inside = diff
            .changes
            .iter()
            .filter(|it| beneath(&folder, it.0).is_some());
        (self.change_at(path)).or_else(|| inside.next().map(|(_, change)| change.path.as_str()))
    }

    fn change_at(&self, path: &str) -> Option<&'a str> {
        let changes = self.diff.changes_on_the_way(path);
        changes.first().map(|change| change.path.as_str())
    }

    /// A change to a program, to what it hides or stopped hiding on `PATH`, or to its interpreter.
    fn change_in(&mut self, name: &str) -> Option<&'a str> {
        if let Some(&known) = self.changes.get(name) {
            return known;
        }
        // This also ends a loop of `#!` lines.
        self.changes.insert(name.into(), None);
        let candidates = match name.contains('/') {
            true => vec![name.to_owned()],
            false => self.search.iter().map(|it| join(it, name)).collect(),
        };
        let mut change = None;
        for candidate in candidates {
            let real = fs::canonicalize(&candidate).ok();
            let real = real.as_deref().and_then(Path::to_str);
            change = self
                .change_at(&candidate)
                .or(real.and_then(|it| self.change_at(it)));
            if change.is_some() || is_executable(&candidate) {
                let interpreter = || graph_tools::interpreter_of(Path::new(&candidate));
                // One that is named by its path from the root has only what its target declares.
                let is_tool = candidate.starts_with('/') || !name.contains('/');
                change = change
                    .or_else(|| self.change_around(real.filter(|_| is_tool)?))
                    .or_else(|| self.change_in(&interpreter()?));
                // A task's shell may start what the search for tools passes over.
                if change.is_some() || !is_passed_over(candidate.as_ref(), &self.outputs) {
                    break;
                }
            }
        }
        self.changes.insert(name.into(), change);
        change
    }
}

/// One at the root or above. The machine that plans may lack the manager that reads it, so nothing
/// tells which tools it governs.
fn changed_version_file(diff: &Diff) -> Option<&str> {
    let paths = diff.paths().0.into_iter();
    let mut files = paths.filter(|it| graph_tools::is_version_file(it.trim_start_matches("../")));
    files.find_map(|it| Some(diff.changes_on_the_way(&it).first()?.path.as_str()))
}

fn is_executable(path: &str) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

/// The declared resources that a target may be given.
fn resources<'a>(needs: &'a [Need], lab: &'a Lab) -> impl Iterator<Item = &'a Resource> {
    needs.iter().flat_map(|need| {
        let name = &need.name.value;
        (lab.resources.iter()).filter(move |it| it.name == *name || it.pools.contains(name))
    })
}

fn hooks<'a>(needs: &'a [Need], lab: &'a Lab) -> impl Iterator<Item = &'a Hook> {
    resources(needs, lab).flat_map(|it| it.reset.iter().chain(&it.release))
}

/// Its arguments, and the words inside them, since one may be a script for `sh -c`.
fn words_of(hook: &Hook) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "\"'`;&|<>()=,".contains(c);
    let inner = hook.argv.iter().flat_map(move |it| it.split(is_separator));
    let inner = inner.map(|word| word.trim_start_matches("$PWD/"));
    (hook.argv.iter().map(String::as_str).chain(inner)).filter(|word| !word.is_empty())
}

/// What the workspace declares of a target's resources and pools, each with its name in a reason.
pub(crate) fn declarations(needs: &[Need], lab: &Lab) -> Vec<(String, Digest)> {
    let pools = needs.iter().filter_map(|need| {
        let (name, weights) = (&need.name.value, lab.weights(&need.name.value)?);
        Some((format!("pool `{name}`"), Digest::of_value(&weights)))
    });
    resources(needs, lab)
        .map(|it| (format!("resource `{}`", it.name), Digest::of_value(it)))
        .chain(pools)
        .collect()
}

/// Whether a hook may run for the target. It runs unconfined, and a host can declare its own.
pub(crate) fn may_run_a_hook(needs: &[Need], lab: &Lab) -> bool {
    let is_plain = |it: &Resource| it.reset.is_none() && it.release.is_none();
    needs
        .iter()
        .any(|need| !lab.resource(&need.name.value).is_some_and(is_plain))
}
