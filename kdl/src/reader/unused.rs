//! Reports what nobody asked a reader for, with the closest name that was asked for.

use super::{Expected, NodeReader};
use crate::{Diagnostic, Span};

/// The nodes among whose arguments `NAME=value` is likely meant as one more.
const TAKE_COMMANDS: [&str; 6] = ["run", "pty", "host", "args", "reset", "release"];

impl NodeReader<'_> {
    fn unknown(&self, what: &str, name: &str, span: &Span, asked: &Expected, typos_only: bool) {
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

impl Drop for NodeReader<'_> {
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
