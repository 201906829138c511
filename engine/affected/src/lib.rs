//! The targets and crates that a change can reach, and why.
//!
//! The one planner is run on the working tree and on the merge base, and what would go into each
//! target's key is compared. The root is the process's current folder.

mod affected;
pub mod axci;
mod base;
mod comparison;
mod declarations;
mod diff;
mod fingerprint;
mod git;
pub mod github;
mod indirect;
mod reach;
mod request;
mod rules;
mod snapshot;

pub use affected::Affected;
pub use base::unsaved_planner;
pub use fingerprint::Reason;
pub use rules::check_rules;
