//! Where the crate graph meets the target graph.

mod implicit;
mod inputs;
mod programs;
mod queries;
mod uses;

pub use implicit::test_of;
pub(crate) use implicit::{
    PACKAGE, add_to_recipe, implicit_targets, member_names, settings_add_to_recipes,
};
pub(crate) use inputs::{inputs, toolchain_file_of_cwd};
pub(crate) use programs::count_test_programs;
pub use queries::Members;
pub(crate) use queries::read_members;
pub(crate) use uses::is_used_by;
pub use uses::makes_artifacts;

/// The manifest of the workspace whose members have targets without being declared.
const ROOT_MANIFEST: &str = "Cargo.toml";

/// The name of the fact that holds the features which members turn on in each other's builds.
pub const SHARED_FEATURES: &str = "the choice of features across the workspace";
