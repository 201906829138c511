//! What `graph.kdl` says about the whole workspace.

use crate::resources::Lab;
use crate::{CrateUse, Kind, Pattern, Recipe, Spanned, Target};
use serde::{Deserialize, Serialize};

/// The top level of `graph.kdl`, less its variables, templates and targets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub default: Vec<Spanned<Pattern>>,
    /// On every target's `PATH`.
    pub tools: Vec<Spanned<String>>,
    /// Stands in for the fingerprint of the installed packages.
    pub system: Option<String>,
    /// `crates #false`
    pub no_crate_targets: bool,
    pub crates: Vec<CrateSettings>,
    pub affected: AffectedRules,
    pub remote: Option<RemoteSettings>,
    pub lab: Lab,
    /// The names that `graph.local.kdl` sets.
    pub local: Vec<Spanned<String>>,
}

/// `crate "ax-*" { … }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrateSettings {
    pub glob: Spanned<String>,
    /// The settings that a target has too. It has no body.
    pub recipe: Recipe,
    /// The switches and counts that the block sets, which the recipe cannot tell from defaults.
    pub(crate) written: Vec<String>,
    pub about: Option<String>,
    pub tags: Vec<String>,
    pub target: Option<String>,
    pub features: Vec<String>,
    pub workspace_features: Option<bool>,
}

impl CrateSettings {
    /// Adds the block to one of the crate's implicit targets, after those above it. Its inputs
    /// and tools are not added here, since they go with the crate to every target that reaches it.
    pub fn apply_to(&self, target: &mut Target) {
        let (own, recipe) = (&self.recipe, &mut target.recipe);
        let is_written = |name: &str| self.written.iter().any(|it| it == name);
        target.tags.extend_from_slice(&self.tags);
        if let Some(about) = &self.about {
            target.about = Some(about.clone());
        }
        recipe.deps.extend_from_slice(&own.deps);
        recipe.crates.extend_from_slice(&own.crates);
        recipe.env.retain(|(name, _)| !own.has_env(name));
        recipe.pass_env.retain(|name| !own.has_env(name));
        recipe.secret_env.retain(|name| !own.has_env(name));
        recipe.env.extend_from_slice(&own.env);
        recipe.pass_env.extend_from_slice(&own.pass_env);
        recipe.secret_env.extend_from_slice(&own.secret_env);
        recipe.timeout = own.timeout.or(recipe.timeout);
        recipe.jobs = own.jobs.or(recipe.jobs);
        recipe.cache = own.cache.or(recipe.cache);
        for (name, switch, value) in [
            (
                "writable-inputs",
                &mut recipe.writable_inputs,
                own.writable_inputs,
            ),
            ("network", &mut recipe.network, own.network),
            ("sandbox", &mut recipe.unconfined, own.unconfined),
        ] {
            if is_written(name) {
                *switch = value;
            }
        }
        if target.kind == Kind::Test && is_written("retries") {
            recipe.retries = own.retries;
        }
        match target.label.name.as_str() {
            "build" => {
                recipe.outputs.extend_from_slice(&own.outputs);
                (recipe.optional_outputs).extend_from_slice(&own.optional_outputs);
            }
            // A lint or a build would hold a board for nothing.
            "test" => {
                recipe
                    .needs
                    .retain(|need| !own.needs.iter().any(|it| it.alias() == need.alias()));
                recipe.needs.extend_from_slice(&own.needs);
            }
            _ => {}
        }
    }
}

/// `affected { … }`. In each list of globs, a leading `!` excludes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AffectedRules {
    pub ignore: Vec<Spanned<String>>,
    pub all_on: Vec<Spanned<String>>,
    pub rules: Vec<Rule>,
}

/// `rule "name" { … }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub paths: Vec<Spanned<String>>,
    pub crates: Vec<CrateUse>,
    pub select: Vec<Spanned<Pattern>>,
}

/// `remote "grpcs://host" instance="main" { platform name="value" }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteSettings {
    pub url: String,
    pub instance: Option<String>,
    pub platform: Vec<(String, String)>,
}
