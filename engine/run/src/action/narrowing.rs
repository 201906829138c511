//! Keys narrowed by a depfile to the headers that were really read.
//!
//! A depfile lists what the compiler included, not all that the action read, so it may drop only
//! headers, and files of a wildcard with an extension that it lists. It does not list what the
//! compiler looked for in vain, so the names of the files that could shadow a listed one stay.

use super::Action;

use crate::files::Seen;
use crate::round::Round;
use crate::target::{Input, Opened};
use graph_cache::store::Store;
use graph_cache::{Digest, encode};
use graph_plan::layout::{join, split};
use graph_plan::{IngredientKind, Ingredients};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::MetadataExt;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

const HEADERS: [&str; 10] = [
    "h", "hh", "hpp", "hxx", "h++", "H", "inc", "inl", "ipp", "tcc",
];

/// How many lists of reads the store keeps for one source, for as many branches.
pub(super) const KEPT_LISTS: usize = 8;

/// The names with which an `#include` of a system header can begin, such as `stdio.h` and `sys`.
static SYSTEM_HEADERS: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
    let names = |folder: &str| -> Vec<String> {
        let entries = fs::read_dir(join("/usr/include", folder))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .flat_map(|entry| entry.file_name().into_string())
            .collect()
    };
    let top = names("");
    let for_machines = top.iter().filter(|name| name.contains("-linux-"));
    for_machines
        .flat_map(|folder| names(folder))
        .chain(top.clone())
        .collect()
});

pub(super) fn extension(path: &str) -> &str {
    split(path)
        .1
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}

fn is_header(path: &str) -> bool {
    HEADERS.contains(&extension(path))
}

/// The shared inputs that a depfile may drop, by their positions.
pub(crate) struct Narrowing {
    by_name: FxHashMap<String, Vec<usize>>,
    not_headers: Vec<usize>,
}

impl Narrowing {
    pub(crate) fn new(shared: &[Input]) -> Self {
        let mut narrowing = Self {
            by_name: FxHashMap::default(),
            not_headers: Vec::new(),
        };
        for (position, input) in shared
            .iter()
            .enumerate()
            .filter(|(_, input)| Self::may_drop(input))
        {
            narrowing
                .by_name
                .entry(split(&input.path).1.to_owned())
                .or_default()
                .push(position);
            narrowing
                .not_headers
                .extend((!is_header(&input.path)).then_some(position));
        }
        narrowing
    }

    /// The digest of the names that matter although no depfile lists them. A command may find
    /// sources by a wildcard of its own, unless they are files of its `each`. A header may shadow
    /// one of the system's, which `-MMD` leaves out.
    pub(crate) fn names(shared: &[Input], each: &[Input]) -> Digest {
        let each: FxHashSet<&str> = each.iter().map(|file| &*file.path).collect();
        let matters = |path: &&str| match is_header(path) {
            true => path.split('/').any(|name| SYSTEM_HEADERS.contains(name)),
            false => !each.contains(path),
        };
        let paths = shared.iter().map(|input| &*input.path);
        Digest::of_value(&paths.filter(matters).collect::<Vec<_>>())
    }

    /// A link stays, since a depfile names neither the links that it passes nor where they lead.
    pub(crate) fn may_drop(input: &Input) -> bool {
        !input.passed && !input.is_bare_link && (!input.named || is_header(&input.path))
    }
}

/// What a depfile listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reads {
    /// Sorted.
    pub(super) paths: Vec<String>,
    /// One of the files asks which others exist, so any new name may matter.
    pub(super) probes: bool,
}

impl Reads {
    /// What a key gains from these reads.
    pub(crate) fn ingredients<'s>(
        &'s self,
        round: &Round<'_>,
        opened: &'s Opened<'_>,
        action: &Action,
    ) -> Ingredients<'s> {
        let mut ingredients = Ingredients::default();
        let Some(narrowing) = &opened.narrowing else {
            return ingredients;
        };
        let mut keep = |input: &'s Input| input.add_to(&mut ingredients);
        let mut extensions: FxHashSet<&str> =
            self.paths.iter().map(|path| extension(path)).collect();
        // A C++ header such as `vector` says nothing about a script or a `VERSION`.
        extensions.remove("");
        let others = narrowing.not_headers.iter().map(|&at| &opened.shared[at]);
        others
            .filter(|input| !extensions.contains(extension(&input.path)))
            .for_each(&mut keep);
        let namesakes = self
            .paths
            .iter()
            .filter_map(|path| narrowing.by_name.get(split(path).1));
        // Keying a namesake by content is more than a new name needs, and it is rare.
        namesakes.flatten().for_each(|&at| keep(&opened.shared[at]));
        if self.probes {
            let names: Vec<&str> = opened.shared.iter().map(|input| &*input.path).collect();
            ingredients.add(
                IngredientKind::Setting,
                "set of input names",
                Digest::of_value(&names),
            );
        }
        for path in self.extras(opened, action) {
            ingredients.add(
                IngredientKind::System,
                path,
                extra(round, opened, path).digest,
            );
        }
        ingredients
    }

    /// The listed files that are no declared inputs, such as the system's headers.
    fn extras<'s>(&'s self, opened: &Opened<'_>, action: &Action) -> impl Iterator<Item = &'s str> {
        let paths = self.paths.iter().map(String::as_str);
        paths.filter(|path| opened.input(action, path).is_none())
    }

    /// An undeclared file that was edited after the action began.
    pub(super) fn edited_since(
        &self,
        round: &Round<'_>,
        opened: &Opened<'_>,
        action: &Action,
        began: SystemTime,
    ) -> Option<&str> {
        let changed_at = |file: fs::Metadata| {
            SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)
        };
        self.extras(opened, action).find(|path| {
            !extra(round, opened, path).still_holds(path)
                || fs::metadata(path).is_ok_and(|file| changed_at(file) > began)
        })
    }

    /// The lists that earlier runs of an action gave, newest first.
    pub(super) fn stored(store: &Store, base: &Digest) -> Vec<Self> {
        store
            .note(base)
            .map(|note| graph_cache::decode(&note))
            .unwrap_or_default()
    }

    pub(super) fn store(&self, store: &Store, base: &Digest) -> std::io::Result<()> {
        let earlier = Self::stored(store, base);
        let lists: Vec<&Self> = [self]
            .into_iter()
            .chain(earlier.iter().filter(|list| *list != self))
            .take(KEPT_LISTS)
            .collect();
        store.put_note(base, &encode(&lists))
    }
}

/// Looks at an undeclared file once for the whole target, and has the receipt watch it.
fn extra(round: &Round<'_>, opened: &Opened<'_>, path: &str) -> Seen {
    if let Some(&seen) = opened.extras.lock().get(path) {
        return seen;
    }
    let gone = || Seen {
        stamp: graph_cache::Stamp::of(path),
        digest: Digest::default(),
    };
    let seen = opened
        .past
        .files
        .get(path)
        .copied()
        .or_else(|| round.toolbox.files.look(path).ok())
        .unwrap_or_else(gone);
    *opened.extras.lock().entry(path.to_owned()).or_insert(seen)
}
