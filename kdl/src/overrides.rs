//! What replaces or extends a `let`: the command line, and `graph.local.kdl`.

use crate::report::Diagnostics;
use crate::tree::Node;
use crate::variable_names::declarations;
use crate::{Diagnostic, Document, Spanned};
use serde::Serialize;
use std::collections::BTreeMap;

/// Beside `graph.kdl`, with one checkout's own choices.
pub const LOCAL_FILE: &str = "graph.local.kdl";

/// The command line's `NAME=value` and `NAME+=value`. No `{{ }}` in a value is expanded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overrides(BTreeMap<String, Override>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Override {
    pub replacement: Option<String>,
    pub additions: Vec<String>,
}

impl Overrides {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the two sides of the `=`, after any given before.
    pub fn push(&mut self, name: &str, value: &str) {
        let (name, adds) = name
            .strip_suffix('+')
            .map_or((name, false), |it| (it, true));
        let entry = self.0.entry(name.into()).or_default();
        if adds {
            entry.additions.push(value.into());
        } else {
            entry.replacement = Some(value.into());
            entry.additions.clear();
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether `NAME=value` is among them.
    pub fn replaces(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.replacement.is_some())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Override> {
        self.0.get(name)
    }
}

/// The `let`s of `graph.local.kdl`. Each is evaluated where the `let` that it overrides stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Local(BTreeMap<String, Node>);

impl Local {
    pub(crate) fn read(document: &Document, report: &Diagnostics) -> Self {
        let nodes = &document.top.children;
        for node in nodes.iter().filter(|node| node.name != "let") {
            let message = format!("`{}` cannot stand in `{LOCAL_FILE}`", node.name);
            let help = "that file holds only overrides, such as `let mode \"release\"`";
            report.error(Diagnostic::new(message, &node.span).help(help));
        }
        let lets = declarations(nodes, "let", report).into_iter();
        Self(
            lets.map(|(name, node)| (name.into(), node.clone()))
                .collect(),
        )
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name)
    }

    pub(crate) fn names(&self) -> Vec<Spanned<String>> {
        let name = |(name, node): (&String, &Node)| Spanned {
            value: name.clone(),
            span: node.args[0].span.clone(),
        };
        self.0.iter().map(name).collect()
    }
}

impl Document {
    /// The name of each `let` at its top level, and the value as it is written.
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        let lets = self.top.children.iter().filter(|node| node.name == "let");
        lets.filter_map(|node| {
            let (name, words) = node.args.split_first()?;
            let words = Vec::from_iter(words.iter().map(|word| word.text.as_str()));
            Some((name.text.as_str(), words.join(" ")))
        })
    }
}
