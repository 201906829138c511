//! A parsed file, before any of it has a meaning.

use crate::Span;
use serde::Serialize;
use std::sync::Arc;

/// A parsed target file. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// A nameless node, whose children are the file's nodes.
    pub(crate) top: Arc<Node>,
    pub(crate) bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Node {
    pub name: String,
    /// Where its name is written.
    #[serde(skip)]
    pub span: Span,
    pub args: Vec<Literal>,
    pub props: Vec<Property>,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Property {
    pub name: String,
    #[serde(skip)]
    pub span: Span,
    pub value: Literal,
}

/// A string's content, or a number or keyword as it was written: `2.10` is not `2.1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Literal {
    pub text: String,
    pub kind: LiteralKind,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum LiteralKind {
    /// A string whose text stands in the file byte for byte, this far into its span.
    Verbatim(#[serde(skip)] usize),
    /// A string with escapes or several lines.
    Decoded,
    Number,
    /// `#true`, `#false`, `#null` and the like.
    Keyword,
}

impl Literal {
    /// Where a range of the text stands in the file, as nearly as is known.
    pub(crate) fn span_of(&self, range: std::ops::Range<usize>) -> Span {
        match self.kind {
            LiteralKind::Verbatim(offset) => Span {
                file: self.span.file.clone(),
                start: self.span.start + offset + range.start,
                len: range.len(),
            },
            _ => self.span.clone(),
        }
    }
}
