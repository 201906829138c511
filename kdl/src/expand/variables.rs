//! `let`, and what overrides it.

use super::NodeExpander;
use crate::reader::NodeReader;
use crate::report::Diagnostics;
use crate::scope::{Scope, Variable, VariableState};
use crate::tree::Node;
use crate::value::Value;
use crate::variable_names::declarations;
use crate::{Diagnostic, Span, Text, limits};
use std::sync::Arc;

impl<'a> NodeExpander<'a> {
    /// The scope that the `let` nodes among `nodes` make. Each sees those above it.
    pub(crate) fn declare(&mut self, nodes: &'a [Node], outer: &Arc<Scope>) -> Scope {
        let mut scope = Scope::within(outer);
        let declared = declarations(nodes, "let", self.report);
        mark_later(&declared, &mut scope);
        for (name, node) in declared {
            let variable = self.evaluate(name, node, &mut scope);
            scope.define(name, variable);
        }
        scope
    }

    /// The value of a `let`, which the caller must then define in `scope`.
    pub(super) fn evaluate(&mut self, name: &'a str, node: &Node, scope: &mut Scope) -> Variable {
        self.evaluate_with(name, node, scope, &[])
    }

    /// The same, where the caller reads the `other` properties.
    pub(super) fn evaluate_with(
        &mut self,
        name: &'a str,
        node: &Node,
        scope: &mut Scope,
        other: &[&'static str],
    ) -> Variable {
        self.variables.insert(name);
        // A `let` that extends an outer one starts from its declared value, so that an override
        // which adds to both adds only once, and last.
        if let Some(declared) = scope.get(name).and_then(|outer| outer.declared.clone()) {
            scope.define(name, declared);
        }
        let mut line = NodeReader::new(node, self.context(scope));
        line.optional_arg();
        other.iter().for_each(|property| _ = line.prop(property));
        let is_marked = line.is_on("list");
        let env = line.prop("env").and_then(|value| value.env_name());
        let mut declared = variable(&line.rest(), &line);
        line.finish();

        let is_list = is_marked || declared.words.len() != 1;
        let span = &node.args[0].span;
        let given = self.shared.overrides.get(name);
        if let Some(value) = given.and_then(|it| it.replacement.as_ref()) {
            declared = self.typed(name, value, is_list, span);
        } else if let Some(env) = env {
            let value = self.loader.env(&env.value);
            let value = value.map_err(|why| Diagnostic::new(why, &env.span));
            if let Some(value) = self.report.ok(value).flatten() {
                declared = self.typed(&env.value, &value, is_list, span);
            }
        }
        self.overridden(name, declared, scope, span)
    }

    /// With `graph.local.kdl` and each `NAME+=value` applied.
    fn overridden(
        &self,
        name: &str,
        declared: Variable,
        scope: &mut Scope,
        span: &Span,
    ) -> Variable {
        let overrides = &self.shared.overrides;
        let local = self.shared.local.get(name);
        let local = local.filter(|_| !overrides.replaces(name));
        let additions = overrides.get(name).map_or(&[][..], |it| &it.additions);
        if local.is_none() && additions.is_empty() || declared.state != VariableState::Ready {
            return declared;
        }
        let declared = Arc::new(declared);
        let mut value = Variable::clone(&declared);
        if let Some(node) = local {
            scope.define(name, declared.clone());
            let mut line = NodeReader::new(node, self.context(scope));
            line.optional_arg();
            line.is_on("list");
            value = variable(&line.rest(), &line);
        }
        if value.state != VariableState::Ready {
            return value;
        }
        let added = |text: &String| self.typed(&format!("{name}+"), text, true, span).words;
        let words = value
            .words
            .into_iter()
            .chain(additions.iter().flat_map(added));
        Variable {
            declared: Some(declared),
            ..variable_of(words, span, self.report)
        }
    }

    /// A value from the command line or the environment, which is plain text.
    fn typed(&self, name: &str, value: &str, is_list: bool, span: &Span) -> Variable {
        let words = match is_list {
            true => shlex::split(value),
            false => Some(vec![value.into()]),
        };
        let Some(words) = words else {
            let message = format!("`{name}={value}` has an unclosed quote or ends in a backslash");
            let help = "the variable is a list, so its value is split as a shell would split it";
            self.report.error(Diagnostic::new(message, span).help(help));
            return Variable::unusable(VariableState::Broken);
        };
        let words = words.into_iter().map(|word| Text {
            span: span.clone(),
            ..Text::literal(word)
        });
        let variable = Variable::new(words.collect());
        self.report.charge(variable.bytes, span);
        variable
    }
}

/// Lets a use of one of these above its `let` be told from that of an unknown name.
pub(super) fn mark_later(lets: &[(&str, &Node)], scope: &mut Scope) {
    for (name, node) in lets {
        if scope.get(name).is_none() {
            let later = VariableState::Later(node.args[0].span.clone());
            scope.define(name, Variable::unusable(later));
        }
    }
}

/// The variable that holds these values, with the words of each list among them.
pub(super) fn variable(values: &[Value<'_>], owner: &NodeReader<'_>) -> Variable {
    let words = values.iter().flat_map(Value::words);
    variable_of(words, owner.span(), owner.context().report)
}

/// It is broken if reading the words, which happens here, reports a mistake.
pub(super) fn variable_of(
    words: impl Iterator<Item = Text>,
    span: &Span,
    report: &Diagnostics,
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
        Variable::unusable(VariableState::Broken)
    }
}
