//! A parsed file, before any of it has a meaning.

use crate::Span;
use serde::Serialize;
use smol_str::SmolStr;
use std::ops::Range;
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
    pub name: SmolStr,
    /// Where its name is written.
    #[serde(skip)]
    pub span: Span,
    pub args: Vec<Literal>,
    pub props: Vec<Property>,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Property {
    pub name: SmolStr,
    #[serde(skip)]
    pub span: Span,
    pub value: Literal,
}

/// A string's content, or a number or keyword as it was written: `2.10` is not `2.1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Literal {
    pub text: SmolStr,
    pub kind: LiteralKind,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum LiteralKind {
    /// A string whose text stands in the file byte for byte, this far into its span.
    Verbatim(#[serde(skip)] usize),
    /// A string with escapes or several lines, and each brace's offset in the text and the span.
    Decoded(#[serde(skip)] Box<[(usize, usize)]>),
    Number,
    /// `#true`, `#false`, `#null` and the like.
    Keyword,
}

impl Node {
    /// About how much reading it costs, apart from what is in its children.
    pub(crate) fn bytes(&self) -> usize {
        let args = self.args.iter().map(|arg| arg.text.len() + 1);
        let props = self.props.iter().map(|property| property.name.len() + 1);
        size_of::<Self>() + self.name.len() + self.children.len() + args.chain(props).sum::<usize>()
    }
}

impl Literal {
    pub(crate) fn has_braces(&self) -> bool {
        self.text.as_bytes().windows(2).any(|pair| pair == b"{{")
    }

    /// Where a part of the text, from one brace to another, stands in the file.
    pub(crate) fn span_of(&self, range: Range<usize>) -> Span {
        let written = |at: usize| match &self.kind {
            LiteralKind::Verbatim(offset) => Some(offset + at),
            LiteralKind::Decoded(braces) => {
                Some(braces[braces.binary_search_by_key(&at, |brace| brace.0).ok()?].1)
            }
            LiteralKind::Number | LiteralKind::Keyword => None,
        };
        let mut span = self.span.clone();
        if let Some((first, last)) = written(range.start).zip(written(range.end - 1)) {
            (span.start, span.len) = (span.start + first, last + 1 - first);
        }
        span
    }
}
