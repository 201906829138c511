//! Values that both a console and a step take.

use super::ConsoleSpec;
use crate::Text;
use crate::reader::NodeReader;
use crate::value::Value;

pub(super) fn console_index(on: &Value<'_>, consoles: &[ConsoleSpec]) -> Option<usize> {
    let names: Vec<_> = consoles
        .iter()
        .map(|console| console.name.as_str())
        .zip(0..)
        .collect();
    on.choice(&names)
}

/// A program and its arguments, with lists taken apart so that the first is the program alone.
pub(super) fn command(node: &mut NodeReader<'_>) -> Vec<Text> {
    node.args("a program")
        .iter()
        .flat_map(Value::words)
        .collect()
}
