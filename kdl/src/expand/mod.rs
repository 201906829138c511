//! Expands templates and matrices into one node and one scope for each target.

mod include;
mod matrix;
mod per_file;
mod template;
mod variables;

pub(crate) use template::Templates;

use crate::context::ValueContext;
use crate::overrides::Local;
use crate::report::Diagnostics;
use crate::scope::Scope;
use crate::tree::Node;
use crate::{Diagnostic, Kind, Loader, Overrides, Span, Spanned, limits, lower};
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What every package is read with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct SharedDeclarations {
    pub variables: Arc<Scope>,
    pub templates: Templates,
    pub includes: BTreeSet<String>,
    pub tools: Vec<Spanned<String>>,
    pub overrides: Overrides,
    pub local: Local,
}

/// One target, ready to be read.
pub(crate) struct Instance<'a> {
    pub kind: Kind,
    pub node: &'a Node,
    pub scope: Arc<Scope>,
    /// The outermost use of a template that made it.
    pub origin: Option<&'a Span>,
}

pub(crate) struct NodeExpander<'a> {
    report: &'a Diagnostics,
    package: &'a str,
    shared: &'a SharedDeclarations,
    loader: &'a dyn Loader,
    /// The file's own, then those of `graph.kdl`.
    templates: [&'a Templates; 2],
    /// The uses of templates being expanded, outermost first.
    uses: Vec<&'a Node>,
    /// The variables at the top of the file.
    file_scope: Arc<Scope>,
    expansions: usize,
    pub instances: Vec<Instance<'a>>,
    /// The name of every `let` that was met.
    pub variables: BTreeSet<&'a str>,
}

impl<'a> NodeExpander<'a> {
    pub(crate) fn new(
        report: &'a Diagnostics,
        package: &'a str,
        shared: &'a SharedDeclarations,
        loader: &'a dyn Loader,
    ) -> Self {
        Self {
            report,
            package,
            shared,
            loader,
            templates: [&shared.templates; 2],
            uses: Vec::new(),
            file_scope: Arc::default(),
            expansions: 0,
            instances: Vec::new(),
            variables: BTreeSet::new(),
        }
    }

    fn context<'s>(&self, scope: &'s Scope) -> ValueContext<'s>
    where
        'a: 's,
    {
        ValueContext::new(self.report, scope, self.package)
    }

    /// Expands the declarations of a file, given its [top level](Self::top_level).
    pub(crate) fn file(&mut self, nodes: &'a [Node], scope: Scope, templates: &'a Templates) {
        self.templates[0] = templates;
        self.file_scope = Arc::new(scope);
        self.block(nodes, &self.file_scope.clone());
    }

    /// Expands the declarations of a file or of a template.
    fn block(&mut self, nodes: &'a [Node], scope: &Arc<Scope>) {
        let at_top = self.uses.is_empty();
        for node in nodes {
            if self.report.stopped() {
                return;
            }
            match node.name.as_str() {
                "let" => {}
                "template" | "include" if at_top => {}
                "param" if !at_top => {}
                name if at_top && self.package.is_empty() && lower::SETTINGS.contains(&name) => {}
                _ => self.declaration(node, scope),
            }
        }
    }

    fn declaration(&mut self, node: &'a Node, scope: &Arc<Scope>) {
        if let Some(kind) = Kind::named(&node.name) {
            let origin = self.origin();
            for scope in self.combinations(node, scope) {
                let scope = self.target_scope(node, scope);
                self.instances.push(Instance {
                    kind,
                    node,
                    scope,
                    origin,
                });
            }
        } else if let Some(template) = self.templates.iter().find_map(|set| set.get(&*node.name)) {
            for scope in self.combinations(node, scope) {
                self.instantiate(template, node, &scope);
            }
        } else {
            self.report.error(self.misplaced(node));
        }
    }

    fn origin(&self) -> Option<&'a Span> {
        self.uses.first().map(|outermost| &outermost.span)
    }

    /// Counts what a template or a matrix is about to make.
    fn count(&mut self, more: usize, span: &Span) -> Option<()> {
        self.expansions = self.expansions.saturating_add(more);
        if self.expansions > limits::EXPANSIONS {
            let message = format!(
                "templates and matrices make over {} declarations in this file",
                limits::EXPANSIONS
            );
            let help = "split it into several packages, or use `each` with a glob";
            self.report.stop(Diagnostic::new(message, span).help(help));
        }
        (!self.report.stopped()).then_some(())
    }

    fn misplaced(&self, node: &Node) -> Diagnostic {
        let name = node.name.as_str();
        let here = |help: &str| {
            Diagnostic::new(format!("`{name}` cannot stand here"), &node.span).help(help)
        };
        match name {
            "template" | "include" => here("move it to the top level of the file"),
            "param" => here("move it into a `template`"),
            _ if lower::SETTINGS.contains(&name) => here("move it to the top level of graph.kdl"),
            "run" | "sh" | "cargo" | "qemu" | "inputs" | "outputs" | "deps" | "env" | "matrix" => {
                here("move it inside the braces of a target, as in `build \"name\" { … }`")
            }
            _ => {
                let templates = self
                    .templates
                    .iter()
                    .flat_map(|set| set.keys().map(String::as_str));
                Diagnostic::new(format!("unknown declaration `{name}`"), &node.span)
                    .help("expected build, test, task, group, fetch, let, template, include, or a template's name")
                    .suggest(name, keywords().chain(templates))
            }
        }
    }
}

/// The nodes that have a meaning of their own at the top of a file or a template.
fn keywords<'a>() -> impl Iterator<Item = &'a str> {
    let kinds = Kind::ALL.into_iter().map(Kind::name);
    kinds
        .chain(["let", "template", "param", "include"])
        .chain(lower::SETTINGS)
        .map(|word| -> &'a str { word })
}
