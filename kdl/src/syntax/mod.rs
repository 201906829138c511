//! From bytes to the node tree.

use crate::tree::{Document, Literal, LiteralKind, Node, Property};
use crate::{Diagnostic, Span};
use std::sync::Arc;

/// Parses one file. `path` is only for the spans.
pub fn parse(path: &str, bytes: &[u8]) -> Result<Document, Vec<Diagnostic>> {
    let file: Arc<str> = path.into();
    let span = |at: miette::SourceSpan| Span {
        file: Some(file.clone()),
        start: at.offset(),
        len: at.len(),
    };
    let text = std::str::from_utf8(bytes).map_err(|_| {
        vec![Diagnostic::new(
            "this file is not UTF-8",
            &span((0, 0).into()),
        )]
    })?;
    let document = kdl::KdlDocument::parse_v2(text).map_err(|error| {
        let each = error.diagnostics.iter();
        each.map(|error| Diagnostic::new(error.to_string(), &span(error.span)))
            .collect::<Vec<_>>()
    })?;
    let children = document
        .nodes()
        .iter()
        .map(|node| convert(node, &span))
        .collect();
    Ok(Document { bytes: bytes.len(),
        top: Arc::new(Node {
            children,
            span: span((0, 0).into()),
            ..Node::default()
        }),
    })
}

fn convert(node: &kdl::KdlNode, span: &dyn Fn(miette::SourceSpan) -> Span) -> Node {
    let mut converted = Node {
        name: node.name().value().into(),
        span: span(node.name().span()),
        children: node
            .iter_children()
            .map(|child| convert(child, span))
            .collect(),
        ..Node::default()
    };
    for entry in node.entries() {
        let written = entry.format().map_or("", |format| &format.value_repr);
        let (text, kind) = match entry.value().as_string() {
            Some(text) => (text, LiteralKind::Decoded),
            None if written.starts_with('#') => (written, LiteralKind::Keyword),
            None => (written, LiteralKind::Number),
        };
        let value = Literal {
            text: text.into(),
            kind,
            span: span(entry.span()),
        };
        match entry.name() {
            Some(name) => converted.props.push(Property {
                name: name.value().into(),
                span: span(name.span()),
                value,
            }),
            None => converted.args.push(value),
        }
    }
    converted
}

/// The number that a text spells, if it spells one.
pub(crate) fn number(text: &str) -> Option<kdl::KdlValue> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    let entry = text
        .chars()
        .all(plain)
        .then(|| kdl::KdlEntry::parse(text).ok())??;
    Some(entry.value().clone()).filter(|value| !value.is_string())
}
