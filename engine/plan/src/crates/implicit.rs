//! The targets that each member has without being declared, and what `crate` blocks add to targets.

use super::ROOT_MANIFEST;
use super::queries::{is_plain, settings_of, workspace};
use super::uses::uses;
use crate::gateway::Db;
use crate::layout::{beneath, join};
use crate::{PlanError, root_file};
use graph_kdl::{
    Body, Cargo, CrateSettings, Kind, Label, Recipe, Span, Spanned, Step, Target, Text,
};

/// The implicit packages lie beneath this one.
pub(crate) const PACKAGE: &str = "crates";

#[salsa::tracked]
pub(crate) fn member_names(db: &dyn Db) -> Result<Vec<String>, PlanError> {
    let Some(workspace) = workspace(db, ROOT_MANIFEST)? else {
        return Ok(Vec::new());
    };
    Ok(workspace
        .members()
        .map(|index| workspace.crates[index].name.clone())
        .collect())
}

#[salsa::tracked]
fn can_share_features(db: &dyn Db) -> bool {
    let found = workspace(db, ROOT_MANIFEST).ok().flatten();
    found.is_some_and(|it| it.members().count() > 1 && !it.sets_unification)
}

pub(crate) fn implicit_targets(db: &dyn Db, package: &str) -> Result<Vec<Target>, PlanError> {
    let root = &root_file::root(db).as_ref().map_err(Clone::clone)?.settings;
    let Some(name) = beneath(PACKAGE, package).filter(|_| !root.no_crate_targets) else {
        return Ok(Vec::new());
    };
    if !member_names(db)
        .as_ref()
        .map_err(Clone::clone)?
        .iter()
        .any(|member| member == name)
    {
        return Ok(Vec::new());
    }
    let settings = settings_of(db, name)?;
    // With a member for another platform, the workspace cannot be built whole.
    let is_whole = root.crates.iter().all(|block| block.target.is_none());
    let is_asked = settings.iter().rev().find_map(|it| it.workspace_features);
    let shares = is_asked.unwrap_or(is_whole) && *can_share_features(db);
    let mut targets = vec![
        target(name, Kind::Build, "build", &[], &settings, false),
        target(name, Kind::Test, "test", &[], &settings, shares),
        target(
            name,
            Kind::Test,
            "clippy",
            &["--no-deps"],
            &settings,
            shares,
        ),
        target(name, Kind::Build, "doc", &["--no-deps"], &settings, false),
    ];
    targets
        .iter_mut()
        .for_each(|target| target.recipe.tools.clone_from(&root.tools));
    Ok(targets)
}

/// The implicit `:test` of a member, as it is where no `crate` block matches.
pub fn test_of(member: &str) -> Target {
    target(member, Kind::Test, "test", &[], &[], false)
}

fn target(
    name: &str,
    kind: Kind,
    subcommand: &str,
    args: &[&str],
    settings: &[&CrateSettings],
    workspace_features: bool,
) -> Target {
    let step = Cargo {
        subcommand: subcommand.into(),
        args: args.iter().copied().map(Text::literal).collect(),
        package: Some(Spanned {
            value: name.into(),
            span: Span::default(),
        }),
        target: settings
            .iter()
            .rev()
            .find_map(|settings| settings.target.clone()),
        features: settings
            .iter()
            .flat_map(|settings| settings.features.clone())
            .collect(),
        workspace_features,
        ..Cargo::default()
    };
    let mut target = Target {
        label: Label {
            package: join(PACKAGE, name),
            name: subcommand.into(),
        },
        span: Span::default(),
        kind,
        about: Some(format!("cargo {subcommand} -p {name}")),
        tags: Vec::new(),
        recipe: Recipe {
            body: Body::Steps(vec![Step::Cargo(step)]),
            ..Recipe::default()
        },
    };
    settings
        .iter()
        .for_each(|block| block.apply_to(&mut target));
    target
}

/// Whether [`add_to_recipe`] can have anything to add.
pub(crate) fn settings_add_to_recipes(settings: &graph_kdl::Settings) -> bool {
    settings.crates.iter().map(|block| &block.recipe).any(|it| {
        it.tools.len() + it.env.len() + it.pass_env.len() > 0
            || it.missing_value.is_some()
            || !it.inputs.iter().all(is_plain)
    })
}

/// Gives a target the tools, variables and built inputs of every crate that it reaches: what a
/// build script needs, it needs in the builds of its dependents too.
pub(crate) fn add_to_recipe(db: &dyn Db, recipe: &mut Recipe) -> Result<(), PlanError> {
    let mut reached = Vec::new();
    // A mistake here is this target's alone, and is reported when its sources are planned.
    for used in uses(db, recipe).unwrap_or_default() {
        for (index, _) in used.reach() {
            reached.extend(settings_of(db, &used.workspace.crates[index].name)?);
        }
    }
    for settings in reached.iter().map(|block| &block.recipe) {
        if recipe.missing_value.is_none() {
            recipe.missing_value.clone_from(&settings.missing_value);
        }
        for tool in &settings.tools {
            if !recipe.tools.iter().any(|known| known.value == tool.value) {
                recipe.tools.push(tool.clone());
            }
        }
        for input in settings.inputs.iter().filter(|input| !is_plain(input)) {
            if !recipe.inputs.contains(input) {
                recipe.writable_inputs |= input.at.is_some();
                recipe.inputs.push(input.clone());
            }
        }
    }
    // The target's own value of a variable wins, and else that of the last block.
    for settings in reached.iter().rev().map(|block| &block.recipe) {
        for (name, value) in &settings.env {
            if !recipe.has_env(name) {
                recipe.env.push((name.clone(), value.clone()));
            }
        }
        for name in &settings.pass_env {
            if !recipe.has_env(name) {
                recipe.pass_env.push(name.clone());
            }
        }
    }
    Ok(())
}
