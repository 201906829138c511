//! Changes that reach a target without being among its inputs: its programs, and its resources.

use crate::diff::Diff;
use graph_cache::Digest;
use graph_crates::path::join;
use graph_kdl::resources::{Hook, Lab, Need, Resource};
use graph_kdl::{Recipe, Step};
use graph_plan::{Sources, programs};
use rustc_hash::FxHashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

/// Compilers, Cargo and parser generators start these without being told to.
const HELPERS: [&str; 17] = [
    "ar",
    "as",
    "c++",
    "cargo",
    "cc",
    "ld",
    "m4",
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

/// Finds the changed files behind programs and hooks.
pub(crate) struct ChangedPrograms<'a> {
    diff: &'a Diff,
    /// The folders of `PATH`, without symbolic links.
    search: Vec<String>,
    changes: FxHashMap<String, Option<&'a str>>,
    /// A change that may reach any tool.
    changed_helper: Option<&'a str>,
}

impl<'a> ChangedPrograms<'a> {
    pub(crate) fn new(diff: &'a Diff) -> Self {
        let search = env::var_os("PATH").unwrap_or_default();
        // The diff may have removed a folder.
        let search = env::split_paths(&search).map(|it| fs::canonicalize(&it).unwrap_or(it));
        let mut programs = Self {
            diff,
            search: search.map(|it| it.to_string_lossy().into_owned()).collect(),
            changes: FxHashMap::default(),
            changed_helper: None,
        };
        programs.changed_helper = (HELPERS.iter().find_map(|name| programs.change_in(name)))
            .or_else(|| changed_version_file(diff));
        programs
    }

    /// A changed file that the target starts as a tool, or that a hook of its resources names.
    pub(crate) fn change_for(
        &mut self,
        programs: &[String],
        sources: Option<&Sources>,
        needs: &[Need],
        lab: &Lab,
    ) -> Option<&'a str> {
        let mut names = programs
            .iter()
            .chain(sources.iter().flat_map(|it| &it.tools));
        let helper = names.clone().next().and(self.changed_helper);
        let tool = names.find_map(|name| self.change_in(name));
        let mut words = hooks(needs, lab).flat_map(words_of);
        tool.or(helper)
            .or_else(|| words.find_map(|word| self.change_at(word).or(self.change_in(word))))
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
                change = change.or_else(|| self.change_in(&interpreter()?));
                break;
            }
        }
        self.changes.insert(name.into(), change);
        change
    }
}

/// One at the root or above. The machine that plans may lack the manager that reads it, so nothing
/// tells which tools it governs.
fn changed_version_file(diff: &Diff) -> Option<&str> {
    let mut paths = diff.changes.values().map(|change| change.path.as_str());
    paths.find(|path| graph_tools::is_version_file(path.trim_start_matches("../")))
}

/// Those that its declaration names.
pub(crate) fn programs_of(recipe: &Recipe) -> Vec<String> {
    let plug_ins = recipe.steps().iter().filter_map(|step| match step {
        Step::Cargo(cargo) => Some(format!("cargo-{}", cargo.subcommand)),
        _ => None,
    });
    let named = programs(recipe).into_iter().map(|(name, _)| name);
    named.chain(plug_ins).collect()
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
