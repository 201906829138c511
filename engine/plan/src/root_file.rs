//! `graph.kdl`, whose settings and templates every package may use.

use crate::PlanError;
use crate::documents::{self, Gateway};
use crate::gateway::{Db, Key};
use crate::layout::ROOT_FILE;
use graph_kdl::{Document, RootFile};

pub(crate) fn root_document(db: &dyn Db) -> Result<Option<&Document>, PlanError> {
    let document = documents::document(db, Key::new(db, ROOT_FILE)).as_ref();
    document.map(Option::as_ref).map_err(Clone::clone)
}

#[salsa::tracked]
pub(crate) fn root(db: &dyn Db) -> Result<RootFile, PlanError> {
    Ok(RootFile::load(
        root_document(db)?,
        db.overrides(),
        &Gateway(db),
    )?)
}
