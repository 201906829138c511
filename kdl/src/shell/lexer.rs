//! Copies a script, following its quoting, and quotes each value for the place where it stands.

use super::ScriptItem::{self, Char, Value};
use super::heredoc::Heredoc;
use super::values::{ShellVariables, is_all_inert, number};

/// Substitutions nested deeper are copied unread, to keep the stack small.
const DEEPEST: usize = 100;

/// The words after which a command begins.
const KEYWORDS: [&str; 10] = [
    "if", "then", "elif", "else", "while", "until", "do", "in", "!", "{",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    None,
    Double,
    Heredoc,
}

pub(super) struct Lexer<'a, 'v> {
    pub rest: &'a [ScriptItem<'a>],
    pub out: String,
    pub values: &'v mut ShellVariables,
    /// Those whose body begins after the next newline.
    pub heredocs: Vec<Heredoc>,
    pub depth: usize,
}

pub(super) fn ends_word(item: Option<&ScriptItem<'_>>) -> bool {
    matches!(
        item,
        None | Some(Char(
            ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>'
        ))
    )
}

impl<'a, 'v> Lexer<'a, 'v> {
    pub(super) fn new(
        rest: &'a [ScriptItem<'a>],
        values: &'v mut ShellVariables,
        depth: usize,
    ) -> Self {
        Self {
            rest,
            out: String::new(),
            values,
            heredocs: Vec::new(),
            depth,
        }
    }

    pub(super) fn script(mut self) -> String {
        self.commands(false);
        self.out
    }

    pub(super) fn take(&mut self) -> Option<ScriptItem<'a>> {
        self.rest.split_off_first().copied()
    }

    /// Copies the next character if it is this one.
    pub(super) fn copy(&mut self, c: char) -> bool {
        let found = self.rest.first() == Some(&Char(c));
        if found {
            self.take();
            self.out.push(c);
        }
        found
    }

    /// To the end, or to the `)` that closes a `$(`.
    fn commands(&mut self, substitution: bool) {
        let (mut parentheses, mut cases, mut at_command) = (0usize, 0usize, true);
        while let Some(&item) = self.rest.first() {
            match item {
                Char('#') => self.comment(),
                Char('\\') if self.rest.get(1) == Some(&Char('\n')) => self.unquoted(),
                Char(c) if ends_word(Some(&item)) => {
                    self.copy(c);
                    at_command |= !matches!(c, ' ' | '\t' | '<' | '>');
                    match c {
                        '\n' => self.heredoc_bodies(),
                        '<' if self.copy('<') && !self.copy('<') => self.heredoc_operator(),
                        '(' => parentheses += 1,
                        ')' if parentheses > 0 => parentheses -= 1,
                        // Within a `case`, it ends a pattern.
                        ')' if substitution && cases == 0 => return,
                        _ => {}
                    }
                }
                _ => {
                    let start = self.out.len();
                    self.word();
                    let word = self.out.get(start..).unwrap_or_default();
                    match word {
                        "case" if at_command => cases += 1,
                        "esac" if at_command => cases = cases.saturating_sub(1),
                        _ => {}
                    }
                    at_command &= KEYWORDS.contains(&word);
                }
            }
        }
    }

    fn comment(&mut self) {
        while self.rest.first().is_some_and(|item| *item != Char('\n')) {
            if let Some(Char(c)) = self.take() {
                self.out.push(c);
            }
        }
    }

    fn word(&mut self) {
        if let Some(Value(words)) = self.rest.first() {
            self.take();
            let quoted = match (words, ends_word(self.rest.first())) {
                ([], true)
                    if self.out.ends_with(' ')
                        && matches!(self.rest.first(), None | Some(Char(' '))) =>
                {
                    String::new()
                }
                // An empty variable outside quotes is no word, yet keeps its neighbours apart.
                ([], true) => self.values.variable(""),
                (_, true) => words
                    .iter()
                    .map(|word| self.values.word(word))
                    .collect::<Vec<_>>()
                    .join(" "),
                (_, false) => self.values.word(&words.join(" ")),
            };
            self.out.push_str(&quoted);
        }
        while !ends_word(self.rest.first()) {
            self.unquoted();
        }
    }

    /// One item, with all that it opens, outside quotes.
    fn unquoted(&mut self) {
        match self.take() {
            Some(Value(words)) => self.out += &self.values.quoted(&words.join(" ")),
            Some(Char('\'')) => self.single_quoted("'"),
            Some(Char('"')) => self.double_quoted(),
            Some(Char(c)) => self.special(c, Quoting::None),
            None => {}
        }
    }

    /// `opening` is `'`, or `$'`, in which a backslash escapes.
    fn single_quoted(&mut self, opening: &str) {
        self.out.push_str(opening);
        while !self.copy('\'') {
            match self.take() {
                Some(Char('\\')) if opening == "$'" => self.backslash(Quoting::Double),
                Some(Char(c)) => self.out.push(c),
                Some(Value([word])) if opening == "'" && is_all_inert(word) => {
                    self.out.push_str(word)
                }
                Some(Value(words)) => {
                    self.out += &format!("'\"{}\"{opening}", self.values.variable(&words.join(" ")))
                }
                None => return,
            }
        }
    }

    fn double_quoted(&mut self) {
        self.out.push('"');
        while !self.copy('"') && !self.rest.is_empty() {
            self.expanding(Quoting::Double);
        }
    }

    /// One item, with all that it opens, in double quotes or a here-document.
    pub(super) fn expanding(&mut self, quoting: Quoting) {
        match self.take() {
            // After a letter it could lengthen a `$name`, and in a here-document it could end it.
            Some(Value([word]))
                if quoting == Quoting::Double
                    && is_all_inert(word)
                    && !word.is_empty()
                    && self.out.ends_with([' ', '"', '=', '/']) =>
            {
                self.out.push_str(word);
            }
            Some(Value(words)) => self.out += &self.values.variable(&words.join(" ")),
            Some(Char(c)) => self.special(c, quoting),
            None => {}
        }
    }

    /// A character where `\`, `$` and backticks have their meaning.
    fn special(&mut self, c: char, quoting: Quoting) {
        match c {
            '\\' => self.backslash(quoting),
            '$' | '`' if self.depth < DEEPEST => {
                self.depth += 1;
                if c == '$' {
                    self.dollar(quoting)
                } else {
                    self.backticks(quoting)
                }
                self.depth -= 1;
            }
            _ => self.out.push(c),
        }
    }

    fn backslash(&mut self, quoting: Quoting) {
        match self.rest.first() {
            Some(Value(_)) if quoting == Quoting::None => {}
            Some(Value(_)) => self.out.push_str(r"\\"),
            Some(&Char(c)) => {
                self.out.push('\\');
                self.copy(c);
            }
            None => self.out.push('\\'),
        }
    }

    fn dollar(&mut self, quoting: Quoting) {
        match self.rest.first() {
            Some(Value(_)) => return self.out.push_str(r"\$"),
            Some(Char('\'')) if quoting == Quoting::None => {
                self.take();
                return self.single_quoted("$'");
            }
            _ => self.out.push('$'),
        }
        if self.copy('{') {
            self.parameter(quoting);
        } else if !self.copy('(') {
            self.copy('$');
        } else if self.copy('(') {
            self.arithmetic();
        } else {
            // A newline in here does not begin the body of a here-document from outside.
            let outer = std::mem::take(&mut self.heredocs);
            self.commands(true);
            self.heredocs = outer;
        }
    }

    /// After `${`.
    fn parameter(&mut self, quoting: Quoting) {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        self.copy('#');
        loop {
            match self.rest.first() {
                Some(&Char(c)) if in_name(c) => self.out.push(c),
                Some(Value([word])) if word.chars().all(in_name) => self.out.push_str(word),
                _ => break,
            }
            self.take();
        }
        // Quotes in a pattern work as they do outside, whatever surrounds the `${ }`.
        let is_pattern = matches!(self.rest.first(), Some(Char('#' | '%' | '/')));
        while !self.copy('}') {
            match self.rest.first() {
                Some(Value(words)) => {
                    self.take();
                    let variable = self.values.variable(&words.join(" "));
                    self.out += &if quoting == Quoting::None || is_pattern {
                        format!("\"{variable}\"")
                    } else {
                        variable
                    };
                }
                Some(Char('"')) => self.unquoted(),
                Some(_) if quoting == Quoting::None || is_pattern => self.unquoted(),
                Some(_) => self.expanding(quoting),
                None => return,
            }
        }
    }

    /// After `$((`.
    fn arithmetic(&mut self) {
        let mut open = 2;
        while open > 0 {
            match self.take() {
                Some(Value(words)) => self.out += &number(&words.join(" ")),
                Some(Char(c)) => {
                    open += i32::from(c == '(') - i32::from(c == ')');
                    self.special(c, Quoting::Double);
                }
                None => return,
            }
        }
    }

    /// Backticks with a value in them become `$( )`, which has no second round of escapes.
    fn backticks(&mut self, quoting: Quoting) {
        let (whole, mut inside) = (self.rest, Vec::new());
        while let Some(item) = self.take().filter(|item| *item != Char('`')) {
            let escapes =
                |c: char| matches!(c, '$' | '`' | '\\') || (c == '"' && quoting == Quoting::Double);
            let escaped =
                item == Char('\\') && matches!(self.rest.first(), Some(&Char(c)) if escapes(c));
            inside.extend(if escaped { self.take() } else { Some(item) });
        }
        if inside.iter().any(|item| matches!(item, Value(_))) {
            let script = Lexer::new(&inside, self.values, self.depth).script();
            let end = if script.contains(['#', '\n']) {
                "\n)"
            } else {
                ")"
            };
            self.out += &format!("$( {script}{end}");
        } else {
            self.out.push('`');
            self.copy_plain(&whole[..whole.len() - self.rest.len()]);
        }
    }

    /// Copies items that hold no value.
    pub(super) fn copy_plain(&mut self, items: &[ScriptItem<'_>]) {
        self.out.extend(
            items
                .iter()
                .filter_map(|item| if let Char(c) = item { Some(c) } else { None }),
        );
    }
}
