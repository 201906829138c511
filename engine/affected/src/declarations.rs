//! Every target of one tree. Few are near a change, so each stays packed beside a short outline.

use crate::reach::Reach;
use graph_cache::{decode, parallel};
use graph_crates::path::{self, parent};
use graph_kdl::resources::Need;
use graph_kdl::{Files, Kind, Recipe, Settings, Step, Target};
use graph_plan::{Glob, Members, Plan, PlanError, Roots, Workspace, programs, test_of};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(PartialEq)]
enum Form {
    Packed(Box<[u8]>),
    /// No target file has it, so its places could not be found again.
    Placed(Box<Target>),
}

/// A declaration, and what must be known of it even if no change is near.
pub(crate) struct Outline {
    form: Form,
    pub kind: Kind,
    pub tags: Vec<String>,
    pub needs: Vec<Need>,
    pub programs: Vec<String>,
    pub cargo_folders: Vec<String>,
    pub roots: Roots,
    /// Where its globs start, if it has no `roots`.
    pub bases: Vec<String>,
    pub reach: Reach,
}

impl Outline {
    fn new(form: Form) -> Arc<Self> {
        let target = form.target();
        let programs = programs_of(&target.recipe);
        let roots = Roots::of(&target.recipe);
        Arc::new(Self {
            form,
            kind: target.kind,
            cargo_folders: cargo_folders(&target.recipe, &programs),
            programs,
            bases: match roots.paths() {
                [] => bases_of(&target.recipe),
                _ => Vec::new(),
            },
            roots,
            reach: Reach::of(&target),
            tags: target.tags,
            needs: target.recipe.needs,
        })
    }

    pub(crate) fn target(&self) -> Target {
        self.form.target()
    }
}

impl Form {
    fn target(&self) -> Target {
        match self {
            Self::Packed(bytes) => decode(bytes),
            Self::Placed(target) => (**target).clone(),
        }
    }
}

pub(crate) struct Declaration {
    pub label: Arc<str>,
    /// By their positions.
    pub deps: Vec<usize>,
    pub outline: Arc<Outline>,
}

#[derive(Default)]
pub(crate) struct Declarations {
    /// Each after its dependencies. Some are proxies for a crate's tests or a rule's crates.
    pub targets: Vec<Declaration>,
    positions: FxHashMap<Arc<str>, usize>,
    pub members: Members,
    pub settings: Settings,
}

impl Declarations {
    /// `plan` has every target. It shares the outlines of what `other` declares alike.
    pub(crate) fn read(
        workspace: &Workspace<'_>,
        plan: &Plan<'_>,
        proxies: impl Iterator<Item = Target>,
        other: &Self,
    ) -> Result<Self, PlanError> {
        let members = workspace.members()?;
        let declare = |label: &str, form: Form, deps: &[usize]| {
            let known = other.position(label).map(|it| &other.targets[it].outline);
            let known = known.filter(|it| it.form == form).cloned();
            Declaration {
                label: label.into(),
                deps: deps.to_vec(),
                outline: known.unwrap_or_else(|| Outline::new(form)),
            }
        };
        let mut targets = parallel::map(&Vec::from_iter(plan.ids()), 256, |&node| {
            let form = Form::Packed(plan[node].packed.0.into());
            declare(plan[node].label, form, plan.deps(node))
        });
        let labels = targets.iter().map(|it| it.label.clone());
        let mut positions = FxHashMap::from_iter(labels.zip(0..));
        // Crates have tests even where they have no targets.
        for proxy in members.names.iter().map(|it| test_of(it)).chain(proxies) {
            let label = proxy.label.to_string();
            positions.entry(label.as_str().into()).or_insert_with(|| {
                targets.push(declare(&label, Form::Placed(proxy.into()), &[]));
                targets.len() - 1
            });
        }
        Ok(Self {
            targets,
            positions,
            members,
            settings: workspace.settings.clone(),
        })
    }

    pub(crate) fn position(&self, label: &str) -> Option<usize> {
        self.positions.get(label).copied()
    }

    /// The labels of a target's dependencies.
    pub(crate) fn deps(&self, position: usize) -> impl Iterator<Item = &str> {
        let deps = self.targets[position].deps.iter();
        deps.map(|&dep| &*self.targets[dep].label)
    }

    /// Whether a target here and one of `other` have the same declaration and dependencies.
    pub(crate) fn are_alike(&self, position: usize, other: &Self, theirs: usize) -> bool {
        self.targets[position].outline.form == other.targets[theirs].outline.form
            && self.deps(position).eq(other.deps(theirs))
    }
}

/// Each of its source globs, up to the first wildcard.
pub(crate) fn bases_of(recipe: &Recipe) -> Vec<String> {
    let base = |files: &Files| match files {
        Files::Sources(text) => Glob::new(&text.string(&|_| vec!["*".into()]), &text.span).ok(),
        Files::Outputs { .. } => None,
    };
    let globs = recipe.files().filter_map(base);
    globs.map(|it| it.base().to_owned()).collect()
}

/// Those that its declaration names.
fn programs_of(recipe: &Recipe) -> Vec<String> {
    let plug_ins = recipe.steps().iter().filter_map(|step| match step {
        Step::Cargo(cargo) => Some(format!("cargo-{}", cargo.subcommand)),
        _ => None,
    });
    let named = programs(recipe).into_iter().map(|(name, _)| name);
    named.chain(plug_ins).collect()
}

/// The folders in which it starts Cargo.
fn cargo_folders(recipe: &Recipe, programs: &[String]) -> Vec<String> {
    let of_steps = recipe.steps().iter().filter_map(|step| match step {
        Step::Cargo(cargo) => Some(cargo.manifest.as_ref().map_or("", |it| parent(&it.value))),
        _ => None,
    });
    let of_tool = programs.iter().any(|it| path::name(it) == "cargo");
    (of_steps.chain(of_tool.then_some("")).map(String::from)).collect()
}
