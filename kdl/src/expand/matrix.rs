//! `matrix` and `except`.

use super::NodeExpander;
use super::variables::variable;
use crate::reader::NodeReader;
use crate::scope::{Scope, Variable, VariableState};
use crate::tree::Node;
use crate::variable_names::Names;
use crate::{Diagnostic, Spanned};
use std::collections::HashMap;
use std::sync::Arc;

struct Axis<'a> {
    name: &'a str,
    values: Vec<Arc<Variable>>,
    /// Each value's index, by how it reads.
    indices: HashMap<String, usize>,
    /// An override may have taken away a value that `except` names.
    has_variables: bool,
}

/// An `except` line, as pairs of an axis and one of its values.
type Exception = Vec<(usize, usize)>;

impl<'a> NodeExpander<'a> {
    /// One scope for each combination of the node's matrix, or just `scope` if it has none.
    pub(super) fn combinations(&mut self, node: &'a Node, scope: &Arc<Scope>) -> Vec<Arc<Scope>> {
        if !node.children.iter().any(|child| child.name == "matrix") {
            return vec![scope.clone()];
        }
        self.expand_matrix(node, scope).unwrap_or_default()
    }

    fn expand_matrix(&mut self, node: &'a Node, scope: &Arc<Scope>) -> Option<Vec<Arc<Scope>>> {
        let mut owner = NodeReader::new(node, self.context(scope));
        let matrix = owner.child("matrix");
        owner.skip();
        let mut matrix = matrix?;
        let exceptions = matrix.children(&["except"]);
        let axes = axes(&mut matrix)?;
        let places: HashMap<_, _> = axes
            .iter()
            .zip(0..)
            .map(|(axis, place)| (axis.name, place))
            .collect();
        let exceptions: Vec<_> = exceptions
            .into_iter()
            .filter_map(|line| exception(line, &axes, &places))
            .collect();

        let total = axes.iter().fold(1, |total: usize, axis| {
            total.saturating_mul(axis.values.len())
        });
        self.count(total, matrix.span())?;
        let work: usize = axes
            .iter()
            .map(|axis| axis.name.len() + 64)
            .chain(exceptions.iter().map(Vec::len))
            .sum();
        self.report
            .charge(total.saturating_mul(work), matrix.span())?;

        let mut choice = vec![0; axes.len()];
        let scopes = (0..total).filter_map(|mut number| {
            for (axis, index) in axes.iter().zip(&mut choice).rev() {
                (*index, number) = (number % axis.values.len(), number / axis.values.len());
            }
            if exceptions
                .iter()
                .any(|pairs| pairs.iter().all(|&(axis, index)| choice[axis] == index))
            {
                return None;
            }
            let mut combination = Scope::within(scope);
            for (axis, &index) in axes.iter().zip(&choice) {
                combination.define(axis.name, axis.values[index].clone());
            }
            Some(Arc::new(combination))
        });
        Some(scopes.collect())
    }
}

fn axes<'a>(matrix: &mut NodeReader<'a>) -> Option<Vec<Axis<'a>>> {
    let lines = matrix.other_children();
    if lines.is_empty() {
        let error = Diagnostic::new("this matrix has no axis", matrix.span());
        matrix.error(error.help("give one a line, as in `matrix { cpus 1 4 }`"));
        return None;
    }
    let mut names = Names::default();
    let axes: Vec<_> = lines
        .into_iter()
        .map(|line| axis(line, &mut names))
        .collect();
    axes.into_iter().collect()
}

fn axis<'a>(mut line: NodeReader<'a>, names: &mut Names<'a>) -> Option<Axis<'a>> {
    if let Some((property, _)) = line.props().first() {
        let error = Diagnostic::new(
            format!("the axis `{}` takes only values", line.name()),
            &property.span,
        );
        line.error(
            error
                .help("quote a value that holds `=`")
                .suggest(line.name(), ["except"]),
        );
        return None;
    }
    let given = line.args("at least one value");
    let all = variable(&given, &line);
    if !names.claim(line.name(), line.span(), line.context().report)
        || given.is_empty()
        || all.state != VariableState::Ready
    {
        return None;
    }
    let mut indices = HashMap::new();
    for (index, word) in all.words.iter().enumerate() {
        if indices.insert(word.to_string(), index).is_some() {
            let message = format!("`{word}` is on the axis `{}` twice", line.name());
            line.error(Diagnostic::new(message, &word.span).help("keep one of them"));
            return None;
        }
    }
    Some(Axis {
        name: line.name(),
        values: all
            .words
            .into_iter()
            .map(|word| Arc::new(Variable::new(vec![word])))
            .collect(),
        indices,
        has_variables: given.iter().any(|value| value.has_braces()),
    })
}

/// Gives nothing for a line that can match no combination.
fn exception(
    mut line: NodeReader<'_>,
    axes: &[Axis<'_>],
    places: &HashMap<&str, usize>,
) -> Option<Exception> {
    let props = line.props();
    if props.is_empty() {
        let error = Diagnostic::new("`except` names no axis", line.span());
        line.error(error.help("write it as `except AXIS=\"value\"`"));
        return None;
    }
    let pairs = props.iter().map(|(Spanned { value: name, span }, value)| {
        let Some(&place) = places.get(name.as_str()) else {
            let error = Diagnostic::new(format!("this matrix has no axis `{name}`"), span);
            return line.ok(Err(error.suggest(name, axes.iter().map(|axis| axis.name))));
        };
        let (axis, text) = (&axes[place], value.text()?.to_string());
        let index = axis.indices.get(&text);
        if index.is_none() && !axis.has_variables && !value.has_braces() {
            let error = Diagnostic::new(
                format!("`{text}` is not on the axis `{name}`"),
                value.span(),
            );
            line.error(error.suggest(
                &text,
                axis.values.iter().map(|value| value.words[0].to_string()),
            ));
        }
        Some((place, *index?))
    });
    pairs.collect::<Vec<_>>().into_iter().collect()
}
