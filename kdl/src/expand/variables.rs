//! `let`, and the overrides of the command line.

use super::Expander;
use crate::braces::BUILT_IN;
use crate::reader::Reader;
use crate::report::Report;
use crate::scope::{Scope, State, Variable};
use crate::tree::Node;
use crate::value::Value;
use crate::{Diagnostic, Span, Text, limits, name};
use std::collections::HashMap;
use std::sync::Arc;

impl<'a> Expander<'a> {
    /// The scope that the `let` nodes among `nodes` make. Each sees those above it.
    pub(crate) fn declare(&mut self, nodes: &'a [Node], outer: &Arc<Scope>) -> Scope {
        let mut scope = Scope::within(outer);
        let declared = declarations(nodes, "let", self.report);
        for &(name, node) in declared
            .iter()
            .filter(|(name, _)| outer.get(name).is_none())
        {
            scope.define(
                name,
                Variable::unusable(State::Later(node.args[0].span.clone())),
            );
        }
        for (name, node) in declared {
            let mut reader = Reader::new(node, self.context(&scope));
            reader.optional_arg();
            let marked = reader.is_on("list");
            let mut variable = variable(&reader.rest(), &reader);
            if let Some(value) = self.overrides.get(name) {
                let words = overridden(
                    name,
                    value,
                    marked || variable.words.len() != 1,
                    &node.args[0].span,
                );
                variable = reader
                    .ok(words)
                    .map_or(Variable::unusable(State::Broken), Variable::new);
                self.report.spend(variable.bytes, &node.span);
            }
            reader.finish();
            scope.define(name, variable);
            self.variables.insert(name);
        }
        scope
    }
}

fn overridden(
    name: &str,
    value: &str,
    is_list: bool,
    span: &Span,
) -> Result<Vec<Text>, Diagnostic> {
    let words = if is_list {
        shlex::split(value)
    } else {
        Some(vec![value.into()])
    };
    let words = words.ok_or_else(|| {
        Diagnostic::new(
            format!("`{name}={value}` has an unclosed quote or ends in a backslash"),
            span,
        )
        .help(format!(
            "`{name}` is a list, so its value is split as a shell would split it"
        ))
    })?;
    Ok(words
        .into_iter()
        .map(|word| Text {
            span: span.clone(),
            ..Text::literal(word)
        })
        .collect())
}

/// The nodes called `keyword`, each with the variable that its first argument names.
pub(super) fn declarations<'a>(
    nodes: &'a [Node],
    keyword: &str,
    report: &Report,
) -> Vec<(&'a str, &'a Node)> {
    let mut names = Names::default();
    let named = nodes
        .iter()
        .filter(|node| node.name == keyword)
        .filter_map(|node| {
            let Some(name) = node.args.first() else {
                let example = node.props.first().map_or("NAME", |property| &property.name);
                let error = Diagnostic::new(format!("`{keyword}` needs a name"), &node.span);
                report.error(error.help(format!(
                    "write `{keyword} {example} \"value\"`, with no `=`"
                )));
                return None;
            };
            names
                .claim(&name.text, &name.span, report)
                .then_some((name.text.as_str(), node))
        });
    named.collect()
}

/// The variables of one level, which must be well named and differ.
#[derive(Default)]
pub(super) struct Names<'a>(HashMap<&'a str, &'a Span>);

impl<'a> Names<'a> {
    pub(super) fn claim(&mut self, name: &'a str, span: &'a Span, report: &Report) -> bool {
        let error = if !name::is_word(name) {
            Diagnostic::new(format!("`{name}` cannot name a variable"), span)
                .help("use letters, digits, `-` and `_`")
        } else if BUILT_IN.iter().any(|(taken, _)| *taken == name) {
            Diagnostic::new(format!("`{{{{{name}}}}}` has a meaning already"), span)
                .help("choose another name")
        } else if let Some(first) = self.0.get(name) {
            let error = Diagnostic::new(format!("`{name}` is declared twice"), span);
            error
                .related(first, "first here")
                .help("keep one of them, or rename one")
        } else {
            self.0.insert(name, span);
            return true;
        };
        report.error(error);
        false
    }
}

/// The variable that holds these values, with the words of each list among them.
pub(super) fn variable(values: &[Value<'_>], owner: &Reader<'_>) -> Variable {
    let words = values.iter().flat_map(Value::words);
    variable_of(words, owner.span(), owner.context().report)
}

/// It is broken if reading the words, which happens here, reports a mistake.
pub(super) fn variable_of(
    words: impl Iterator<Item = Text>,
    span: &Span,
    report: &Report,
) -> Variable {
    let before = report.failures();
    let variable = Variable::new(words.collect());
    let too_large = |what: String| {
        let error = Diagnostic::new(format!("this variable {what}"), span);
        report.error(error.help("build it from fewer variables"));
    };
    if variable.depth > limits::NESTING {
        too_large(format!("holds variables over {} deep", limits::NESTING));
    } else if variable.bytes > limits::VARIABLE_BYTES {
        too_large(format!(
            "expands to over {} MiB",
            limits::VARIABLE_BYTES >> 20
        ));
    }
    if report.failures() == before && !report.stopped() {
        variable
    } else {
        Variable::unusable(State::Broken)
    }
}
