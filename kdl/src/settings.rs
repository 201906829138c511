//! What `graph.kdl` says about the whole workspace.

use crate::resources::Lab;
use crate::{CrateUse, Input, Pattern, Spanned};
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
}

/// `crate "ax-*" { … }`
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrateSettings {
    pub glob: Spanned<String>,
    pub inputs: Vec<Input>,
    pub excludes: Vec<Spanned<String>>,
    pub tools: Vec<Spanned<String>>,
    pub tags: Vec<String>,
    pub target: Option<String>,
    pub features: Vec<String>,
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
