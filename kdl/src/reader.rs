//! Takes a node apart, and reports what is missing, doubled or left over.

use crate::report::Report;
use crate::scope::Scope;
use crate::tree::Node;
use crate::value::Value;
use crate::{Diagnostic, Span, Spanned, Text};
use std::time::Duration;

/// The nodes among whose arguments `NAME=value` is likely meant as one more.
const TAKE_COMMANDS: [&str; 6] = ["run", "pty", "host", "args", "reset", "release"];

/// What a value needs in order to be read.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub report: &'a Report,
    pub scope: &'a Scope,
    /// The package that `:name` is of.
    pub package: &'a str,
    /// In a console's `script`, an unknown name is a recorded value.
    pub in_script: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(report: &'a Report, scope: &'a Scope, package: &'a str) -> Self {
        Self {
            report,
            scope,
            package,
            in_script: false,
        }
    }
}

/// One node. Where a method gives `None` for a mistake, it has reported it.
///
/// Dropping the reader reports every argument, property and child that was not asked for, with
/// the closest name that was. After a mistake it reports only likely typos, so a function may
/// leave early through `?`.
pub(crate) struct Reader<'a> {
    node: &'a Node,
    context: Context<'a>,
    args_taken: usize,
    props: Asked,
    children: Asked,
    /// The report's failures when reading began.
    failures: Option<usize>,
}

#[derive(Default)]
struct Asked {
    names: Vec<&'static str>,
    all: bool,
}

impl Asked {
    fn has(&self, name: &str) -> bool {
        self.all || self.names.contains(&name)
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(node: &'a Node, mut context: Context<'a>) -> Self {
        context.report.spend(node.bytes(), &node.span);
        context.in_script |= node.name == "script";
        Self {
            node,
            context,
            args_taken: 0,
            props: Asked::default(),
            children: Asked::default(),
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

    pub(crate) fn context(&self) -> Context<'a> {
        self.context
    }

    pub(crate) fn error(&self, error: Diagnostic) {
        self.context.report.error(error);
    }

    /// The value, or nothing once the mistake is reported.
    pub(crate) fn ok<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.error(error)).ok()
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
            self.error(Diagnostic::new(
                format!("`{}` needs {what}", self.name()),
                self.span(),
            ));
        }
        value
    }

    /// The remaining arguments, perhaps none.
    pub(crate) fn rest(&mut self) -> Vec<Value<'a>> {
        std::iter::from_fn(|| self.optional_arg()).collect()
    }

    /// The remaining arguments, at least one.
    pub(crate) fn args(&mut self, what: &str) -> Vec<Value<'a>> {
        self.arg(what).into_iter().chain(self.rest()).collect()
    }

    /// [`Self::args`], as texts. A list stays one text until `Text::words` is called.
    pub(crate) fn texts(&mut self, what: &str) -> Vec<Text> {
        self.args(what).iter().filter_map(Value::text).collect()
    }

    /// [`Self::args`], as strings without holes. A list gives each of its words.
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

    /// A property, if it is there. The parser has refused doubled ones.
    pub(crate) fn prop(&mut self, name: &'static str) -> Option<Value<'a>> {
        self.begin();
        self.props.names.push(name);
        let property = self
            .node
            .props
            .iter()
            .find(|property| property.name == name)?;
        Some(Value::new(&property.value, self.context))
    }

    pub(crate) fn required_prop(&mut self, name: &'static str) -> Option<Value<'a>> {
        let value = self.prop(name);
        if value.is_none() {
            self.error(Diagnostic::new(
                format!("`{}` needs `{name}=`", self.name()),
                self.span(),
            ));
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
                value: property.name.clone(),
                span: property.span.clone(),
            };
            (name, Value::new(&property.value, self.context))
        });
        let left = left.collect();
        self.props.all = true;
        left
    }

    /// A child that may be there once.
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
    pub(crate) fn children(&mut self, names: &[&'static str]) -> Vec<Self> {
        self.begin();
        self.children.names.extend(names);
        let found = self
            .node
            .children
            .iter()
            .filter(|child| names.contains(&child.name.as_str()));
        found.map(|child| Self::new(child, self.context)).collect()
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

    fn unknown(&self, what: &str, name: &str, span: &Span, asked: &Asked, typos_only: bool) {
        let message = match self.name() {
            "" => format!("unknown {what} `{name}`"),
            owner => format!("unknown {what} `{name}` in `{owner}`"),
        };
        let error = Diagnostic::new(message, span).suggest(name, &asked.names);
        if error.help.is_some() {
            return self.error(error);
        }
        let mut known = asked.names.clone();
        known.sort_unstable();
        known.dedup();
        let help = if what == "setting" && self.props.names.contains(&name) {
            format!("write it as a property: `{} {name}=…`", self.name())
        } else if what == "property" && self.children.names.contains(&name) {
            format!("write it on a line inside the braces: `{name} …`")
        } else if typos_only {
            return;
        } else if what == "property" && TAKE_COMMANDS.contains(&self.name()) {
            format!("if it is meant as an argument, quote all of it: \"{name}=…\"")
        } else if known.is_empty() {
            format!("`{}` takes none", self.name())
        } else {
            format!("expected one of: {}", known.join(", "))
        };
        self.error(error.help(help));
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let report = self.context.report;
        let typos_only = self
            .failures
            .is_some_and(|before| report.failures() > before);
        if let Some(extra) = self.node.args.get(self.args_taken).filter(|_| !typos_only) {
            let takes = match self.args_taken {
                0 => "no arguments".into(),
                1 => "one argument".into(),
                count => format!("{count} arguments"),
            };
            let error = Diagnostic::new(format!("`{}` takes {takes}", self.name()), &extra.span);
            self.error(error.help("remove this, or begin a new line or put `;` before it"));
        }
        for property in &self.node.props {
            if !self.props.has(&property.name) && !report.stopped() {
                self.unknown(
                    "property",
                    &property.name,
                    &property.span,
                    &self.props,
                    typos_only,
                );
            }
        }
        for child in &self.node.children {
            if !self.children.has(&child.name) && !report.stopped() {
                self.unknown(
                    "setting",
                    &child.name,
                    &child.span,
                    &self.children,
                    typos_only,
                );
            }
        }
    }
}

/// Runs `lower` on a nameless node whose children are the nodes of `source`, as if they were the
/// inside of a target or a file with no variables.
#[cfg(test)]
pub(crate) fn read<T>(
    source: &str,
    lower: impl FnOnce(&mut Reader<'_>) -> T,
) -> Result<T, Vec<Diagnostic>> {
    let document = crate::parse("test.kdl", source.as_bytes())?;
    let (report, scope) = (Report::new(&document), Scope::default());
    let context = Context::new(&report, &scope, "");
    let value = lower(&mut Reader::new(&document.top, context));
    report.finish(value)
}
