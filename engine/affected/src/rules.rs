//! The `affected` block of `graph.kdl`.

use graph_kdl::{CrateUse, Diagnostic, Kind, Label, Recipe, Span, Spanned, Target};
use graph_plan::{GlobList, PlanError, Selection, Workspace};

/// Globs, of which those with a leading `!` exclude.
pub(crate) struct PathFilter {
    included: GlobList,
    excluded: GlobList,
}

impl PathFilter {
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

pub(crate) struct SelectionRule {
    pub name: String,
    pub paths: Option<PathFilter>,
    /// A target that has the rule's crates as its inputs, and so is affected exactly when they are.
    pub proxy: Option<Target>,
    /// Labels, with the members of any group.
    pub select: Vec<String>,
}

/// A change to the block takes nothing back, so each list of paths is kept for both trees.
pub(crate) struct SelectionRules {
    ignore: Vec<PathFilter>,
    all_on: Vec<PathFilter>,
    pub rules: Vec<SelectionRule>,
    /// The base's rules that have changed or gone.
    pub former: Vec<SelectionRule>,
    /// Without places.
    declared: Vec<graph_kdl::Rule>,
}

impl SelectionRules {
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
                Ok(SelectionRule {
                    name: rule.name,
                    paths: (!rule.paths.is_empty())
                        .then(|| PathFilter::new(&rule.paths))
                        .transpose()?,
                    proxy: (!rule.crates.is_empty()).then(|| proxy(position, rule.crates)),
                    select: select.concat(),
                })
            });
        Ok(Self {
            rules: PlanError::collect(rules)?,
            ignore: vec![PathFilter::new(&declared.ignore)?],
            all_on: vec![PathFilter::new(&declared.all_on)?],
            former: Vec::new(),
            declared: workspace.settings.affected.rules.clone(),
        })
    }

    /// Adds the rules of the base, unless they have a mistake, which the change may be mending.
    pub(crate) fn add_former(&mut self, base: &Workspace<'_>) {
        let Ok(former) = Self::read(base) else { return };
        self.ignore.extend(former.ignore);
        self.all_on.extend(former.all_on);
        let rules = former.rules.into_iter().zip(former.declared);
        let gone = rules.filter(|(_, declared)| !self.declared.contains(declared));
        self.former = gone.map(|(rule, _)| rule).collect();
    }

    pub(crate) fn ignore(&self, path: &str) -> bool {
        self.ignore.iter().all(|paths| paths.hold(path))
    }

    pub(crate) fn select_all_on(&self, path: &str) -> bool {
        self.all_on.iter().any(|paths| paths.hold(path))
    }

    pub(crate) fn proxies(&self) -> impl Iterator<Item = Target> {
        self.rules.iter().filter_map(|rule| rule.proxy.clone())
    }
}

/// Finds the mistakes in the `affected` block without asking git anything.
pub fn check_rules(workspace: &Workspace<'_>) -> Result<(), PlanError> {
    let declared = workspace.declared_settings()?.affected;
    let lists = declared.rules.iter().map(|rule| &rule.paths);
    let globs = lists.chain([&declared.ignore, &declared.all_on]).flatten();
    let globs = globs.map(|glob| Ok(PathFilter::new(std::slice::from_ref(glob)).map(drop)?));
    let selected = declared.rules.iter().flat_map(|rule| &rule.select);
    let selected = selected.map(|pattern| labels(workspace, pattern).map(drop));
    let proxies: Vec<Target> = (declared.rules.iter().enumerate())
        .map(|(position, rule)| proxy(position, rule.crates.clone()))
        .collect();
    let crates = workspace.sources_by_crate(&proxies).into_iter();
    PlanError::collect(globs.chain(selected).chain(crates.map(|it| it.map(drop)))).map(drop)
}

fn proxy(position: usize, crates: Vec<CrateUse>) -> Target {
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
        Err(error) => Err(error.placed(&pattern.span)),
    }
}
