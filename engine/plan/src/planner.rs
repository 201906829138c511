//! The salsa database, started only when something has to be planned.

use crate::gateway::Database;
use crate::{Changes, PlanError, Tree, Workspace};
use graph_cache::{BuildDatabase, Observation};
use graph_kdl::{LOCAL_FILE, Overrides};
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

    /// Reads the workspace's settings. Plans borrow from the build database, and add to it.
    pub fn open<'a>(&'a self, build_db: &'a BuildDatabase) -> Result<Workspace<'a>, PlanError> {
        Workspace::open(self, build_db)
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

    /// A handle for one thread.
    pub(crate) fn database(&self) -> Database {
        let start = || Database::new(self.tree.clone(), self.overrides.clone());
        self.database.lock().get_or_insert_with(start).clone()
    }
}
