//! Finds C and C++ that can compute with the absolute paths of its own sources.
//!
//! An optimiser may split such a path among instructions, or keep only its length or its hash.

use super::Invocation;
use crate::Base;
use graph_action::layout::split;
use memchr::memmem;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const OWN_NAMES: [&str; 4] = [
    "__FILE__",
    "__BASE_FILE__",
    "__builtin_FILE",
    "source_location",
];

/// What a C compiler has read so far.
#[derive(Clone)]
pub(crate) struct FileNames {
    /// The folders that its own options take out of `__FILE__`.
    mapped: Vec<String>,
    /// Those whose paths are in the names of its sources.
    bases: BTreeSet<Base>,
    is_used: bool,
    /// Most compilers are given no such name, and then no source is read twice.
    unscanned: Vec<String>,
}

fn is_used_in(code: &[u8]) -> bool {
    (OWN_NAMES.iter()).any(|name| memmem::find(code, name.as_bytes()).is_some())
}

/// The standard libraries' assertions pass the whole path to a function, so a search finds it.
fn is_standard(header: &str) -> bool {
    split(header).1 == "assert.h" || header.contains("/c++/")
}

impl FileNames {
    pub(crate) fn of(compiler: &Invocation) -> Self {
        let mapped = compiler.options.iter().filter_map(|it| {
            let starts = ["-ffile-prefix-map=", "-fmacro-prefix-map="];
            let map = starts.iter().find_map(|start| it.strip_prefix(start))?;
            Some(map.rsplit_once('=')?.0.to_owned())
        });
        Self {
            mapped: mapped.collect(),
            bases: BTreeSet::new(),
            is_used: compiler.options.iter().any(|it| is_used_in(it.as_bytes())),
            unscanned: Vec::new(),
        }
    }

    /// It has opened a source by this absolute path, which holds those of `bases`.
    pub(crate) fn add_name(&mut self, name: &str, bases: Vec<Base>) {
        if !self.mapped.iter().any(|it| name.starts_with(it)) {
            self.bases.extend(bases);
        }
    }

    /// It reads this real path. Returns the bases whose paths it may newly hide in its output.
    pub(crate) fn add_source(&mut self, path: &str, is_toolchains: bool) -> Vec<Base> {
        if !(self.is_used || is_toolchains && is_standard(path)) {
            self.unscanned.push(path.to_owned());
        }
        if !self.bases.is_empty() && !self.is_used {
            let mut files = self
                .unscanned
                .drain(..)
                .filter(|it| Path::new(it).is_file());
            self.is_used = files.any(|it| is_used_in(&fs::read(it).unwrap_or_default()));
        }
        match self.is_used {
            true => std::mem::take(&mut self.bases).into_iter().collect(),
            false => Vec::new(),
        }
    }
}
