//! Takes a node apart, and reports what is missing or repeated.

mod unused;

use crate::context::ValueContext;
use crate::git::Git;
use crate::tree::Node;
use crate::value::Value;
use crate::{Diagnostic, Span, Spanned, Text};
use std::time::Duration;

/// One node. Where a method gives `None` for a mistake, it has reported it.
///
/// Dropping the reader reports every argument, property and child that was not asked for, with
/// the closest name that was. After a mistake it reports only likely typos, so a function may
/// leave early through `?`.
pub(crate) struct NodeReader<'a> {
    node: &'a Node,
    context: ValueContext<'a>,
    args_taken: usize,
    props: Expected,
    children: Expected,
    /// The report's failures when reading began.
    failures: Option<usize>,
}

#[derive(Default)]
struct Expected {
    names: Vec<&'static str>,
    all: bool,
}

impl Expected {
    fn note(&mut self, names: &[&'static str]) {
        /// Room for all the settings of a target.
        const USUAL: usize = 32;
        if self.names.is_empty() {
            self.names.reserve(USUAL);
        }
        self.names.extend_from_slice(names);
    }

    fn has(&self, name: &str) -> bool {
        self.all || self.names.contains(&name)
    }
}

impl<'a> NodeReader<'a> {
    pub(crate) fn new(node: &'a Node, mut context: ValueContext<'a>) -> Self {
        context.report.charge(node.bytes(), &node.span);
        context.in_script |= node.name == "script";
        context.in_shell = node.name == "sh";
        Self {
            node,
            context,
            args_taken: 0,
            props: Expected::default(),
            children: Expected::default(),
            failures: None,
        }
    }

    pub(crate) fn name(&self) -> &'a str {
        &self.node.name
    }

    /// Where the node's name is written.
    pub(crate) fn span(&self) -> &'a Span {
        &self.node.span
    }

    pub(crate) fn context(&self) -> ValueContext<'a> {
        self.context
    }

    /// From now on, git's placeholders get their values.
    pub(crate) fn set_git(&mut self, git: &'a Git<'a>) {
        self.context.git = Some(git);
    }

    pub(crate) fn error(&self, error: Diagnostic) {
        self.context.report.error(error);
    }

    /// The value, or nothing once the mistake is reported.
    pub(crate) fn ok<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        self.context.report.ok(result)
    }

    fn begin(&mut self) {
        self.failures.get_or_insert(self.context.report.failures());
    }

    /// The next argument, if there is one.
    pub(crate) fn optional_arg(&mut self) -> Option<Value<'a>> {
        self.begin();
        let literal = self.node.args.get(self.args_taken)?;
        self.args_taken += 1;
        Some(Value::new(literal, self.context))
    }

    /// The next argument. `what` completes "`node` needs …", as "a program" does.
    pub(crate) fn arg(&mut self, what: &str) -> Option<Value<'a>> {
        let value = self.optional_arg();
        if value.is_none() {
            self.lacks(what);
        }
        value
    }

    fn lacks(&self, what: &str) {
        let message = format!("`{}` needs {what}", self.name());
        self.error(Diagnostic::new(message, self.span()));
    }

    /// The remaining arguments, perhaps none.
    pub(crate) fn rest(&mut self) -> Vec<Value<'a>> {
        self.begin();
        let taken = std::mem::replace(&mut self.args_taken, self.node.args.len());
        let rest = self.node.args[taken..].iter();
        rest.map(|literal| Value::new(literal, self.context))
            .collect()
    }

    /// The remaining arguments, at least one.
    pub(crate) fn args(&mut self, what: &str) -> Vec<Value<'a>> {
        let rest = self.rest();
        if rest.is_empty() {
            self.lacks(what);
        }
        rest
    }

    /// [`Self::args`], as texts. A list stays one text until `Text::words` is called.
    pub(crate) fn texts(&mut self, what: &str) -> Vec<Text> {
        self.args(what).iter().filter_map(Value::text).collect()
    }

    /// [`Self::args`], as strings without placeholders. A list gives each of its words.
    pub(crate) fn strings(&mut self, what: &str) -> Vec<Spanned<String>> {
        self.args(what).iter().flat_map(Value::strings).collect()
    }

    /// For a node such as `network`, which is on unless it says `#false`.
    pub(crate) fn switch(&mut self) -> Option<bool> {
        self.optional_arg().map_or(Some(true), |value| value.flag())
    }

    /// For a node such as `timeout "90s"`.
    pub(crate) fn duration(&mut self) -> Option<Duration> {
        self.arg("a duration, such as \"90s\"")?.duration()
    }

    /// A property, if it is there. The parser has refused repeated ones.
    pub(crate) fn prop(&mut self, name: &'static str) -> Option<Value<'a>> {
        self.begin();
        // The names serve only to explain what is left over.
        if !self.node.props.is_empty() || !self.node.children.is_empty() {
            self.props.note(&[name]);
        }
        let property = self
            .node
            .props
            .iter()
            .find(|property| property.name == name)?;
        Some(Value::new(&property.value, self.context))
    }

    /// Whether a property such as `unpack=` is there and true.
    pub(crate) fn is_on(&mut self, name: &'static str) -> bool {
        self.prop(name).and_then(|value| value.flag()) == Some(true)
    }

    pub(crate) fn required_prop(&mut self, name: &'static str) -> Option<Value<'a>> {
        let value = self.prop(name);
        if value.is_none() {
            self.lacks(&format!("`{name}=`"));
        }
        value
    }

    /// The properties not asked for so far, for a node such as `env`, whose names are the user's.
    pub(crate) fn props(&mut self) -> Vec<(Spanned<String>, Value<'a>)> {
        self.begin();
        let left = self
            .node
            .props
            .iter()
            .filter(|property| !self.props.has(&property.name));
        let left = left.map(|property| {
            let name = Spanned {
                value: property.name.to_string(),
                span: property.span.clone(),
            };
            (name, Value::new(&property.value, self.context))
        });
        let left = left.collect();
        self.props.all = true;
        left
    }

    /// A child that may be there once.
    #[inline]
    pub(crate) fn child(&mut self, name: &'static str) -> Option<Self> {
        let mut found = self.children(&[name]).into_iter();
        let first = found.next()?;
        for again in found {
            let error = Diagnostic::new(format!("`{name}` is given twice"), again.span());
            self.error(
                error
                    .related(first.span(), "first here")
                    .help("keep one of them"),
            );
            again.skip();
        }
        Some(first)
    }

    /// The children that have one of these names, in the order written.
    #[inline]
    pub(crate) fn children(&mut self, names: &[&'static str]) -> Vec<Self> {
        self.begin();
        self.children.note(names);
        let mut found = Vec::new();
        for child in &self.node.children {
            if names.contains(&child.name.as_str()) {
                found.push(Self::new(child, self.context));
            }
        }
        found
    }

    /// The children not asked for so far, for a block whose names are the user's.
    pub(crate) fn other_children(&mut self) -> Vec<Self> {
        self.begin();
        let left = self
            .node
            .children
            .iter()
            .filter(|child| !self.children.has(&child.name));
        let left = left.map(|child| Self::new(child, self.context)).collect();
        self.children.all = true;
        left
    }

    /// The children called `name`, once more, whether or not they were asked for.
    pub(crate) fn peek(&self, name: &str) -> impl Iterator<Item = Self> {
        let found = self
            .node
            .children
            .iter()
            .filter(move |child| child.name == name);
        found.map(|child| Self::new(child, self.context))
    }

    /// Where the first child called `name` is written.
    pub(crate) fn place_of(&self, name: &str) -> Option<&'a Span> {
        self.node
            .children
            .iter()
            .find(|child| child.name == name)
            .map(|child| &child.span)
    }

    pub(crate) fn has_unknown_children(&self) -> bool {
        self.node
            .children
            .iter()
            .any(|child| !self.children.has(&child.name))
    }

    /// Leaves the children to other code.
    pub(crate) fn ignore_children(&mut self) {
        self.children.all = true;
    }

    /// Drops the reader without a word about what is left in it.
    pub(crate) fn skip(mut self) {
        self.args_taken = self.node.args.len();
        self.props.all = true;
        self.children.all = true;
    }

    /// Drops the reader and reports all that is left, even after a mistake.
    pub(crate) fn finish(mut self) {
        self.failures = None;
    }
}

/// Runs `lower` on a nameless node whose children are the nodes of `source`, as if they were the
/// inside of a target or a file with no variables.
#[cfg(test)]
pub(crate) fn read<T>(
    source: &str,
    lower: impl FnOnce(&mut NodeReader<'_>) -> T,
) -> Result<T, Vec<Diagnostic>> {
    let document = crate::parse("test.kdl", source.as_bytes())?;
    let (report, scope) = (
        crate::report::Diagnostics::new(&document),
        crate::scope::Scope::default(),
    );
    let context = ValueContext::new(&report, &scope, "");
    let value = lower(&mut NodeReader::new(&document.top, context));
    report.finish(value)
}
