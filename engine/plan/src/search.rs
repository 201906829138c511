//! All that a target may read: what its declaration names, and what its crates bring.

use crate::body::fetched_file;
use crate::gateway::Db;
use crate::source_search::SourceSearch;
use crate::sources::SHARED;
use crate::{PlanError, Sources, crates, roots};
use graph_cache::FileKind;
use graph_kdl::{Diagnostic, Target};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A target as the key of a query.
#[salsa::interned]
pub(crate) struct Declared<'db> {
    pub target: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Encoded, so small, but without places.
    Packed(Box<[u8]>),
    Placed(Arc<Target>),
}

impl Form {
    pub(crate) fn unpack(&self) -> Arc<Target> {
        match self {
            Self::Packed(bytes) => Arc::new(graph_cache::decode(bytes)),
            Self::Placed(target) => target.clone(),
        }
    }
}

impl Hash for Form {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Packed(bytes) => bytes.hash(state),
            Self::Placed(target) => target.label.hash(state),
        }
    }
}

#[salsa::tracked]
pub(crate) fn sources<'db>(db: &'db dyn Db, declared: Declared<'db>) -> Result<Sources, PlanError> {
    let target = declared.target(db).unpack();
    let recipe = &target.recipe;
    if let Some(missing) = &recipe.missing_value {
        let help = "outside a repository, put it in a `let`, and set that on the command line";
        return Err(Diagnostic::new(&missing.value, &missing.span)
            .help(help)
            .into());
    }
    let mut search = SourceSearch::start(db, recipe)?;
    let reached = crates::inputs(db, recipe, &search.excludes, search.paths())?;
    let fetched = fetched_file(recipe).filter(|it| db.kind(it) == FileKind::File);
    for path in reached.files.into_iter().chain(fetched) {
        search.add(path, SHARED);
    }
    let mut sources = Sources {
        readable: reached.readable,
        facts: reached.facts,
        cargo_targets: reached.cargo_targets,
        crates: reached.crates,
        ..Sources::default()
    };
    search.implied(&mut sources)?;
    sources.files = search.finish()?;
    debug_assert!(
        roots::account_for(recipe, &sources),
        "roots.rs must know of every way to name a source"
    );
    Ok(sources)
}
