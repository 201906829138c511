//! Answers about the members of the root's Cargo workspace.

use super::Workspace;
use crate::crates::{PACKAGE, count_test_programs, member_names, read_members};
use crate::gateway::Seen;
use crate::layout::join;
use crate::{Head, Members, PlanError};
use graph_cache::Digest;

impl Workspace<'_> {
    /// Also reads every member's sources.
    pub fn members(&self) -> Result<Members, PlanError> {
        read_members(self.planner)
    }

    /// About how many programs a target runs, if it can be divided among shards.
    pub fn test_programs(&self, head: &Head<'_>) -> Result<Option<usize>, PlanError> {
        count_test_programs(self.planner, head)
    }

    pub(super) fn implicit_packages(&self) -> Result<Vec<String>, PlanError> {
        if self.settings.no_crate_targets {
            return Ok(Vec::new());
        }
        let (name, context) = (("members", ""), Digest::default());
        let names: Vec<&str> = match self.remembered(name, context) {
            Some(saved) => saved,
            None => {
                let db = self.planner.database();
                let names = member_names(&db).as_ref().map_err(Clone::clone)?;
                self.remember(
                    name,
                    context,
                    db.observations(member_names::accumulated::<Seen>(&db), |_| false),
                    names,
                )
            }
        };
        Ok(names.into_iter().map(|name| join(PACKAGE, name)).collect())
    }
}
