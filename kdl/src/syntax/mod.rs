//! From bytes to the node tree, and back to tidy text.
//!
//! The `kdl` crate decodes strings and numbers, one at a time. It is not given whole files, because
//! it recurses on each `*` of a comment, each `/-` and each error that it recovers from, so that no
//! limit on size or nesting keeps it within its stack.

mod format;
mod literal;
mod parser;
mod source;
mod tokens;

pub use format::format;
pub(crate) use literal::number;

use crate::{Diagnostic, Document};
use source::SourceText;
use std::sync::Arc;

/// Parses one file. `path` is only for the spans, which are offsets into `bytes`.
pub fn parse(path: &str, bytes: &[u8]) -> Result<Document, Vec<Diagnostic>> {
    let source = SourceText::new(path, bytes).map_err(|error| vec![error])?;
    tokens::check_words(&source).map_err(|error| vec![error])?;
    Ok(Document {
        top: Arc::new(parser::parse(&source)?),
        bytes: bytes.len(),
    })
}
