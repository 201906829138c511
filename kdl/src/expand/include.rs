//! The top level of a file: its variables and templates, with those of the files that it includes.

use super::variables::mark_later;
use super::{NodeExpander, Templates, template};
use crate::reader::NodeReader;
use crate::scope::Scope;
use crate::tree::Node;
use crate::variable_names::declarations;
use crate::{Diagnostic, Document, Span, Spanned, limits, path};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// What the targets of a file can use.
#[derive(Default)]
pub(crate) struct TopLevel {
    pub scope: Scope,
    pub templates: Templates,
    /// Every path that an `include` named, whether or not there is a file.
    pub includes: BTreeSet<String>,
}

struct Includer<'e, 'a> {
    expander: &'e mut NodeExpander<'a>,
    top: TopLevel,
    /// The files being read, outermost first.
    open: Vec<String>,
    /// For each file, all that it has included so far, directly or not.
    reached: HashMap<String, BTreeSet<String>>,
    /// The declaration in effect for each keyword and name.
    declared: HashMap<(&'a str, &'a str), &'a Span>,
}

impl<'a> NodeExpander<'a> {
    pub(crate) fn top_level(&mut self, document: &'a Document, outer: &Arc<Scope>) -> TopLevel {
        let mut includer = Includer {
            expander: self,
            top: TopLevel {
                scope: Scope::within(outer),
                ..TopLevel::default()
            },
            open: Vec::new(),
            reached: HashMap::new(),
            declared: HashMap::new(),
        };
        includer.read(document);
        includer.top
    }
}

fn file_of(span: &Span) -> &str {
    span.file.as_deref().unwrap_or_default()
}

impl<'a> Includer<'_, 'a> {
    fn read(&mut self, document: &'a Document) {
        let nodes = &document.top.children;
        let is_included = !self.open.is_empty();
        self.open.push(file_of(&document.top.span).into());
        let lets = declarations(nodes, "let", self.expander.report);
        mark_later(&lets, &mut self.top.scope);
        let mut lets = lets.into_iter().peekable();
        for node in nodes {
            if let Some((name, _)) = lets.next_if(|(_, next)| std::ptr::eq(*next, node)) {
                if self.takes_effect(node) {
                    let variable = self.expander.evaluate(name, node, &mut self.top.scope);
                    self.top.scope.define(name, variable);
                }
            } else if node.name == "include" {
                self.include(node);
            } else if is_included && !matches!(&*node.name, "let" | "template") {
                let message = format!("`{}` cannot stand in an included file", node.name);
                let help = "such a file holds `let`, `template` and `include`: \
                    put targets in a template, or in a file under `targets/`";
                let error = Diagnostic::new(message, &node.span).help(help);
                self.expander.report.error(error);
            }
        }
        self.read_templates(nodes);
        self.open.pop();
    }

    /// An outer file's templates are read later, and so replace these.
    fn read_templates(&mut self, nodes: &'a [Node]) {
        let context = self.expander.context(&self.top.scope);
        for (name, node) in template::declared(nodes, context) {
            if self.takes_effect(node) {
                self.top.templates.insert(name.into(), node.clone());
            }
        }
    }

    /// A file's own declaration wins over one that it includes. Between two files of which neither
    /// includes the other, nothing says which is meant.
    fn takes_effect(&mut self, node: &'a Node) -> bool {
        let (name, span) = (node.args[0].text.as_str(), &node.args[0].span);
        let key = (node.name.as_str(), name);
        if let Some(&first) = self.declared.get(&key) {
            let includes = |outer: &Span, inner: &Span| {
                let reached = self.reached.get(file_of(outer));
                reached.is_some_and(|files| files.contains(file_of(inner)))
            };
            if includes(first, span) {
                return false;
            }
            if !includes(span, first) {
                let message = format!("two included files declare `{name}`");
                let error = Diagnostic::new(message, span).related(first, "first here");
                let help = "rename one of them";
                self.expander.report.error(error.help(help));
            }
        }
        self.declared.insert(key, span);
        true
    }

    fn include(&mut self, node: &'a Node) {
        let mut line = NodeReader::new(node, self.expander.context(&self.top.scope));
        let (optional, files) = (line.is_on("optional"), line.strings("a file"));
        line.finish();
        for Spanned { value, span } in files {
            if let Err(errors) = self.include_file(&path::normal(&value), optional, &span) {
                let report = self.expander.report;
                errors.into_iter().for_each(|error| report.error(error));
                // Each use of what the file would have declared would be one more error.
                report.stop_quietly();
            }
        }
    }

    fn include_file(
        &mut self,
        path: &str,
        optional: bool,
        span: &Span,
    ) -> Result<(), Vec<Diagnostic>> {
        let refuse = |message, help| Err(vec![Diagnostic::new(message, span).help(help)]);
        if self.open.iter().any(|open| open == path) {
            return refuse(format!("`{path}` includes itself"), "remove this");
        }
        if self.open.len() > limits::NESTING {
            let message = format!("includes nest over {} deep", limits::NESTING);
            return refuse(message, "merge some of the files");
        }
        let beneath = self.reached.get(path).cloned().unwrap_or_default();
        for outer in &self.open {
            let reached = self.reached.entry(outer.clone()).or_default();
            reached.extend(beneath.iter().cloned().chain([path.to_owned()]));
        }
        let is_the_roots = self.expander.shared.includes.contains(path);
        if is_the_roots && !self.expander.package.is_empty()
            || !self.top.includes.insert(path.to_owned())
        {
            return Ok(());
        }
        let place = |mut error: Diagnostic| {
            if error.span.file.is_none() {
                error.span = span.clone();
            }
            error
        };
        match self.expander.loader.document(path) {
            Ok(Some(document)) => self.read(document),
            Ok(None) if optional => {}
            Ok(None) => {
                let help =
                    "paths are relative to the root; if it may be absent, add `optional=#true`";
                return refuse(format!("there is no file `{path}`"), help);
            }
            Err(errors) => return Err(errors.into_iter().map(place).collect()),
        }
        Ok(())
    }
}
