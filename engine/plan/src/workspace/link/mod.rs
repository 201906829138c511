//! Loads the packages that a request reaches, and joins their targets into a graph.

mod check;
mod errors;
mod order;

pub use check::Checked;

use crate::layout::{beneath, split_label};
use crate::plan::Edges;
use crate::{Head, NodeId, Plan, PlanError, Purpose, Workspace, crates};
use graph_kdl::{Diagnostic, Pattern};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Clone)]
pub(crate) struct Linker<'w, 'a> {
    pub workspace: &'w Workspace<'a>,
    /// The targets of every loaded package.
    pub heads: Vec<Head<'a>>,
    /// `None` for a package that was looked for and does not exist.
    packages: FxHashMap<String, Option<Range<NodeId>>>,
    variables: Vec<&'a str>,
    secret_variables: Vec<String>,
    /// Nobody knows what these packages declare, so no mention of them is wrong yet.
    broken: Vec<String>,
}

/// The targets of a pattern, or why it is wrong.
type PatternTargets = Result<Vec<NodeId>, Diagnostic>;

fn is_wildcard(mention: &str) -> bool {
    mention.ends_with(":*") || !mention.contains(':') || mention.contains("/...:")
}

impl<'w, 'a> Linker<'w, 'a> {
    pub(crate) fn new(workspace: &'w Workspace<'a>) -> Self {
        Self {
            workspace,
            heads: Vec::new(),
            packages: FxHashMap::default(),
            variables: Vec::new(),
            secret_variables: Vec::new(),
            broken: Vec::new(),
        }
    }

    pub(crate) fn load<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<(), PlanError> {
        let mut names: Vec<&'n str> = names
            .into_iter()
            .chain([""])
            .filter(|name| !self.packages.contains_key(*name))
            .collect();
        names.sort_unstable();
        names.dedup();
        let packages = self.workspace.packages(&names)?;
        self.packages.reserve(names.len());
        self.heads.reserve(
            packages
                .iter()
                .flatten()
                .map(|package| package.heads.len())
                .sum(),
        );
        for (name, package) in names.into_iter().zip(packages) {
            let range = package.map(|package| {
                let start = self.heads.len();
                self.heads.extend(package.heads);
                self.variables.extend(package.variables);
                self.secret_variables.extend(package.secret_variables);
                start..self.heads.len()
            });
            self.packages.insert(name.to_owned(), range);
        }
        Ok(())
    }

    fn in_package(&self, package: &str) -> Option<Range<NodeId>> {
        self.packages.get(package)?.clone()
    }

    /// Among the loaded packages.
    fn lookup(&self, package: &str, name: &str) -> Option<NodeId> {
        let range = self.in_package(package)?;
        let start_of_name = "//:".len() + package.len();
        let found = self.heads[range.clone()]
            .binary_search_by(|head| head.label[start_of_name..].cmp(name));
        Some(range.start + found.ok()?)
    }

    fn load_beneath(&mut self, prefix: &str, with_crates: bool) -> Result<Vec<NodeId>, PlanError> {
        let mut names = self.workspace.declared_packages(prefix)?;
        if with_crates && (prefix.is_empty() || prefix.split('/').next() == Some(crates::PACKAGE)) {
            let implicit = self.workspace.implicit_packages()?;
            names.extend(
                implicit
                    .into_iter()
                    .filter(|name| name == prefix || beneath(prefix, name).is_some()),
            );
            names.sort_unstable();
            names.dedup();
        }
        self.load(names.iter().map(String::as_str))?;
        Ok(names
            .iter()
            .filter_map(|name| self.in_package(name))
            .flatten()
            .collect())
    }

    pub(crate) fn find(&mut self, pattern: &Pattern) -> Result<PatternTargets, PlanError> {
        let found: Vec<NodeId> = match pattern {
            Pattern::Exact(label) => {
                self.load([&*label.package])?;
                self.lookup(&label.package, &label.name)
                    .into_iter()
                    .collect()
            }
            Pattern::Package(package) => {
                self.load([&**package])?;
                self.in_package(package).into_iter().flatten().collect()
            }
            Pattern::Beneath(prefix) => self.load_beneath(prefix, true)?,
            Pattern::NamedBeneath { above, name } => {
                let mut found = self.load_beneath(above, true)?;
                found.retain(|&node| self.heads[node].name() == name);
                found
            }
            Pattern::Name(name) => {
                // Every crate has a `build` and a `test`, which must not hide the user's own.
                let mut found = self.load_beneath("", false)?;
                if !found.iter().any(|&node| self.heads[node].name() == name) {
                    found = self.load_beneath("", true)?;
                }
                found.retain(|&node| self.heads[node].name() == name);
                if found.len() > 1 {
                    return Ok(Err(self.ambiguous(name, &found)));
                }
                found
            }
        };
        let may_be_empty = match pattern {
            Pattern::Package(package) | Pattern::Beneath(package) => {
                package.is_empty() || self.in_package(package).is_some()
            }
            Pattern::Exact(_) | Pattern::Name(_) | Pattern::NamedBeneath { .. } => false,
        };
        Ok(if found.is_empty() && !may_be_empty {
            Err(self.unknown(pattern))
        } else {
            Ok(found)
        })
    }

    /// The plan for these targets.
    pub(crate) fn link(mut self, mut requested: Vec<NodeId>) -> Result<Plan<'a>, PlanError> {
        let mut reached = vec![false; self.heads.len()];
        requested.retain(|&node| !std::mem::replace(&mut reached[node], true));
        let mut edges = Edges::default();
        let mut mistakes = Vec::new();
        let (mut wave, mut deps) = (requested.clone(), Vec::new());
        // Wave by wave, so that the packages of each are loaded together.
        while !wave.is_empty() {
            let mentions = wave
                .iter()
                .flat_map(|&node| self.heads[node].mentions())
                .filter(|mention| !is_wildcard(mention));
            let packages: Vec<&'a str> = mentions.map(|label| split_label(label).0).collect();
            self.load(packages)?;
            for node in std::mem::take(&mut wave) {
                self.dependencies(node, &mut deps, &mut mistakes)?;
                reached.resize(self.heads.len(), false);
                edges.ranges.resize(self.heads.len(), 0..0);
                wave.extend(
                    deps.iter()
                        .filter(|&&dep| !std::mem::replace(&mut reached[dep], true)),
                );
                edges.set(node, deps.drain(..));
            }
        }
        let order = order::dependencies_first(&edges, &requested);
        mistakes.extend(order.as_ref().err().map(|cycle| self.cycle(cycle)));
        mistakes.extend(
            [self.check_folders().err(), self.check_overrides().err()]
                .into_iter()
                .flatten(),
        );
        PlanError::collect(mistakes.into_iter().map(Err::<(), _>))?;
        Ok(Plan {
            packages: self.packages.into_keys().collect(),
            secret_variables: self.secret_variables,
            ..Plan::in_order(self.heads, &edges, &order.unwrap_or_default(), &requested)
        })
    }

    fn dependencies(
        &mut self,
        node: NodeId,
        deps: &mut Vec<NodeId>,
        mistakes: &mut Vec<PlanError>,
    ) -> Result<(), PlanError> {
        let mut sorted = true;
        for mention in self.heads[node].mentions() {
            let (package, name) = split_label(mention);
            if let Some(dep) = self.lookup(package, name) {
                deps.push(dep);
                continue;
            }
            if self.broken.iter().any(|broken| broken == package) {
                continue;
            }
            sorted = false;
            let pattern = Pattern::parse(mention, None).map_err(PlanError::Infrastructure)?;
            match self.find(&pattern)? {
                Ok(found) => deps.extend(
                    found
                        .into_iter()
                        .filter(|&dep| dep != node && Purpose::Any.takes(&self.heads[dep], &[])),
                ),
                Err(mistake) => {
                    let span = self.place_of_mention(node, |mentioned| *mentioned == pattern)?;
                    mistakes.push(Diagnostic { span, ..mistake }.into());
                }
            }
        }
        if !sorted {
            deps.sort_unstable_by_key(|&dep| self.heads[dep].label);
            deps.dedup();
        }
        Ok(())
    }
}
