//! Resolves a target to its actions: commands, environment, inputs, outputs and policy.
//!
//! A [`Resolver`] is given a target's template, the contents of its sources and the outputs of its
//! dependencies, and gives an [`ActionSpec`] for each action. It never touches the disk.

mod commands;
mod dependencies;
mod error;
mod inputs;
mod location;
mod resolve;
mod spec;

pub use dependencies::{Dependency, Member};
pub use error::{ActionError, ErrorContext};
pub use graph_cargo::Share;
pub use graph_kdl::Fetch;
pub use graph_plan::{CargoUse, layout};
pub use inputs::{Input, Inputs, Origin, SharedInputs};
pub use location::Location;
pub use resolve::{Action, Given, Resolver, RunOptions};
pub use spec::{ActionSpec, Command, Helper, Outputs, Policy, Program, quoted};
