//! `graph.kdl`, and the packages that are read under it.

use crate::context::ValueContext;
use crate::expand::{Instance, NodeExpander, SharedDeclarations};
use crate::git::Git;
use crate::overrides::Local;
use crate::reader::NodeReader;
use crate::report::Diagnostics;
use crate::resources::{self, Lab};
use crate::{Diagnostic, Document, LOCAL_FILE, Loader, Overrides, Settings, Target};
use crate::{lower, name};
use rustc_hash::FxHashMap;
use serde::Serialize;
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// `graph.kdl`, less its targets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RootFile {
    pub settings: Settings,
    shared: SharedDeclarations,
}

/// The targets of one file, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Package<T = Target> {
    pub targets: Vec<T>,
    /// The names of its `let`s, sorted.
    pub variables: Vec<String>,
    /// The paths that it includes, directly or not.
    pub includes: Vec<String>,
}

impl RootFile {
    /// Reads a `graph.kdl` that stands alone.
    pub fn new(
        document: Option<&Document>,
        overrides: &Overrides,
    ) -> Result<Self, Vec<Diagnostic>> {
        Self::load(document, overrides, &BTreeMap::new())
    }

    /// Reads `graph.kdl`, if the workspace has one, and `graph.local.kdl`.
    pub fn load(
        document: Option<&Document>,
        overrides: &Overrides,
        loader: &dyn Loader,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut root = Self::default();
        root.shared.overrides = overrides.clone();
        if let Some(local) = loader.document(LOCAL_FILE)? {
            let report = Diagnostics::new(local);
            let local = Local::read(local, &report);
            root.shared.local = report.finish(local)?;
        }
        let Some(document) = document else {
            root.settings.local = root.shared.local.names();
            return Ok(root);
        };
        let report = Diagnostics::new(document);
        let top = NodeExpander::new(&report, "", &root.shared, loader)
            .top_level(document, &Arc::default());
        let file = NodeReader::new(&document.top, ValueContext::new(&report, &top.scope, ""));
        root.settings = lower::settings(file, loader);
        root.settings.local = root.shared.local.names();
        root.shared = SharedDeclarations {
            variables: Arc::new(top.scope),
            templates: top.templates,
            includes: top.includes,
            tools: root.settings.tools.clone(),
            ..root.shared
        };
        if report.failures() > 0 {
            // The caller cannot go on to the targets, so their mistakes are reported now.
            root.read_package("", document, loader, &report, drop);
        }
        report.finish(root)
    }

    /// All that other packages' targets depend on, without spans, for a digest.
    pub fn shared(&self) -> &impl Serialize {
        &self.shared
    }

    /// The paths that `graph.kdl` includes, directly or not.
    pub fn includes(&self) -> &BTreeSet<String> {
        &self.shared.includes
    }

    /// Reads the targets of a package that stands alone. The name of `graph.kdl`'s own is empty.
    pub fn package(&self, name: &str, document: &Document) -> Result<Package, Vec<Diagnostic>> {
        self.load_package(name, document, &BTreeMap::new(), |target| target)
    }

    /// Reads a package, keeping only what `keep` makes of each target, to save memory.
    pub fn load_package<T>(
        &self,
        name: &str,
        document: &Document,
        loader: &dyn Loader,
        keep: impl FnMut(Target) -> T,
    ) -> Result<Package<T>, Vec<Diagnostic>> {
        let report = Diagnostics::new(document);
        if let Err(why) = name::check_package(name) {
            report.error(Diagnostic::new(why, &document.top.span).help("rename the file"));
        }
        let package = self.read_package(name, document, loader, &report, keep);
        report.finish(package)
    }

    fn read_package<T>(
        &self,
        name: &str,
        document: &Document,
        loader: &dyn Loader,
        report: &Diagnostics,
        mut keep: impl FnMut(Target) -> T,
    ) -> Package<T> {
        let outer = match name {
            "" => Arc::default(),
            _ => self.shared.variables.clone(),
        };
        let mut expander = NodeExpander::new(report, name, &self.shared, loader);
        let top = expander.top_level(document, &outer);
        expander.file(&document.top.children, top.scope, &top.templates);

        let mut targets = Vec::with_capacity(expander.instances.len());
        let mut declared: FxHashMap<SmolStr, &Instance<'_>> = FxHashMap::default();
        declared.reserve(expander.instances.len());
        for instance in expander.instances.iter().take_while(|_| !report.stopped()) {
            report.set_origin(instance.origin);
            report.begin_target();
            let (mut git, context) = (
                Git::new(loader),
                ValueContext::new(report, &instance.scope, name),
            );
            let reader = lower::with_git(NodeReader::new(instance.node, context), &git);
            let Some(mut target) = lower::target(reader, instance.kind, &self.shared.tools) else {
                continue;
            };
            target.recipe.missing_value = git.take_error();
            report.set_origin(None);
            let name = &target.label.name;
            let first = *declared.entry(name.into()).or_insert(instance);
            if !std::ptr::eq(first, instance) {
                report.error(duplicate(name, first, instance));
            }
            targets.push(keep(target));
        }
        Package {
            targets,
            variables: expander.variables.iter().map(|&name| name.into()).collect(),
            includes: top.includes.into_iter().collect(),
        }
    }
}

fn duplicate(name: &str, first: &Instance<'_>, again: &Instance<'_>) -> Diagnostic {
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
    let (report, shared) = (Diagnostics::new(&document), SharedDeclarations::default());
    let scope = NodeExpander::new(&report, "", &shared, &BTreeMap::new())
        .declare(&document.top.children, &Arc::default());
    let mut file = NodeReader::new(&document.top, ValueContext::new(&report, &scope, ""));
    for mut line in file.children(&["let"]) {
        if let Some(env) = line.prop("env") {
            let message = "a lab file is the same for every user, whatever their environment";
            env.refuse::<()>(message, "remove `env=`");
        }
        line.skip();
    }
    let lab = resources::lower_lab(&mut file);
    file.finish();
    report.finish(lab)
}
