//! What can be wrong between targets.

use super::Linker;
use crate::layout::{ancestors, out_folder, package_file, split};
use crate::{NodeId, PlanError, mentions};
use graph_kdl::{Diagnostic, Pattern, Span};

/// A longer list would bury the message.
const MOST_LISTED: usize = 8;

impl Linker<'_, '_> {
    pub(super) fn unknown(&mut self, pattern: &Pattern) -> Diagnostic {
        let nowhere = Span::default();
        let package = match pattern {
            Pattern::Name(name) => {
                return Diagnostic::new(format!("no target is named `{name}`"), &nowhere)
                    .help("`graph list` shows the targets")
                    .suggest(name, self.heads.iter().map(|head| head.name()));
            }
            Pattern::NamedBeneath { above, name } => {
                let all = Pattern::Beneath(above.clone());
                let found = self.find(&all).ok().and_then(Result::ok);
                let Some(found) = found else {
                    return self.unknown(&all);
                };
                return Diagnostic::new(format!("no target of {all} is named `{name}`"), &nowhere)
                    .help(format!("`graph list {all}` shows the targets"))
                    .suggest(name, found.iter().map(|&node| self.heads[node].name()));
            }
            Pattern::Exact(label) => &label.package,
            Pattern::Package(package) | Pattern::Beneath(package) => package,
        };
        if let (Some(range), Pattern::Exact(label)) = (self.in_package(package), pattern) {
            let mistake = Diagnostic::new(format!("there is no target {label}"), &nowhere);
            let close = mistake.clone().suggest(
                &label.name,
                self.heads[range].iter().map(|head| head.name()),
            );
            if close.help.is_some() {
                return close;
            }
            // Only for the suggestion, so mistakes in other packages can wait.
            _ = self.load_beneath("", false);
            return match self.heads.iter().find(|head| head.name() == label.name) {
                Some(elsewhere) => mistake.help(format!("did you mean `{}`?", elsewhere.label)),
                None => mistake.help(format!(
                    "`graph list //{package}:*` shows the package's targets"
                )),
            };
        }
        let known = self.workspace.declared_packages("").unwrap_or_default();
        Diagnostic::new(format!("there is no package //{package}"), &nowhere)
            .help(format!(
                "it would be declared in `{}`",
                package_file(package)
            ))
            .suggest(
                &format!("//{package}"),
                // A name of one letter is close to every other.
                (known.iter().filter(|name| name.len() > 1)).map(|name| format!("//{name}")),
            )
    }

    pub(super) fn ambiguous(&self, name: &str, found: &[NodeId]) -> Diagnostic {
        Diagnostic::new(
            format!("{} targets are named `{name}`", found.len()),
            &Span::default(),
        )
        .help(format!("say which: {}", self.listed(found, ", ")))
    }

    fn listed(&self, nodes: &[NodeId], separator: &str) -> String {
        let labels = nodes
            .iter()
            .take(MOST_LISTED)
            .map(|&node| self.heads[node].label);
        labels
            .chain((nodes.len() > MOST_LISTED).then_some("…"))
            .collect::<Vec<_>>()
            .join(separator)
    }

    pub(super) fn place_of_mention(
        &self,
        node: NodeId,
        is_it: impl Fn(&Pattern) -> bool,
    ) -> Result<Span, PlanError> {
        let target = self.workspace.declared(self.heads[node].label)?;
        let mentions = mentions(&target);
        Ok(mentions
            .iter()
            .find(|(pattern, _)| is_it(pattern))
            .map_or(&target.span, |(_, span)| span)
            .clone())
    }

    pub(super) fn cycle(&self, cycle: &[NodeId]) -> PlanError {
        let explain = || {
            let mut places = Vec::new();
            for (position, &node) in cycle.iter().enumerate().take(MOST_LISTED) {
                let next = &self.heads[cycle[(position + 1) % cycle.len()]];
                let label = next.target().label;
                places.push((
                    self.place_of_mention(node, |pattern| pattern.matches(&label))?,
                    format!("needs {}", next.label),
                ));
            }
            let message = format!(
                "dependency cycle: {} -> {}",
                self.listed(cycle, " -> "),
                self.heads[cycle[0]].label
            );
            let mut mistake = Diagnostic::new(message, &places.remove(0).0).help(
                "remove one of these mentions, or move what the targets share to one of its own",
            );
            mistake.related = places;
            Ok(mistake.into())
        };
        explain().unwrap_or_else(|error| error)
    }

    /// `//a:b` and `//a/b:c` would both write to `graph-out/a/b`.
    pub(crate) fn check_folders(&self) -> Result<(), PlanError> {
        let clashes =
            self.packages.iter().filter_map(|(package, range)| {
                let owner = ancestors(package).chain([&**package]).map(split).find_map(
                    |(outer, name)| {
                        self.lookup(outer, name)
                            .filter(|&node| self.heads[node].has_outputs)
                    },
                )?;
                Some((
                    self.heads[owner].label,
                    self.heads[range.clone()?]
                        .iter()
                        .find(|head| head.has_outputs)?
                        .label,
                ))
            });
        PlanError::collect(clashes.map(|(outer, inner)| -> Result<(), PlanError> {
            let message = format!(
                "{outer} and {inner} would share the folder `{}`",
                out_folder(outer)
            );
            Err(
                Diagnostic::new(message, &self.workspace.declared(outer)?.span)
                    .related(
                        &self.workspace.declared(inner)?.span,
                        "its outputs would lie in that folder",
                    )
                    .help("rename the target or the package")
                    .into(),
            )
        }))
        .map(drop)
    }

    pub(super) fn check_overrides(&mut self) -> Result<(), PlanError> {
        let workspace = self.workspace;
        let local = workspace.settings.local.iter().map(|name| &*name.value);
        for name in workspace.planner.overrides.names().chain(local) {
            if !self.variables.contains(&name) {
                self.load_beneath("", false)?;
            }
            if !self.variables.contains(&name) {
                let mut local = workspace.declared_settings()?.local.into_iter();
                let (span, help) = match local.find(|it| it.value == name) {
                    Some(it) => (it.span, "remove this line".to_owned()),
                    None => (
                        Span::default(),
                        format!("declare it with `let {name} \"…\"`"),
                    ),
                };
                let error = Diagnostic::new(format!("there is no variable `{name}` to set"), &span);
                return Err(error.help(help).suggest(name, &self.variables).into());
            }
        }
        Ok(())
    }
}
