//! Puts values into a shell script so that they stay text.
//!
//! A value with any special character never stands in the script's body: it is assigned to a shell
//! variable on the first line, and the body only names that. The lexer decides which quotes go
//! around the name, so even a script that it misreads cannot run a value as a command.

mod heredoc;
mod lexer;
mod values;

pub(crate) use values::is_inert;

use crate::{Placeholder, Text, TextPart};

/// One character of the author's script, or the place of a value.
#[derive(Clone, Copy, PartialEq)]
enum ScriptItem<'a> {
    Char(char),
    Value(&'a [String]),
}

impl Text {
    /// As POSIX shell source, in which variables and placeholders arrive as text. A list that is a
    /// whole unquoted word gives several words, and elsewhere its words are joined by spaces.
    pub fn script(&self, fill: &dyn Fn(&Placeholder) -> Vec<String>) -> String {
        if let Some(script) = self.as_literal() {
            return script.into();
        }
        let words: Vec<_> = self.parts.iter().map(|part| part.words(fill)).collect();
        let mut items = Vec::new();
        for (part, words) in self.parts.iter().zip(&words) {
            match part {
                TextPart::Literal(text) => items.extend(text.chars().map(ScriptItem::Char)),
                _ => items.push(ScriptItem::Value(words)),
            }
        }
        let mut values = values::ShellVariables::default();
        let body = lexer::Lexer::new(&items, &mut values, 0).script();
        values.assignments() + &body
    }
}
