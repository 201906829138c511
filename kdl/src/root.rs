//! `graph.kdl`, and the packages that are read under it.

use crate::expand::{Expander, Instance, Templates, declared_templates};
use crate::reader::{Context, Reader};
use crate::report::Report;
use crate::resources::{self, Lab};
use crate::scope::Scope;
use crate::{Diagnostic, Document, Settings, Spanned, Target, lower, name};
use rustc_hash::FxHashMap;
use serde::Serialize;
use smol_str::SmolStr;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The command line's `NAME=value`s. A value is plain text: no `{{ }}` in it is expanded.
pub type Overrides = BTreeMap<String, String>;

/// `graph.kdl`, less its targets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Root {
    pub settings: Settings,
    shared: Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
struct Shared {
    variables: Arc<Scope>,
    templates: Templates,
    tools: Vec<Spanned<String>>,
    overrides: Overrides,
}

/// The targets of one file, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Package<T = Target> {
    pub targets: Vec<T>,
    /// The names of its `let`s, sorted.
    pub variables: Vec<String>,
}

impl Root {
    /// Reads `graph.kdl`, if the workspace has one.
    pub fn new(
        document: Option<&Document>,
        overrides: &Overrides,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut root = Self::default();
        root.shared.overrides = overrides.clone();
        let Some(document) = document else {
            return Ok(root);
        };
        let (report, nodes, none) = (
            Report::new(document),
            &document.top.children,
            Templates::new(),
        );
        let variables =
            Expander::new(&report, "", overrides, [&none; 2]).declare(nodes, &Arc::default());
        let context = Context::new(&report, &variables, "");
        root.shared.templates = declared_templates(nodes, context);
        root.settings = lower::settings(Reader::new(&document.top, context));
        root.shared.tools = root.settings.tools.clone();
        root.shared.variables = Arc::new(variables);
        if report.failures() > 0 {
            // The caller cannot go on to the targets, so their mistakes are reported now.
            root.read_package("", document, &report, drop);
        }
        report.finish(root)
    }

    /// All that other packages' targets depend on, without spans, for a digest.
    pub fn shared(&self) -> &impl Serialize {
        &self.shared
    }

    /// Reads the targets of a package. The name of `graph.kdl`'s own is empty.
    pub fn package(&self, name: &str, document: &Document) -> Result<Package, Vec<Diagnostic>> {
        self.package_of(name, document, |target| target)
    }

    /// As [`Self::package`], keeping only what `keep` makes of each target, to save memory.
    pub fn package_of<T>(
        &self,
        name: &str,
        document: &Document,
        keep: impl FnMut(Target) -> T,
    ) -> Result<Package<T>, Vec<Diagnostic>> {
        let report = Report::new(document);
        if let Err(why) = name::check_package(name) {
            report.error(Diagnostic::new(why, &document.top.span).help("rename the file"));
        }
        let package = self.read_package(name, document, &report, keep);
        report.finish(package)
    }

    fn read_package<T>(
        &self,
        name: &str,
        document: &Document,
        report: &Report,
        mut keep: impl FnMut(Target) -> T,
    ) -> Package<T> {
        let nodes = &document.top.children;
        let outer = if name.is_empty() {
            Arc::default()
        } else {
            self.shared.variables.clone()
        };
        let templates = declared_templates(nodes, Context::new(report, &outer, name));
        let mut expander = Expander::new(
            report,
            name,
            &self.shared.overrides,
            [&templates, &self.shared.templates],
        );
        expander.block(nodes, &outer);

        let mut targets = Vec::with_capacity(expander.instances.len());
        let mut declared: FxHashMap<SmolStr, &Instance<'_>> = FxHashMap::default();
        declared.reserve(expander.instances.len());
        for instance in expander.instances.iter().take_while(|_| !report.stopped()) {
            report.set_origin(instance.origin);
            let reader = Reader::new(instance.node, Context::new(report, &instance.scope, name));
            let Some(target) = lower::target(reader, instance.kind, &self.shared.tools) else {
                continue;
            };
            report.set_origin(None);
            let name = &target.label.name;
            let first = *declared.entry(name.into()).or_insert(instance);
            if !std::ptr::eq(first, instance) {
                report.error(doubled(name, first, instance));
            }
            targets.push(keep(target));
        }
        Package {
            targets,
            variables: expander.variables.iter().map(|&name| name.into()).collect(),
        }
    }
}

fn doubled(name: &str, first: &Instance<'_>, again: &Instance<'_>) -> Diagnostic {
    let place = |instance: &Instance<'_>| {
        instance
            .origin
            .unwrap_or(&instance.node.args[0].span)
            .clone()
    };
    let error = Diagnostic::new(format!("two targets are named `{name}`"), &place(again));
    if place(first) == place(again) {
        error
            .help("put each axis of the matrix, or a parameter, in the name, as in \"boot-{{os}}\"")
    } else {
        error
            .related(&place(first), "first here")
            .help("rename one of them")
    }
}

/// Reads a host's lab file: `resource` and `pool` nodes, and any `let`s that they use.
pub fn parse_lab(path: &str, bytes: &[u8]) -> Result<Lab, Vec<Diagnostic>> {
    let document = crate::parse(path, bytes)?;
    let (report, overrides, none) = (Report::new(&document), Overrides::new(), Templates::new());
    let scope = Expander::new(&report, "", &overrides, [&none; 2])
        .declare(&document.top.children, &Arc::default());
    let mut file = Reader::new(&document.top, Context::new(&report, &scope, ""));
    file.children(&["let"]).into_iter().for_each(Reader::skip);
    let lab = resources::lower_lab(&mut file);
    file.finish();
    report.finish(lab)
}
