//! Questions about the graph of targets, and their answers as text.
//!
//! [`Query::parse`] reads an expression, [`Query::answer`] works it out in a workspace, and
//! [`QueryAnswer::write`] prints the result. The root is the process's current folder.

mod answer;
mod edges;
mod evaluate;
mod expression;
mod format;
mod parser;
mod walk;

pub use answer::{AnswerFormat, QueryAnswer};
pub use evaluate::QueryContext;
pub use expression::Query;

/// Stands for the file in the places of an expression's mistakes.
pub const EXPRESSION: &str = "<query>";
