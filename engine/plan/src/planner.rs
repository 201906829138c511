//! The salsa database, started only when something has to be planned.

use crate::external::{External, ExternalDependencies, UsedValues};
use crate::gateway::{Database, Key};
use crate::walk::matching;
use crate::{Changes, PlanError, Tree};
use graph_cache::{Digest, Observation};
use graph_kdl::{Document, LOCAL_FILE, Overrides};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Kept alive, it plans again only what a change reaches.
pub struct Planner {
    pub(crate) tree: Arc<dyn Tree>,
    pub(crate) overrides: Arc<Overrides>,
    pub(crate) includes: Mutex<BTreeSet<String>>,
    database: Mutex<Option<Database>>,
}

impl Planner {
    pub fn new(tree: Arc<dyn Tree>, overrides: Overrides) -> Self {
        Self {
            tree,
            overrides: Arc::new(overrides),
            includes: Mutex::default(),
            database: Mutex::new(None),
        }
    }

    /// Where its files are, if they are on disk.
    pub fn root(&self) -> Option<&graph_cache::Root> {
        self.tree.root()
    }

    /// Takes note of changes to the tree.
    pub fn refresh(&mut self, changes: &Changes) {
        self.tree.forget();
        if let Some(database) = self.database.get_mut() {
            database.refresh(changes);
        }
    }

    /// Points the gateway at another tree, which gives the same answers but where `differs` holds.
    pub fn switch(&mut self, tree: Arc<dyn Tree>, differs: impl Fn(&str) -> bool) {
        self.tree = tree;
        if let Some(database) = self.database.get_mut() {
            database.tree = self.tree.clone();
            database.look_again(|path, _| differs(path));
        }
    }

    /// Visits all that queries have looked at on disk, those that ended in a mistake too.
    pub fn observe(&self, mut visit: impl FnMut(&Observation<'_>)) {
        // A saved package spares the queries, and so their look at these.
        for path in self.included_files().into_iter().chain([LOCAL_FILE.into()]) {
            self.root()
                .inspect(|root| visit(&Observation::of(root, path)));
        }
        if let Some(database) = &*self.database.lock() {
            database.observe(visit);
        }
    }

    pub(crate) fn note_includes(&self, found: &ExternalDependencies) {
        if !found.includes.is_empty() {
            self.includes.lock().extend(found.includes.iter().cloned());
        }
    }

    /// Whether the values are as they were.
    pub(crate) fn confirm(&self, saved: &ExternalDependencies) -> bool {
        self.note_includes(saved);
        saved.values.iter().all(|UsedValues(external, digest)| {
            let now = match external {
                External::Env(_) => external.read(&*self.tree),
                // The database keeps the answer, so git runs once for all packages.
                External::Git(_) => self.database().peek(external),
            };
            Digest::of_value(&now) == *digest
        })
    }

    /// The `let`s of `graph.local.kdl` that the command line leaves in effect, as `name=value`.
    pub fn local_variables(&self) -> Vec<String> {
        let bytes = self.tree.read(LOCAL_FILE).ok().flatten();
        let document = bytes.and_then(|bytes| graph_kdl::parse(LOCAL_FILE, &bytes).ok());
        let lets = document.iter().flat_map(Document::variables);
        let in_effect = lets.filter(|(name, _)| !self.overrides.replaces(name));
        in_effect
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    /// The paths that the target files read so far include.
    pub fn included_files(&self) -> Vec<String> {
        self.includes.lock().iter().cloned().collect()
    }

    /// The files that a glob matches, less those that git ignores.
    pub fn matching(&self, glob: &str) -> Result<Vec<String>, PlanError> {
        let db = self.database();
        matching(&db, Key::new(&db, glob)).clone()
    }

    /// A handle for one thread.
    pub(crate) fn database(&self) -> Database {
        let start = || Database::new(self.tree.clone(), self.overrides.clone());
        self.database.lock().get_or_insert_with(start).clone()
    }
}
