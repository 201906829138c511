//! `template`, `param`, and the uses of a template.

use super::variables::{variable, variable_of};
use super::{NodeExpander, keywords};
use crate::context::ValueContext;
use crate::reader::NodeReader;
use crate::report::Diagnostics;
use crate::scope::{Scope, Variable, VariableState};
use crate::tree::Node;
use crate::value::Value;
use crate::variable_names::{Names, declarations};
use crate::{Diagnostic, Span, Text, limits, name};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(crate) type Templates = BTreeMap<String, Node>;

/// The templates among a file's nodes.
pub(super) fn declared<'n>(
    nodes: &'n [Node],
    context: ValueContext<'_>,
) -> BTreeMap<&'n str, &'n Node> {
    let mut templates = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.name == "template") {
        let mut reader = NodeReader::new(node, context);
        reader.ignore_children();
        declarations(&node.children, "param", context.report);
        if reader.arg("a name").is_none() {
            continue;
        }
        let (name, span) = (&node.args[0].text, &node.args[0].span);
        if !name::is_word(name) || keywords().any(|keyword| keyword == name) {
            let help = "use letters, digits, `-` and `_`, and no word of the language itself";
            reader.error(
                Diagnostic::new(format!("`{name}` cannot name a template"), span).help(help),
            );
        } else if let Some(first) = templates.insert(name.as_str(), node) {
            let error = Diagnostic::new(format!("the template `{name}` is declared twice"), span);
            reader.error(
                error
                    .related(&first.args[0].span, "first here")
                    .help("rename one of them"),
            );
        }
    }
    templates
}

/// What a use gives one parameter.
struct Argument<'s> {
    /// Where the parameter is named.
    span: &'s Span,
    values: Vec<Value<'s>>,
    is_property: bool,
}

type Arguments<'s> = HashMap<&'s str, Argument<'s>>;

impl Argument<'_> {
    /// For a list, the text typed in a property is split as an override is.
    fn variable(&self, is_list: bool, report: &Diagnostics) -> Variable {
        let words = |value: &Value<'_>| match is_list && self.is_property {
            true => (value.text())
                .and_then(|text| value.ok(shell_words(&text)))
                .unwrap_or_default(),
            false => value.words(),
        };
        variable_of(self.values.iter().flat_map(words), self.span, report)
    }
}

fn shell_words(text: &Text) -> Result<Vec<Text>, Diagnostic> {
    // With so many words, the variable is refused for its size.
    let most = limits::VARIABLE_BYTES / size_of::<Text>() + 1;
    let masked = text.masked();
    let mut splitter = shlex::Shlex::new(&masked);
    let strings = Vec::from_iter(splitter.by_ref().take(most));
    if splitter.had_error {
        let error = Diagnostic::new(
            "this has an unclosed quote or ends in a backslash",
            &text.span,
        );
        return Err(
            error.help("the parameter is a list, so its value is split as a shell would split it")
        );
    }
    let words = text.unmask(&strings).into_iter();
    Ok(words.flat_map(Text::split).collect())
}

impl<'a> NodeExpander<'a> {
    pub(super) fn instantiate(&mut self, template: &'a Node, usage: &'a Node, scope: &Arc<Scope>) {
        let made = (template.children.iter()).filter(|child| child.name != "param");
        if self.count(made.count().max(1), &usage.span).is_none() {
            return;
        }
        if self.uses.iter().any(|outer| outer.name == usage.name) {
            let error = Diagnostic::new(
                format!("the template `{}` uses itself", usage.name),
                &usage.span,
            );
            return self
                .report
                .error(error.help("there is no recursion: repeat with a `matrix`"));
        }
        if self.uses.len() >= limits::NESTING {
            let message = format!("templates nest over {} deep", limits::NESTING);
            return self
                .report
                .error(Diagnostic::new(message, &usage.span).help("merge some of them"));
        }
        let arguments = self.arguments(usage, scope);
        let parameters = self.parameters(template, usage, arguments);
        self.uses.push(usage);
        self.report.set_origin(self.origin());
        let scope = self.declare(&template.children, &Arc::new(parameters));
        self.block(&template.children, &Arc::new(scope));
        self.uses.pop();
        self.report.set_origin(self.origin());
    }

    /// A property gives one value, and a child gives a list.
    fn arguments<'s>(&'s self, usage: &'s Node, scope: &'s Scope) -> Arguments<'s> {
        let (mut arguments, mut names) = (Arguments::new(), Names::default());
        let mut give = |name: &'s str, span: &'s Span, values, is_property| {
            if names.claim(name, span, self.report) {
                arguments.insert(
                    name,
                    Argument {
                        span,
                        values,
                        is_property,
                    },
                );
            }
        };
        let mut reader = NodeReader::new(usage, self.context(scope));
        if let Some(first) = reader.rest().first() {
            let help = format!("name the parameter, as in `{} NAME=\"value\"`", usage.name);
            first.refuse::<()>("a template takes its values by name", help);
        }
        for (property, (_, value)) in usage.props.iter().zip(reader.props()) {
            give(&property.name, &property.span, vec![value], true);
        }
        reader.ignore_children();
        for child in usage.children.iter().filter(|child| child.name != "matrix") {
            let mut list = NodeReader::new(child, self.context(scope));
            give(&child.name, &child.span, list.rest(), false);
        }
        arguments
    }

    /// A template sees its parameters and the file's variables, but not those of its user.
    fn parameters(&self, template: &'a Node, usage: &Node, mut arguments: Arguments<'_>) -> Scope {
        let mut scope = Scope::within(&self.file_scope);
        let declared = declarations(&template.children, "param", self.report);
        let mut missing = Vec::new();
        for &(name, node) in &declared {
            let mut reader = NodeReader::new(node, self.context(&scope));
            reader.optional_arg();
            let (optional, marked) = (reader.is_on("optional"), reader.is_on("list"));
            let default = reader.rest();
            let value = match arguments.remove(name) {
                Some(given) => given.variable(marked || default.len() > 1, self.report),
                None if optional || !default.is_empty() => variable(&default, &reader),
                None => {
                    missing.push((name, &node.args[0].span));
                    Variable::unusable(VariableState::Broken)
                }
            };
            reader.finish();
            scope.define(name, value);
        }
        // A misspelt or unnamed value is the likely cause of a missing one.
        for (name, span) in missing
            .into_iter()
            .filter(|_| arguments.is_empty() && usage.args.is_empty())
        {
            let error = Diagnostic::new(format!("`{}` needs `{name}=`", usage.name), &usage.span);
            self.report
                .error(error.related(span, "this parameter has no default"));
        }
        let known: Vec<_> = declared.iter().map(|(name, _)| *name).collect();
        for (name, Argument { span, .. }) in arguments.into_iter().take(limits::ERRORS) {
            let error =
                Diagnostic::new(format!("`{}` has no parameter `{name}`", usage.name), span);
            let help = format!("remove it, or add `param \"{name}\"` to the template");
            self.report.error(error.help(help).suggest(name, &known));
        }
        scope
    }
}
