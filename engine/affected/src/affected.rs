//! Passes differences on through the target graph, and adds what the rules select.

use crate::comparison::{ComparedTarget, Comparison};
use crate::diff::Change;
use crate::fingerprint::Reason;
use crate::indirect::may_run_a_hook;
use crate::reach::{Reach, may_climb};
use crate::rules::SelectionRule;
use graph_cache::{Digest, Root};
use graph_crates::DOUBTS;
use graph_kdl::{Kind, Overrides};
use graph_plan::layout::split;
use graph_plan::{NodeId, Plan, PlanError, Selection, test_of};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A longer chain of targets loses its middle, or a deep graph's reasons would fill the memory.
const LONGEST_CHAIN: usize = 32;

/// Why a target is affected.
enum Cause {
    Own(Reason),
    Dependency {
        position: usize,
        /// The target, that one or one beneath it, that has a cause of its own.
        origin: usize,
    },
}

/// What differs between the working tree and its merge base with some commit.
pub struct Affected {
    pub(crate) comparison: Comparison,
    causes: Vec<Option<Cause>>,
    /// Each target's own [doubt](ComparedTarget::doubt), and its dependencies'.
    doubts: Vec<BTreeSet<Digest>>,
    /// Why every crate counts, even where its targets do not.
    unclaimed: Option<Reason>,
}

impl Affected {
    /// Compares the working tree with the merge base of `since` and `HEAD`.
    pub fn since(root: Root, since: &str, overrides: Overrides) -> Result<Self, PlanError> {
        Self::with_selection(root, since, overrides, None)
    }

    /// As [`Self::since`]. It plans `selection` for [`Self::selected`] while git is at work.
    pub fn with_selection(
        root: Root,
        since: &str,
        overrides: Overrides,
        selection: Option<&Selection>,
    ) -> Result<Self, PlanError> {
        let comparison = Comparison::since(root, since, overrides, selection)?;
        let changes = comparison.changed_code.iter();
        let changes = changes.filter(|it| !comparison.rules.ignore(&it.path));
        let any = changes.clone().next().map(|it| {
            let why = "it runs outside the sandbox with no `inputs`";
            vec![format!("{} changed, and {why}", it.path)]
        });
        let mut unclaimed = changes.filter(|it| !it.is_claimed);
        let new = unclaimed.clone().find(|it| it.is_new).map(|it| {
            let why = "no crate or target claims it, but a test may look for it";
            vec![format!("{} is new, and {why}", it.path)]
        });
        let unclaimed = unclaimed.next().map(|it| {
            vec![format!(
                "{} changed, and no crate or target claims it",
                it.path
            )]
        });
        let above = comparison.diff.changes.values();
        let above =
            above.filter(|it| it.path.starts_with("../") && !comparison.rules.ignore(&it.path));
        let unhidden = |it: &Change| {
            vec![format!(
                "{} changed, and the sandbox hides nothing above the root",
                it.path
            )]
        };
        let new = new.or(above.clone().find(|it| it.may_bring_files()).map(unhidden));
        let above = above.map(unhidden).next();
        let history = vec!["it reads `.git`".to_owned()];
        let mut affected = Self {
            comparison,
            causes: Vec::new(),
            doubts: Vec::new(),
            unclaimed,
        };
        let (everything, mut by_rule) = (affected.everything(), affected.by_rule()?);
        let (nodes, declared) = (&affected.comparison.nodes, &affected.comparison.declared);
        for (node, target) in nodes.iter().zip(&declared.targets) {
            let own = match &node.difference {
                Ok(difference) => difference.clone(),
                Err(error) => Some(vec![error.to_string()]),
            };
            let undeclared = match target.outline.reach {
                // A hook's command line says what it reads.
                Reach::Inputs | Reach::NewFiles
                    if may_run_a_hook(&target.outline.needs, &declared.settings.lab) =>
                {
                    affected.unclaimed.as_ref()
                }
                Reach::Inputs => None,
                Reach::NewFiles => new.as_ref(),
                Reach::Unclaimed => affected.unclaimed.as_ref(),
                Reach::Anything => any.as_ref(),
                Reach::History => Some(&history),
            };
            let seen_above = above
                .as_ref()
                .filter(|_| may_climb(&target.outline.target()));
            let inherited = |&position: &usize| {
                let origin = match affected.causes[position].as_ref()? {
                    Cause::Own(_) => position,
                    Cause::Dependency { origin, .. } => *origin,
                };
                Some(Cause::Dependency { position, origin })
            };
            let cause = (own.or_else(|| everything.clone()).map(Cause::Own))
                .or_else(|| target.deps.iter().find_map(inherited))
                .or_else(|| {
                    by_rule
                        .remove(&*target.label)
                        .or(undeclared.or(seen_above).cloned())
                        .map(Cause::Own)
                });
            affected.causes.push(cause);
            let of_deps = target.deps.iter().flat_map(|&dep| &affected.doubts[dep]);
            let doubts = of_deps.copied().chain(node.doubt).collect();
            affected.doubts.push(doubts);
        }
        for (cause, node) in affected.causes.iter_mut().zip(&affected.comparison.nodes) {
            *cause = cause.take().or(node.newly_taken.clone().map(Cause::Own));
        }
        Ok(affected)
    }

    /// The merge base's id, unless there is no base.
    pub fn base(&self) -> Option<&str> {
        let diff = &self.comparison.diff;
        diff.has_base.then_some(&diff.base)
    }

    /// The affected among `wanted`, by their positions. Where Cargo may refuse a workspace and none
    /// of them would find that out, one more is taken.
    pub(crate) fn affected_among(&self, wanted: &[usize]) -> FxHashSet<usize> {
        let (mut taken, mut rest): (Vec<usize>, Vec<usize>) =
            wanted.iter().partition(|&&it| self.causes[it].is_some());
        let targets = &self.comparison.declared.targets;
        // A group runs only those of its members that are taken.
        let doubts = |it: usize| {
            let runs = targets[it].outline.kind != Kind::Group;
            self.doubts[it].iter().filter(move |_| runs)
        };
        let mut settled = FxHashSet::from_iter(taken.iter().flat_map(|&it| doubts(it)));
        rest.retain(|&it| doubts(it).next().is_some());
        rest.sort_by_key(|&it| (targets[it].outline.needs.len(), &targets[it].label));
        rest.retain(|&it| doubts(it).filter(|doubt| settled.insert(doubt)).count() > 0);
        taken.append(&mut rest);
        taken.into_iter().collect()
    }

    /// Why [`Self::affected_among`] takes a target.
    pub(crate) fn reason_at(&self, position: usize) -> Reason {
        let doubt = || vec![format!("{DOUBTS} changed, and one target has to try it")];
        self.chain_to(position).unwrap_or_else(doubt)
    }

    fn chain_to(&self, mut position: usize) -> Option<Reason> {
        let declared = &self.comparison.declared;
        let mut through = Vec::new();
        loop {
            position = match *self.causes[position].as_ref()? {
                Cause::Own(ref reason) => {
                    return Some(
                        reason
                            .iter()
                            .cloned()
                            .chain(through.into_iter().rev())
                            .collect(),
                    );
                }
                Cause::Dependency { position, origin }
                    if through.len() == LONGEST_CHAIN && position != origin =>
                {
                    through.push("…".into());
                    origin
                }
                Cause::Dependency { position, .. } => position,
            };
            through.push(declared.targets[position].label.to_string());
        }
    }

    /// The affected among a plan's requested targets and the members of its requested groups, in
    /// the order of their labels. A mistake in anything that they need is an error.
    pub fn among(&self, plan: &Plan<'_>) -> Result<Vec<NodeId>, PlanError> {
        PlanError::collect(plan.heads().iter().map(|head| self.check(head.label)))?;
        let mut nodes: Vec<_> = self.wanted(plan).collect();
        nodes.sort_unstable_by_key(|&node| plan[node].label);
        Ok(nodes)
    }

    /// What to run of a request. A group gives way to its affected members, and a target with a
    /// mistake is kept, for the run to report.
    pub fn to_run(&self, plan: &Plan<'_>) -> Vec<NodeId> {
        self.wanted(plan)
            .filter(|&node| plan[node].kind != Kind::Group)
            .collect()
    }

    fn wanted(&self, plan: &Plan<'_>) -> impl Iterator<Item = NodeId> {
        let is_wanted = plan.wanted();
        let position = |node: NodeId| self.comparison.declared.position(plan[node].label);
        let wanted = plan.ids().filter(|&node| is_wanted[node]);
        let wanted = Vec::from_iter(wanted.map(|node| (node, position(node))));
        let taken = self.affected_among(&Vec::from_iter(wanted.iter().filter_map(|it| it.1)));
        // A target that appeared since the comparison is as new as can be.
        let wanted = wanted.into_iter();
        (wanted.filter(move |it| it.1.is_none_or(|it| taken.contains(&it)))).map(|it| it.0)
    }

    /// The members of the root Cargo workspace whose tests are affected, in order.
    pub fn crates(&self) -> Result<Vec<(String, Reason)>, PlanError> {
        let declared = &self.comparison.declared;
        let names = &declared.members.names;
        let tests = PlanError::collect(names.iter().map(|name| {
            let label = test_of(name).label.to_string();
            self.check(&label)?;
            Ok(declared.position(&label).expect("each member has tests"))
        }))?;
        let taken = self.affected_among(&tests);
        let reason = |test: &usize| match (self.chain_to(*test), &self.unclaimed) {
            (None, Some(unclaimed)) => Some(unclaimed.clone()),
            _ => taken.contains(test).then(|| self.reason_at(*test)),
        };
        let members = names.iter().cloned().zip(&tests);
        Ok(Vec::from_iter(
            members.filter_map(|(name, test)| Some((name, reason(test)?))),
        ))
    }

    pub(crate) fn node(&self, label: &str) -> Option<&ComparedTarget> {
        Some(&self.comparison.nodes[self.comparison.declared.position(label)?])
    }

    fn check(&self, label: &str) -> Result<(), PlanError> {
        self.node(label)
            .and_then(|node| node.difference.as_ref().err())
            .cloned()
            .map_or(Ok(()), Err)
    }

    pub(crate) fn changed_paths(&self) -> impl Iterator<Item = &str> {
        self.comparison
            .diff
            .changes
            .values()
            .map(|change| change.path.as_str())
    }

    fn everything(&self) -> Option<Reason> {
        let all_on = || {
            self.changed_paths()
                .find(|path| self.comparison.rules.select_all_on(path))
        };
        let reason = self
            .comparison
            .everything
            .clone()
            .map(|reason| vec![reason]);
        // It can change what any file holds once it is checked out.
        let attributes = || (self.changed_paths()).find(|path| split(path).1 == ".gitattributes");
        reason
            .or_else(|| all_on().map(|path| vec![format!("{path} changed"), "all-on".into()]))
            .or_else(|| attributes().map(|path| vec![format!("{path} changed")]))
    }

    /// The labels that rules select, each with the first rule's reason.
    fn by_rule(&self) -> Result<FxHashMap<String, Reason>, PlanError> {
        let mut selected = FxHashMap::default();
        let mut select = |rule: &SelectionRule, reason: Reason| {
            selected.extend(rule.select.iter().map(|it| (it.clone(), reason.clone())));
        };
        for rule in &self.comparison.rules.former {
            select(rule, vec![format!("rule {} changed", rule.name)]);
        }
        for rule in self.comparison.rules.rules.iter().rev() {
            let proxy = rule
                .proxy
                .as_ref()
                .and_then(|target| self.node(&target.label.to_string()));
            let by_crates = proxy.map(|node| node.difference.clone()).transpose()?;
            let by_paths = rule
                .paths
                .as_ref()
                .map(|paths| self.changed_paths().find(|path| paths.hold(path)));
            let mut reason = match (by_paths, by_crates) {
                (Some(Some(path)), None | Some(Some(_))) => vec![format!("{path} changed")],
                (None, Some(Some(reason))) => reason,
                _ => continue,
            };
            reason.push(format!("rule {}", rule.name));
            select(rule, reason);
        }
        Ok(selected)
    }
}
