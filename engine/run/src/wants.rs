//! What a target asks of this machine.

use crate::remote::is_portable;
use graph_kdl::{Body, Hole, Target};
use graph_plan::{Sources, has_hole, programs};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Few of these differ in a workspace, so each is met once.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Wants {
    /// Each with the folder from which it is looked for.
    pub tools: Vec<(String, String)>,
    /// Programs of the workspace that go on `PATH`.
    pub scripts: Vec<String>,
    pub variables: Vec<String>,
    /// The root's absolute path.
    pub root: bool,
    /// The system's packages and sandbox.
    pub system: bool,
    /// A server's workers may meet them instead.
    pub portable: bool,
}

impl Wants {
    pub(crate) fn of(target: &Target, sources: &Sources) -> Self {
        let recipe = &target.recipe;
        let mut wants = Self {
            variables: recipe
                .pass_env
                .iter()
                .chain(&sources.variables)
                .cloned()
                .collect(),
            root: has_hole(recipe, &Hole::Root),
            system: !matches!(recipe.body, Body::Fetch(_)),
            ..Self::default()
        };
        wants.variables.retain(|name| {
            !recipe.secret_env.contains(name) && recipe.env.iter().all(|(set, _)| set != name)
        });
        let named = programs(recipe)
            .into_iter()
            .map(|(program, _)| program)
            .chain(sources.tools.iter().cloned());
        for program in named.filter(|_| wants.system) {
            if program.starts_with('/') || !program.contains('/') {
                wants.tools.push((program, String::new()));
                continue;
            }
            wants.tools.extend(
                graph_tools::interpreter_of(Path::new(&program)).map(|tool| (tool, String::new())),
            );
            if recipe.tools.iter().any(|tool| tool.value == program) {
                wants.scripts.push(program);
            }
        }
        wants.tools.extend(crate::action::cargo_tools(recipe));
        wants.tools.sort_unstable();
        wants.tools.dedup();
        let has_cargo = wants.tools.iter().any(|(tool, _)| tool == "cargo");
        wants.portable = !wants.root && !has_cargo && is_portable(target, sources);
        wants
    }

    /// What a worker has to provide.
    pub(crate) fn tools_alone(&self) -> Self {
        Self {
            tools: self.tools.clone(),
            system: self.system,
            ..Self::default()
        }
    }
}
