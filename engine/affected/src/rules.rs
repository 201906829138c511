//! The `affected` block of `graph.kdl`.

use graph_kdl::{CrateUse, Diagnostic, Kind, Label, Recipe, Span, Spanned, Target};
use graph_plan::{GlobList, PlanError, Selection, Workspace};

/// Globs, of which those with a leading `!` exclude.
pub(crate) struct Paths {
    included: GlobList,
    excluded: GlobList,
}

impl Paths {
    fn new(patterns: &[Spanned<String>]) -> Result<Self, Diagnostic> {
        let (mut excluded, included): (Vec<_>, Vec<_>) = patterns
            .iter()
            .cloned()
            .partition(|pattern| pattern.value.starts_with('!'));
        excluded
            .iter_mut()
            .for_each(|pattern| _ = pattern.value.remove(0));
        Ok(Self {
            included: GlobList::new(&included)?,
            excluded: GlobList::new(&excluded)?,
        })
    }

    pub(crate) fn hold(&self, path: &str) -> bool {
        self.included.covers(path) && !self.excluded.covers(path)
    }
}

pub(crate) struct Rule {
    pub name: String,
    pub paths: Option<Paths>,
    /// A target that has the rule's crates as its inputs, and so is affected exactly when they are.
    pub stand_in: Option<Target>,
    /// Labels, with the members of any group.
    pub select: Vec<String>,
}

pub(crate) struct Rules {
    pub ignore: Paths,
    pub all_on: Paths,
    pub rules: Vec<Rule>,
}

impl Rules {
    pub(crate) fn read(workspace: &Workspace<'_>) -> Result<Self, PlanError> {
        let declared = workspace.declared_settings()?.affected;
        let rules = declared
            .rules
            .into_iter()
            .enumerate()
            .map(|(position, rule)| {
                let select = PlanError::collect(
                    rule.select.iter().map(|pattern| labels(workspace, pattern)),
                )?;
                Ok(Rule {
                    name: rule.name,
                    paths: (!rule.paths.is_empty())
                        .then(|| Paths::new(&rule.paths))
                        .transpose()?,
                    stand_in: (!rule.crates.is_empty()).then(|| stand_in(position, rule.crates)),
                    select: select.concat(),
                })
            });
        Ok(Self {
            rules: PlanError::collect(rules)?,
            ignore: Paths::new(&declared.ignore)?,
            all_on: Paths::new(&declared.all_on)?,
        })
    }

    pub(crate) fn stand_ins(&self) -> impl Iterator<Item = Target> {
        self.rules.iter().filter_map(|rule| rule.stand_in.clone())
    }
}

fn stand_in(position: usize, crates: Vec<CrateUse>) -> Target {
    Target {
        // No target file can have this package.
        label: Label {
            package: "/rules".into(),
            name: position.to_string(),
        },
        span: Span::default(),
        kind: Kind::Group,
        about: None,
        tags: Vec::new(),
        recipe: Recipe {
            crates,
            ..Recipe::default()
        },
    }
}

fn labels(
    workspace: &Workspace<'_>,
    pattern: &Spanned<graph_kdl::Pattern>,
) -> Result<Vec<String>, PlanError> {
    let place = |mistake: Diagnostic| match mistake.span.file {
        Some(_) => mistake,
        None => Diagnostic {
            span: pattern.span.clone(),
            ..mistake
        },
    };
    match workspace.plan(&Selection {
        patterns: vec![pattern.value.clone()],
        ..Selection::default()
    }) {
        Ok(plan) => Ok(plan
            .heads()
            .iter()
            .zip(plan.wanted())
            .filter(|(_, wanted)| *wanted)
            .map(|(head, _)| head.label.to_owned())
            .collect()),
        Err(PlanError::Invalid(mistakes)) => Err(PlanError::Invalid(
            mistakes.into_iter().map(place).collect(),
        )),
        Err(error) => Err(error),
    }
}
