//! The names that `let`, `param` and `matrix` declare.

use crate::report::Diagnostics;
use crate::text::BUILT_IN;
use crate::tree::{Literal, Node};
use crate::{Diagnostic, Span, name};
use std::collections::HashMap;

/// The nodes called `keyword`, each with the variable that its first argument names.
pub(crate) fn declarations<'a>(
    nodes: &'a [Node],
    keyword: &str,
    report: &Diagnostics,
) -> Vec<(&'a str, &'a Node)> {
    let mut names = Names::default();
    let named = |node: &'a Node| {
        let name = first_argument(node, report)?;
        let is_new = names.claim(&name.text, &name.span, report);
        is_new.then_some((name.text.as_str(), node))
    };
    let nodes = nodes.iter().filter(|node| node.name == keyword);
    nodes.filter_map(named).collect()
}

/// The name in a `let` or a `param`.
pub(crate) fn first_argument<'a>(node: &'a Node, report: &Diagnostics) -> Option<&'a Literal> {
    if node.args.is_empty() {
        let keyword = &node.name;
        let example = node.props.first().map_or("NAME", |property| &property.name);
        let help = format!("write `{keyword} {example} \"value\"`, with no `=`");
        report.error(Diagnostic::new(format!("`{keyword}` needs a name"), &node.span).help(help));
    }
    node.args.first()
}

/// The variables of one level, which must be well named and differ.
#[derive(Default)]
pub(crate) struct Names<'a>(HashMap<&'a str, &'a Span>);

impl<'a> Names<'a> {
    pub(crate) fn claim(&mut self, name: &'a str, span: &'a Span, report: &Diagnostics) -> bool {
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
