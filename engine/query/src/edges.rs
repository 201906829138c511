//! What rests on what. A target that reads a crate's sources depends on no target for that, but to
//! a user it builds on the crate, so here it has an edge to `//crates/NAME:build`.

use graph_kdl::{Label, Pattern, Recipe, Spanned, Step, Target};
use graph_plan::{CrateFolder, Head, NodeId, Plan, PlanError, Workspace, test_of};
use rustc_hash::FxHashMap;

/// Each target's direct dependencies, in the order of their labels. Crates may close a cycle.
pub(crate) struct DependencyEdges(pub Vec<Vec<NodeId>>);

impl DependencyEdges {
    pub(crate) fn declared(plan: &Plan<'_>) -> Self {
        Self(plan.ids().map(|node| plan.deps(node).to_vec()).collect())
    }

    /// With the edges to those crates' targets that the plan holds.
    pub(crate) fn with_crates(
        workspace: &Workspace<'_>,
        plan: &Plan<'_>,
    ) -> Result<Self, PlanError> {
        let mut edges = Self::declared(plan);
        if !plan.heads().iter().any(|head| crate_of(head).is_some()) {
            return Ok(edges);
        }
        let (users, targets): (Vec<NodeId>, Vec<Target>) = (plan.ids())
            .filter_map(|node| Some((node, crates_alone(&plan[node])?)))
            .unzip();
        let sources = PlanError::collect(workspace.sources_by_crate(&targets))?;
        let reached = || {
            users
                .iter()
                .zip(&sources)
                .map(|(&node, it)| (node, &it.crates))
        };
        // By folder, since another Cargo workspace may have a crate of the same name.
        let builds: FxHashMap<&str, NodeId> = reached()
            .filter_map(|(node, crates)| {
                let is_own = |it: &&CrateFolder| {
                    it.user.is_none() && crate_of(&plan[node]) == Some(&it.name)
                };
                Some((&*crates.iter().find(is_own)?.folder, node))
            })
            .collect();
        let nearest: FxHashMap<NodeId, [Vec<NodeId>; 2]> = reached()
            .map(|(node, crates)| (node, nearest(crates, &builds)))
            .collect();
        for (&node, [first, second]) in &nearest {
            // Beyond the crates that it names, only those that their own builds lack: for tests.
            let is_implied = |dep: &NodeId| {
                (first.iter()).any(|&named| named != node && nearest[&named][1].contains(dep))
            };
            let deps = &mut edges.0[node];
            deps.extend(first.iter().filter(|&&named| named != node));
            deps.extend(second.iter().filter(|dep| !is_implied(dep)));
            deps.sort_unstable_by_key(|&dep| plan[dep].label);
            deps.dedup();
        }
        Ok(edges)
    }

    pub(crate) fn reversed(&self) -> Self {
        let mut users = vec![Vec::new(); self.0.len()];
        for (node, deps) in self.0.iter().enumerate() {
            deps.iter().for_each(|&dep| users[dep].push(node));
        }
        Self(users)
    }
}

/// The targets that stand for crates, if any target of the plan builds on a crate.
pub(crate) fn crate_builds(
    workspace: &Workspace<'_>,
    plan: &Plan<'_>,
) -> Result<Vec<Spanned<Pattern>>, PlanError> {
    let is_user = |head| crates_alone(head).is_some();
    if workspace.settings.no_crate_targets || !plan.heads().iter().any(is_user) {
        return Ok(Vec::new());
    }
    let build = |member: &String| {
        let Target { label, span, .. } = test_of(member);
        let name = BUILD.into();
        let value = Pattern::Exact(Label { name, ..label });
        Spanned { value, span }
    };
    Ok(workspace.members()?.names.iter().map(build).collect())
}

const BUILD: &str = "build";

/// The crate that a target stands for.
fn crate_of<'a>(head: &Head<'a>) -> Option<&'a str> {
    (head.name() == BUILD).then(|| head.package().strip_prefix("crates/"))?
}

/// A target that uses crates, without the inputs that could be missing or take long to find.
fn crates_alone(head: &Head<'_>) -> Option<Target> {
    let mut target = head.target();
    let Recipe {
        body,
        crates,
        tools,
        ..
    } = std::mem::take(&mut target.recipe);
    target.recipe = Recipe {
        body,
        crates,
        tools,
        ..Recipe::default()
    };
    let has_cargo = (target.recipe.steps().iter()).any(|step| matches!(step, Step::Cargo(_)));
    (has_cargo || !target.recipe.crates.is_empty()).then_some(target)
}

/// The builds of the crates that a target reaches through no other build, and through one.
fn nearest(crates: &[CrateFolder], builds: &FxHashMap<&str, NodeId>) -> [Vec<NodeId>; 2] {
    let build_of = |own: &CrateFolder| builds.get(&*own.folder).copied();
    let mut rings = [Vec::new(), Vec::new()];
    for own in crates {
        let users = std::iter::successors(own.user, |&at| crates[at].user);
        let between = users.filter_map(|at| build_of(&crates[at])).take(2).count();
        if let Some(ring) = rings.get_mut(between) {
            ring.extend(build_of(own));
        }
    }
    rings
}
