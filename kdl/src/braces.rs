//! Reads the `{{ }}` in a string.

use crate::context::ValueContext;
use crate::scope::VariableState;
use crate::text::BUILT_IN;
use crate::tree::Literal;
use crate::{Diagnostic, Label, Placeholder, Span, Text, TextPart, limits, name, repeat};

pub(crate) const LITERAL_BRACES: &str =
    r#"for the braces themselves, write {{"{{"}} in a raw string"#;

/// The text with its variables looked up, or nothing once its mistakes are reported.
pub(crate) fn expand(literal: &Literal, context: ValueContext<'_>) -> Option<Text> {
    let cost = size_of::<Text>() + size_of::<TextPart>() + literal.text.len();
    context.report.charge(cost, &literal.span)?;
    if !context.in_script && literal.text.as_bytes().contains(&0) {
        let error = Diagnostic::new(
            "no path or argument can hold a NUL character",
            &literal.span,
        );
        context.report.error(error.help("remove the `\\u{0}`"));
        return None;
    }
    let parts = if literal.has_braces() {
        let before = context.report.failures();
        let mut braces = Braces {
            literal,
            context,
            at: 0,
            repeats: Vec::new(),
        };
        let mut parts = braces.parts(0)?;
        braces.repeat(&mut parts)?;
        parts.shrink_to_fit();
        (context.report.failures() == before).then_some(parts)?
    } else {
        vec![TextPart::Literal(literal.text.as_str().into())]
    };
    Some(Text {
        parts,
        span: literal.span.clone(),
    })
}

struct Braces<'a> {
    literal: &'a Literal,
    context: ValueContext<'a>,
    at: usize,
    /// The position among the parts, and the place, of each `{{list...}}`.
    repeats: Vec<(usize, Span)>,
}

impl<'a> Braces<'a> {
    fn rest(&self) -> &'a str {
        &self.literal.text[self.at..]
    }

    fn fail<T>(&self, error: Diagnostic) -> Option<T> {
        self.context.report.error(error);
        None
    }

    /// Repeats the word around each `{{list...}}`.
    fn repeat(&self, parts: &mut Vec<TextPart>) -> Option<()> {
        let mut previous = usize::MAX;
        for (list, span) in self.repeats.iter().rev() {
            // The word of the list after it has taken this one in.
            if *list >= previous {
                let error = Diagnostic::new("a word can be repeated for only one list", span);
                return self.fail(error.help("make the words for one of them in a `let`"));
            }
            previous = repeat::expand(parts, *list, span, self.context)?;
        }
        Some(())
    }

    /// Reads to the end of the string or, inside braces, up to their `}}`.
    fn parts(&mut self, depth: usize) -> Option<Vec<TextPart>> {
        // With the usual number of parts, none has to be moved and no room given back.
        let is_one = depth > 0 || self.rest().ends_with("}}") && self.rest().starts_with("{{");
        let mut parts = Vec::with_capacity(if is_one { 1 } else { 2 });
        // A glob's own braces, as in `{{:a/*.{c,h}}}`.
        let mut open = 0usize;
        loop {
            let rest = self.rest();
            let run = rest.bytes().take_while(|&byte| byte == b'{').count();
            if rest.is_empty() || (depth > 0 && open == 0 && rest.starts_with("}}")) {
                return Some(parts);
            } else if run > 0 && run % 2 == 0 {
                self.braces(depth + 1, &mut parts)?;
            } else {
                match rest.as_bytes()[0] {
                    b'{' => open += 1,
                    b'}' => open = open.saturating_sub(1),
                    _ => {}
                }
                let plain = rest.bytes().take_while(|byte| !matches!(byte, b'{' | b'}'));
                let len = plain.count().max(1);
                TextPart::push_literal(&mut parts, &rest[..len]);
                self.at += len;
            }
        }
    }

    /// Reads one `{{ }}`. Gives nothing only if the rest of the string cannot be read.
    fn braces(&mut self, depth: usize, parts: &mut Vec<TextPart>) -> Option<()> {
        let start = self.at;
        self.at += 2;
        let literal = self.literal;
        let opening = || literal.span_of(start..start + 2);
        if depth > limits::NESTING {
            let message = format!("`{{{{ }}}}` nests over {} deep", limits::NESTING);
            return self.fail(Diagnostic::new(message, &opening()).help(LITERAL_BRACES));
        }
        // Most are a plain word, which needs no parts of its own.
        let len = (self.rest().bytes())
            .take_while(u8::is_ascii_lowercase)
            .count();
        let (word, after) = self.rest().split_at(len);
        if after.starts_with("}}") {
            self.at += len + 2;
            let span = literal.span_of(start..self.at);
            self.context.report.charge(size_of::<TextPart>(), &span)?;
            parts.extend(self.named(word, &span));
            return (!self.context.report.stopped()).then_some(());
        }
        if let Some((text, after)) = quoted(self.rest()) {
            TextPart::push_literal(parts, text);
            self.at = self.literal.text.len() - after.len();
            return Some(());
        }
        let before = self.context.report.failures();
        let inner = self.parts(depth)?;
        if self.rest().is_empty() {
            let help = format!("close it with `}}}}`, or, {LITERAL_BRACES}");
            return self.fail(Diagnostic::new("this `{{` is never closed", &opening()).help(help));
        }
        self.at += 2;
        if self.context.report.failures() == before {
            let span = self.literal.span_of(start..self.at);
            self.context.report.charge(size_of::<TextPart>(), &span)?;
            let mut inner = Text { parts: inner, span };
            let repeated = strip_dots(&mut inner.parts).then(|| inner.span.clone());
            if let Some(span) = repeated.as_ref().filter(|_| depth > 1) {
                let error = Diagnostic::new("a name cannot be repeated", span);
                return self.fail(error.help("put the `...` in the outermost braces"));
            }
            if let Some(part) = self.meaning(inner) {
                self.repeats
                    .extend(repeated.map(|span| (parts.len(), span)));
                parts.push(part);
            }
        }
        (!self.context.report.stopped()).then_some(())
    }

    fn meaning(&self, inner: Text) -> Option<TextPart> {
        self.context.report.ok(one_word_each(&inner))?;
        let Text { parts, span } = inner.flatten();
        let (head, tail) = match parts.as_slice() {
            [TextPart::Literal(head), tail @ ..] => (head.trim_start(), tail),
            tail => ("", tail),
        };
        let head = if tail.is_empty() {
            head.trim_end()
        } else {
            head
        };
        let is_label = head.starts_with(':') || head.starts_with("//");
        let slash = head
            .find(':')
            .and_then(|colon| Some(colon + head[colon..].find('/')?));
        match (slash, tail) {
            (Some(slash), _) if is_label => {
                let mut parts = Vec::new();
                TextPart::push_literal(&mut parts, &head[slash + 1..]);
                parts.extend_from_slice(tail);
                self.output(
                    &head[..slash],
                    Some(Text {
                        parts,
                        span: span.clone(),
                    }),
                    &span,
                )
            }
            (_, []) if is_label => self.output(head, None, &span),
            (_, []) => self.named(head, &span),
            _ => {
                let message =
                    "this name is made of something that is known only when the action runs";
                self.fail(
                    Diagnostic::new(message, &span).help("only variables can be part of a name"),
                )
            }
        }
    }

    fn output(&self, label: &str, glob: Option<Text>, span: &Span) -> Option<TextPart> {
        let label =
            Label::parse(label, self.context.package).map_err(|why| Diagnostic::new(why, span));
        let glob = glob.filter(|glob| !glob.parts.is_empty());
        let glob = glob
            .map(|glob| crate::path::confined(glob, "that target's outputs"))
            .transpose();
        match (label, glob) {
            (Ok(label), Ok(glob)) => {
                Some(TextPart::Placeholder(Placeholder::Output { label, glob }))
            }
            (Err(error), _) | (_, Err(error)) => self.fail(error),
        }
    }

    fn named(&self, word: &str, span: &Span) -> Option<TextPart> {
        let mut part = self.look_up(word, span)?;
        self.context.git.inspect(|git| git.fill(&mut part, span));
        Some(part)
    }

    fn look_up(&self, word: &str, span: &Span) -> Option<TextPart> {
        let ValueContext { scope, report, .. } = self.context;
        if let Some((_, placeholder)) = BUILT_IN.iter().find(|(name, _)| *name == word) {
            return Some(TextPart::Placeholder(placeholder.clone()));
        }
        if let Some(variable) = scope.get(word) {
            match &variable.state {
                VariableState::Ready => {}
                VariableState::Broken => {
                    report.fail();
                    return None;
                }
                VariableState::Later(declared) => {
                    let error =
                        Diagnostic::new(format!("`{word}` is used before it has a value"), span);
                    return self.fail(
                        error
                            .related(declared, "declared here")
                            .help("a `let` can use only those above it"),
                    );
                }
            }
            report.charge(variable.bytes, span)?;
            return Some(TextPart::Variable {
                name: word.into(),
                words: variable.words.clone(),
            });
        }
        if let Some((alias, attribute)) = word.rsplit_once('.')
            && alias.split('.').chain([attribute]).all(name::is_word)
        {
            return Some(TextPart::Placeholder(Placeholder::Board {
                alias: alias.into(),
                attribute: attribute.into(),
            }));
        }
        if !name::is_word(word) {
            let message = format!("`{{{{{word}}}}}` is neither a variable nor a target");
            let help = format!("a target's outputs are {{{{:name/file}}}}; {LITERAL_BRACES}");
            return self.fail(Diagnostic::new(message, span).help(help));
        }
        if self.context.in_script {
            return Some(TextPart::Placeholder(Placeholder::Recorded(word.into())));
        }
        let help =
            format!("declare it with `let {word} \"…\"`, or write {{{{:{word}}}}} for a target");
        let known = BUILT_IN
            .iter()
            .map(|(name, _)| *name)
            .chain(scope.names().take(limits::SUGGESTIONS));
        self.fail(
            Diagnostic::new(format!("unknown variable `{word}`"), span)
                .help(help)
                .suggest(word, known),
        )
    }
}

/// Refuses a list in a text that is to be a name.
pub(crate) fn one_word_each(name: &Text) -> Result<(), Diagnostic> {
    let mut variables = name.variables().into_iter();
    let Some((list, words)) = variables.find(|(_, words)| words.len() != 1) else {
        return Ok(());
    };
    let message = format!("`{list}` has {} words, but a name is one word", words.len());
    Err(Diagnostic::new(message, &name.span).help("use a `matrix` to get one target for each word"))
}

/// Removes a closing `...`, unless it is that of a pattern such as `//pkg/...`.
fn strip_dots(parts: &mut [TextPart]) -> bool {
    let Some(TextPart::Literal(text)) = parts.last_mut() else {
        return false;
    };
    let stripped = text.trim_end().strip_suffix("...");
    let kept = stripped.filter(|it| !it.ends_with('/')).map(str::len);
    kept.inspect(|&len| text.truncate(len)).is_some()
}

/// Splits `"text"}}after`.
fn quoted(inside: &str) -> Option<(&str, &str)> {
    let (text, after) = inside.trim_start().strip_prefix('"')?.split_once('"')?;
    Some((text, after.trim_start().strip_prefix("}}")?))
}
