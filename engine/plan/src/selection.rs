//! From the patterns of a request to its targets.

use crate::purpose::MANUAL;
use crate::workspace::Linker;
use crate::{Head, NodeId, Plan, PlanError, Purpose, Workspace};
use graph_kdl::{Diagnostic, Kind, Pattern, Span};
use serde::Serialize;

/// The targets that a request asks for.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    /// With none, a build takes the workspace's `default`, and all else takes `//...`.
    pub patterns: Vec<Pattern>,
    pub purpose: Purpose,
    /// If there are any, a target needs one of them.
    pub tags: Vec<String>,
    pub without_tags: Vec<String>,
}

/// A wrong label or tag must not leave a CI job green.
fn no_test(message: String) -> PlanError {
    let help = "`graph build` builds a target, and `graph list` shows the tests and their tags";
    Diagnostic::new(message, &Span::default()).help(help).into()
}

impl<'a> Workspace<'a> {
    /// The chosen targets and all that they depend on.
    pub fn plan(&self, selection: &Selection) -> Result<Plan<'a>, PlanError> {
        selection.plan(Linker::new(self))
    }

    /// The plan of every target, and that of a selection, from one reading of the packages.
    pub fn plan_all(
        &self,
        also: Option<&Selection>,
    ) -> Result<(Plan<'a>, Result<Plan<'a>, PlanError>), PlanError> {
        let mut linker = Linker::new(self);
        let all = linker.find(&Pattern::Beneath(String::new()))??;
        let selected = also.map_or(Ok(Plan::default()), |it| it.plan(linker.clone()));
        Ok((linker.link(all)?, selected))
    }
}

impl Selection {
    fn plan<'a>(&self, mut linker: Linker<'_, 'a>) -> Result<Plan<'a>, PlanError> {
        let settings = &linker.workspace.settings;
        let is_default = self.patterns.is_empty()
            && self.purpose == Purpose::Build
            && !settings.default.is_empty();
        let patterns: Vec<Pattern> = match &self.patterns[..] {
            [] if is_default => settings
                .default
                .iter()
                .map(|pattern| pattern.value.clone())
                .collect(),
            [] => vec![Pattern::Beneath(String::new())],
            given => given.to_vec(),
        };
        let (mut requested, mut named) = (Vec::new(), Vec::new());
        for (position, pattern) in patterns.iter().enumerate() {
            let found = match linker.find(pattern)? {
                Ok(found) => found,
                Err(mistake) if is_default => {
                    let span: Span = linker
                        .workspace
                        .declared_settings()?
                        .default
                        .swap_remove(position)
                        .span;
                    return Err(Diagnostic { span, ..mistake }.into());
                }
                Err(mistake) => return Err(mistake.into()),
            };
            let is_named = matches!(pattern, Pattern::Exact(_) | Pattern::Name(_));
            // A name says which kind is meant.
            let purpose = match (pattern, self.purpose) {
                (Pattern::NamedBeneath { .. }, Purpose::Build) => Purpose::Any,
                (_, purpose) => purpose,
            };
            let is_taken = |&node: &NodeId| purpose.takes(&linker.heads[node], &self.tags);
            if purpose == Purpose::Test && !is_named && !found.iter().any(is_taken) {
                let is_test = |&node: &NodeId| linker.heads[node].kind == Kind::Test;
                return Err(match found.iter().any(is_test) {
                    true => no_test(format!("every test in {pattern} is tagged `{MANUAL}`")),
                    false => no_test(format!("there is no test in {pattern}")),
                });
            }
            for node in found {
                let head = &linker.heads[node];
                if (is_named || purpose.takes(head, &self.tags))
                    && (is_named && head.kind == Kind::Group || self.allows(head))
                {
                    requested.push(node);
                    named.extend(
                        (is_named || head.kind == Kind::Group && purpose != self.purpose)
                            .then_some(head.label),
                    );
                }
            }
        }
        let plan = linker.link(requested)?;
        if self.purpose == Purpose::Test {
            self.require_tags(&plan)?;
        }
        let plan = self.open_groups(plan, &named);
        if self.purpose == Purpose::Test && plan.heads().iter().all(|it| it.kind != Kind::Test) {
            let patterns = match named.len() == patterns.len() {
                true => named.join(" or "),
                false => Vec::from_iter(patterns.iter().map(ToString::to_string)).join(" or "),
            };
            return Err(no_test(match self.tags.len() + self.without_tags.len() {
                0 => format!("there is no test in {patterns}"),
                _ => format!("the tags leave no test in {patterns}"),
            }));
        }
        Ok(plan)
    }

    /// Each `--tag` must be on a test that was chosen, or on a group that holds one.
    fn require_tags(&self, plan: &Plan<'_>) -> Result<(), PlanError> {
        let wanted = plan.wanted();
        let is_test = |&node: &NodeId| plan[node].kind == Kind::Test;
        for tag in &self.tags {
            let is_tagged = |&node: &NodeId| wanted[node] && plan[node].tags.contains(&&**tag);
            let mut tagged = plan.ids().filter(is_tagged);
            if !tagged.any(|node| plan.members(node).iter().any(is_test)) {
                return Err(no_test(format!("`--tag {tag}` selects no test")));
            }
        }
        Ok(())
    }

    fn allows(&self, head: &Head<'_>) -> bool {
        let has_any = |tags: &[String]| tags.iter().any(|tag| head.tags.contains(&tag.as_str()));
        (self.tags.is_empty() || has_any(&self.tags)) && !has_any(&self.without_tags)
    }

    /// A group must not bring in what the request leaves out, so such a group gives way to its
    /// other members.
    fn open_groups<'a>(&self, plan: Plan<'a>, named: &[&str]) -> Plan<'a> {
        let by_tag = !self.tags.is_empty() || !self.without_tags.is_empty();
        let all_taken = || {
            plan.heads()
                .iter()
                .all(|head| self.purpose.takes(head, &[]))
        };
        if !by_tag && all_taken() {
            return plan;
        }
        let mut requested: Vec<NodeId> = Vec::with_capacity(plan.requested.len());
        let mut opened = false;
        for &node in &plan.requested {
            let group = &plan[node];
            let members = if group.kind == Kind::Group {
                plan.members(node)
            } else {
                Vec::new()
            };
            let stays = |&member: &NodeId| {
                let head = &plan[member];
                let tagged_out = self
                    .without_tags
                    .iter()
                    .any(|tag| head.tags.contains(&tag.as_str()));
                (named.contains(&group.label) || self.purpose.takes(head, &self.tags))
                    && (self.allows(head) || self.allows(group) && !tagged_out)
            };
            if members.iter().all(stays) {
                requested.push(node);
            } else {
                requested.extend(members.into_iter().filter(stays));
                opened = true;
            }
        }
        if !opened {
            return plan;
        }
        requested.sort_unstable();
        requested.dedup();
        plan.narrowed(&requested)
    }
}
