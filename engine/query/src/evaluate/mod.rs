//! Works out the sets of targets in an expression.

mod files;

use crate::answer::AnswerSet;
use crate::edges::{DependencyEdges, crate_builds};
use crate::expression::{Chain, Direction, Expression, TargetTerm};
use crate::walk::{self, Set};
use crate::{AnswerFormat, Query, QueryAnswer};
use graph_affected::Affected;
use graph_kdl::resources::Lab;
use graph_kdl::{Overrides, Pattern, Spanned};
use graph_plan::{Head, NodeId, Plan, PlanError, Purpose, Selection, Workspace};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::path::Path;

/// What a query needs to know beside the workspace.
pub struct QueryContext<'s> {
    pub root: &'s graph_cache::Root,
    /// The absolute path of the folder that the user is in.
    pub here: &'s Path,
    /// The variables that the workspace was opened with.
    pub overrides: &'s Overrides,
    /// Asked only for `needs(…)`.
    pub lab: &'s dyn Fn() -> Result<Lab, PlanError>,
}

pub(crate) struct Evaluator<'e, 'a> {
    pub workspace: &'e Workspace<'a>,
    pub context: &'e QueryContext<'e>,
    pub plan: &'e Plan<'a>,
    edges: &'e DependencyEdges,
    /// Whether the plan is of every target.
    is_whole: bool,
    positions: OnceCell<FxHashMap<&'a str, NodeId>>,
}

impl Query {
    /// Works the expression out, to be written in this format.
    pub fn answer<'a>(
        &self,
        workspace: &Workspace<'a>,
        context: &QueryContext<'_>,
        format: AnswerFormat,
    ) -> Result<QueryAnswer<'a>, PlanError> {
        let mut universe = self.universe();
        let is_whole = universe.iter().any(|it| is_everything(&it.value));
        let mut plan = inspect(workspace, &universe)?;
        let edges =
            if self.follows_edges || !matches!(format, AnswerFormat::Labels | AnswerFormat::Json) {
                if !is_whole && let builds @ [_, ..] = &crate_builds(workspace, &plan)?[..] {
                    universe.extend_from_slice(builds);
                    plan = inspect(workspace, &universe)?;
                }
                DependencyEdges::with_crates(workspace, &plan)?
            } else {
                DependencyEdges::declared(&plan)
            };
        let evaluator = Evaluator {
            workspace,
            context,
            plan: &plan,
            edges: &edges,
            is_whole,
            positions: OnceCell::new(),
        };
        let members = match &self.root {
            Expression::Files(chain) => AnswerSet::Files(evaluator.files(chain)?),
            Expression::Targets(chain) => AnswerSet::Targets(evaluator.in_order(chain)?),
        };
        Ok(QueryAnswer {
            plan,
            edges,
            members,
            format,
        })
    }
}

fn is_everything(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Beneath(above) if above.is_empty())
}

/// Plans some patterns. A mistake in one of them points at it.
fn inspect<'a>(
    workspace: &Workspace<'a>,
    patterns: &[Spanned<Pattern>],
) -> Result<Plan<'a>, PlanError> {
    let selection = Selection {
        patterns: patterns.iter().map(|it| it.value.clone()).collect(),
        purpose: Purpose::Inspect,
        ..Selection::default()
    };
    workspace.plan(&selection).map_err(|error| match patterns {
        [only] => error.placed(&only.span),
        _ => {
            let each = patterns
                .chunks(1)
                .map(|one| inspect(workspace, one).map(drop));
            PlanError::collect(each).err().unwrap_or(error)
        }
    })
}

impl<'a> Evaluator<'_, 'a> {
    /// A path from its start, and anything else by label.
    fn in_order(&self, chain: &Chain<TargetTerm>) -> Result<Vec<NodeId>, PlanError> {
        if let [(_, TargetTerm::Path(from, to))] = &chain[..] {
            return self.path(from, to);
        }
        let mut nodes: Vec<NodeId> = walk::members(&self.targets(chain)?).collect();
        nodes.sort_by_key(|&node| self.plan[node].label);
        Ok(nodes)
    }

    fn path(
        &self,
        from: &Chain<TargetTerm>,
        to: &Chain<TargetTerm>,
    ) -> Result<Vec<NodeId>, PlanError> {
        let (from, to) = (self.targets(from)?, self.targets(to)?);
        Ok(walk::path(self.plan, self.edges, &from, &to))
    }

    pub(crate) fn targets(&self, chain: &Chain<TargetTerm>) -> Result<Set, PlanError> {
        let mut set = self.select(|_| false);
        for (operator, term) in chain {
            for (left, right) in set.iter_mut().zip(self.term(term)?) {
                *left = operator.keeps(*left, right);
            }
        }
        Ok(set)
    }

    fn term(&self, term: &TargetTerm) -> Result<Set, PlanError> {
        match term {
            TargetTerm::Pattern(pattern) => self.pattern(pattern),
            TargetTerm::Nested(inner) => self.targets(inner),
            TargetTerm::Reach(Direction::Dependencies, from, depth) => {
                Ok(walk::reach(self.edges, &self.targets(from)?, *depth))
            }
            TargetTerm::Reach(Direction::Dependents, from, depth) => Ok(walk::reach(
                &self.edges.reversed(),
                &self.targets(from)?,
                *depth,
            )),
            TargetTerm::Path(from, to) => Ok(self.set_of(self.path(from, to)?)),
            TargetTerm::Kind(kind, within) => self.filter(within, |head| head.kind == *kind),
            TargetTerm::Tag(tag, within) => self.filter(within, |head| head.tags.contains(&&**tag)),
            TargetTerm::Needs(name) => self.needs(name),
            TargetTerm::Owners(files) => self.owners(&self.files(files)?),
            TargetTerm::Affected(since) => {
                let affected = Affected::since(
                    self.context.root.clone(),
                    &since.value,
                    self.context.overrides.clone(),
                )
                .map_err(|error| error.placed(&since.span))?;
                Ok(self.set_of(affected.among(self.plan)?))
            }
        }
    }

    fn pattern(&self, pattern: &Spanned<Pattern>) -> Result<Set, PlanError> {
        if self.is_whole && is_everything(&pattern.value) {
            return Ok(self.select(|_| true));
        }
        let positions = self.positions.get_or_init(|| {
            let labels = self.plan.heads().iter().map(|head| head.label);
            labels.zip(0..).collect()
        });
        if let Some(&node) = positions.get(&*pattern.value.to_string()) {
            return Ok(self.set_of([node]));
        }
        let found = inspect(self.workspace, std::slice::from_ref(pattern))?;
        let labels = found.requested.iter().map(|&node| found[node].label);
        Ok(self.set_of(labels.filter_map(|label| positions.get(label).copied())))
    }

    /// The targets that ask for it by name, or for a pool that it is in.
    fn needs(&self, name: &str) -> Result<Set, PlanError> {
        let lab = (self.context.lab)()?;
        let pools = lab.resource(name).map_or(&[][..], |board| &board.pools);
        Ok(self.select(|head| {
            let needs = head.target().recipe.needs;
            (needs.iter()).any(|need| need.name.value == name || pools.contains(&need.name.value))
        }))
    }

    fn filter(
        &self,
        within: &Chain<TargetTerm>,
        keeps: impl Fn(&Head<'a>) -> bool,
    ) -> Result<Set, PlanError> {
        let heads = self.targets(within)?.into_iter().zip(self.plan.heads());
        Ok(heads
            .map(|(is_within, head)| is_within && keeps(head))
            .collect())
    }

    fn set_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> Set {
        let mut set = self.select(|_| false);
        nodes.into_iter().for_each(|node| set[node] = true);
        set
    }

    fn select(&self, takes: impl Fn(&Head<'a>) -> bool) -> Set {
        self.plan.heads().iter().map(takes).collect()
    }
}
