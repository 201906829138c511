//! The planner: declarations to targets and their sources.
//!
//! Queries are pure and see files only through the gateway. What they conclude is saved in the
//! build database with the stamps that it rests on, so a run that finds those unchanged never starts salsa.

mod body;
mod crates;
mod disk;
mod documents;
mod error;
mod external;
mod gateway;
pub mod git;
mod glob;
mod head;
mod ignored;
mod key_inputs;
pub mod layout;
mod matcher;
mod outputs;
mod packages;
mod per_file;
mod plan;
mod planner;
mod purpose;
mod repositories;
mod root_file;
mod roots;
mod search;
mod selection;
mod source_search;
mod sources;
mod template;
#[cfg(test)]
mod tests;
mod tracked;
mod tree;
mod walk;
mod workspace;

pub use body::{has_placeholder, mentions, per_file_inputs, programs, starts};
pub use crates::{Members, SHARED_FEATURES, makes_artifacts, test_of};
pub use disk::{Disk, read_whole, real_outputs};
pub use error::PlanError;
pub use gateway::Changes;
pub use glob::{Glob, GlobList, file_part};
pub use head::Head;
pub use key_inputs::{KeyInput, KeyInputKind, KeyInputs};
pub use outputs::{named_outputs, output_names, refuse_clashes, shares_folder};
pub use per_file::matches_per_file;
pub use plan::{NodeId, Plan};
pub use planner::Planner;
pub use purpose::Purpose;
pub use roots::{Paths, Roots};
pub use selection::Selection;
pub use sources::{CrateFolder, Source, SourceUses, Sources};
pub use template::{CargoUse, Requirements, TEST_VARIABLES, Template, ToolName};
pub use tracked::Tracked;
pub use tree::{EntryKind, Tree, TreeEntry};
pub use workspace::{Checked, Planned, Workspace, declared_packages};
