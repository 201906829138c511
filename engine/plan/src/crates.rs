//! Where the crate graph meets the target graph.

use crate::gateway::Db;
use crate::{CrateFolder, PlanError, Workspace};
use graph_cache::Digest;
use graph_kdl::Target;

/// The implicit packages lie beneath this one.
pub(crate) const PACKAGE: &str = "crates";

#[derive(Default)]
pub(crate) struct CrateInputs {
    pub files: Vec<String>,
    pub readable: Vec<String>,
    pub facts: Vec<(String, Digest)>,
    pub crates: Vec<CrateFolder>,
}

pub(crate) fn implicit_packages(_: &Workspace<'_>) -> Result<Vec<String>, PlanError> {
    Ok(Vec::new())
}

pub(crate) fn implicit_targets(_: &dyn Db, _: &str) -> Result<Vec<Target>, PlanError> {
    Ok(Vec::new())
}

pub(crate) fn inputs(_: &dyn Db, _: &Target) -> Result<CrateInputs, PlanError> {
    Ok(CrateInputs::default())
}
