//! The `let`s inside a target, which with `for=` hold for only some files of its `each`.

use super::NodeExpander;
use crate::reader::NodeReader;
use crate::scope::{Scope, Variable, VariableState};
use crate::tree::Node;
use crate::variable_names::{Names, first_argument};
use crate::{Diagnostic, Placeholder, Text, TextPart, path};
use std::collections::HashMap;
use std::sync::Arc;

/// The values of one variable.
struct VariableValues {
    default: Variable,
    cases: Vec<(Placeholder, Vec<Text>)>,
}

impl<'a> NodeExpander<'a> {
    /// The scope inside a target.
    pub(super) fn target_scope(&mut self, target: &'a Node, outer: Arc<Scope>) -> Arc<Scope> {
        let lets = || target.children.iter().filter(|child| child.name == "let");
        if lets().next().is_none() {
            return outer;
        }
        let (mut scope, mut names) = (Scope::within(&outer), Names::default());
        let mut per_file: HashMap<&str, VariableValues> = HashMap::new();
        for node in lets() {
            let Some(name) = first_argument(node, self.report) else {
                continue;
            };
            let (name, span) = (name.text.as_str(), &name.span);
            let is_case = node.props.iter().any(|property| property.name == "for");
            if !is_case && per_file.contains_key(name) {
                let error = Diagnostic::new(format!("this hides each `let {name} … for=`"), span);
                self.report.error(error.help("move it above them"));
            } else if !is_case && names.claim(name, span, self.report) {
                let variable = self.evaluate(name, node, &mut scope);
                scope.define(name, variable);
            } else if is_case && Names::default().claim(name, span, self.report) {
                let values = per_file.entry(name).or_insert_with(|| VariableValues {
                    default: scope.get(name).cloned().unwrap_or_default(),
                    cases: Vec::new(),
                });
                let variable = self.add_case(name, node, values, &mut scope);
                scope.define(
                    name,
                    variable.unwrap_or(Variable::unusable(VariableState::Broken)),
                );
            }
        }
        Arc::new(scope)
    }

    /// The variable with one more case, in which its own name means its default.
    fn add_case(
        &mut self,
        name: &'a str,
        node: &'a Node,
        values: &mut VariableValues,
        scope: &mut Scope,
    ) -> Option<Variable> {
        scope.define(name, values.default.clone());
        let mut line = NodeReader::new(node, self.context(scope));
        let globs = line.prop("for").map(|value| value.strings());
        line.skip();
        let value = self.evaluate_with(name, node, scope, &["for"]);
        (value.state == VariableState::Ready && values.default.state == VariableState::Ready)
            .then_some(())?;
        for glob in globs? {
            let test = Placeholder::Matches {
                variable: name.into(),
                glob: path::normal(&glob.value),
            };
            self.report.charge(value.bytes, &glob.span)?;
            values.cases.push((test, value.words.clone()));
        }
        let choice = TextPart::Choice {
            cases: values.cases.clone(),
            default: values.default.words.clone(),
        };
        let variable = Variable::new(vec![Text {
            parts: vec![choice],
            span: node.span.clone(),
        }]);
        self.report.charge(variable.bytes, &node.span)?;
        Some(variable)
    }
}
