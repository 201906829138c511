//! From the text of an expression to its terms.

#[cfg(test)]
mod tests;

use crate::EXPRESSION;
use crate::expression::{
    Chain, Direction, Expression, FileTerm, Operator, Query, TargetTerm, everything,
};
use graph_kdl::{Diagnostic, Kind, Pattern, Span, Spanned};

const DEEPEST: usize = 64;

/// Each function, as it is called.
const FUNCTIONS: [(&str, &str); 9] = [
    ("deps", "`deps(TARGETS)` or `deps(TARGETS, DEPTH)`"),
    ("rdeps", "`rdeps(TARGETS)` or `rdeps(TARGETS, DEPTH)`"),
    ("path", "`path(FROM, TO)`"),
    ("kind", "`kind(KIND)` or `kind(KIND, TARGETS)`"),
    ("tag", "`tag(TAG)` or `tag(TAG, TARGETS)`"),
    ("needs", "`needs(RESOURCE)`"),
    ("owners", "`owners(FILES)`"),
    ("inputs", "`inputs(TARGETS)`"),
    ("affected", "`affected(REF)`"),
];

type Parsed<T> = Result<T, Diagnostic>;

impl Query {
    /// The places of its mistakes are in `text`, under the name [`EXPRESSION`].
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let mut parser = QueryParser {
            text,
            at: 0,
            depth: 0,
            follows_edges: false,
        };
        // The first term decides what the whole is a set of.
        let first = text.trim_start_matches(|c: char| c == '(' || c.is_whitespace());
        let root = match first.strip_prefix("inputs").map(str::trim_start) {
            Some(rest) if rest.starts_with('(') => {
                Expression::Files(parser.chain(QueryParser::files)?)
            }
            _ => Expression::Targets(parser.chain(QueryParser::targets)?),
        };
        match parser.peek() {
            None => Ok(Self {
                root,
                follows_edges: parser.follows_edges,
            }),
            Some(')') => Err(parser.error("this `)` closes nothing").help("remove it")),
            Some(_) => Err(parser
                .error("expected an operator")
                .help("join sets with `+`, `-` or `^`")),
        }
    }
}

struct QueryParser<'t> {
    text: &'t str,
    at: usize,
    depth: usize,
    follows_edges: bool,
}

impl QueryParser<'_> {
    fn chain<Term>(&mut self, term: fn(&mut Self) -> Parsed<Term>) -> Parsed<Chain<Term>> {
        if self.depth > DEEPEST {
            return Err(self.error(format!("this is nested more than {DEEPEST} deep")));
        }
        self.depth += 1;
        let mut chain = vec![(Operator::Union, term(self)?)];
        loop {
            let operator = match self.peek() {
                Some('+') => Operator::Union,
                Some('-') => Operator::Difference,
                Some('^') => Operator::Intersection,
                _ => break,
            };
            self.at += 1;
            chain.push((operator, term(self)?));
        }
        self.depth -= 1;
        Ok(chain)
    }

    fn targets(&mut self) -> Parsed<TargetTerm> {
        if self.peek() == Some('(') {
            return self.bracketed(|parser| parser.chain(Self::targets).map(TargetTerm::Nested));
        }
        let word = self.word("a target, a pattern or a function", "^")?;
        if self.peek() != Some('(') {
            return pattern(word).map(TargetTerm::Pattern);
        }
        self.follows_edges |= matches!(&*word.value, "deps" | "rdeps" | "path");
        self.call(&word, |parser| {
            Ok(match &*word.value {
                "deps" => parser.reach(Direction::Dependencies)?,
                "rdeps" => parser.reach(Direction::Dependents)?,
                "path" => {
                    let from = parser.chain(Self::targets)?;
                    parser.expect(',')?;
                    TargetTerm::Path(from, parser.chain(Self::targets)?)
                }
                "kind" => TargetTerm::Kind(kind(&parser.word("a kind", "")?)?, parser.within()?),
                "tag" => TargetTerm::Tag(parser.word("a tag", "")?.value, parser.within()?),
                "needs" => TargetTerm::Needs(parser.word("a resource or a pool", "")?.value),
                "owners" => TargetTerm::Owners(parser.chain(Self::files)?),
                "affected" => TargetTerm::Affected(parser.word("a branch or a commit", "")?),
                _ => return Err(wrong_set(&word, "files", "targets", "owners")),
            })
        })
    }

    fn files(&mut self) -> Parsed<FileTerm> {
        if self.peek() == Some('(') {
            return self.bracketed(|parser| parser.chain(Self::files).map(FileTerm::Nested));
        }
        let word = self.word("a file, a glob or `inputs(…)`", "^")?;
        if self.peek() != Some('(') {
            return match word.value.starts_with("//") {
                true => Err(wrong_set(&word, "targets", "files", "inputs")),
                false => Ok(FileTerm::Glob(word)),
            };
        }
        self.call(&word, |parser| match &*word.value {
            "inputs" => parser.chain(Self::targets).map(FileTerm::Inputs),
            _ => Err(wrong_set(&word, "targets", "files", "inputs")),
        })
    }

    /// A mistake in the arguments that has no cure of its own gets the function's usage.
    fn call<T>(
        &mut self,
        name: &Spanned<String>,
        arguments: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let Some((_, usage)) = FUNCTIONS.iter().find(|(known, _)| *known == name.value) else {
            let names = FUNCTIONS.map(|(name, _)| name);
            let message = format!("there is no function `{}`", name.value);
            return Err(Diagnostic::new(message, &name.span)
                .help(format!("the functions are {}", names.join(", ")))
                .suggest(&name.value, names));
        };
        self.bracketed(arguments)
            .map_err(|mistake| match mistake.help {
                Some(_) => mistake,
                None => mistake.help(format!("write {usage}")),
            })
    }

    fn bracketed<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let opened = self.span(self.at, 1);
        self.at += 1;
        let value = inner(self)?;
        self.expect(')')
            .map_err(|mistake| mistake.related(&opened, "to close this"))?;
        Ok(value)
    }

    fn reach(&mut self, direction: Direction) -> Parsed<TargetTerm> {
        let from = self.chain(Self::targets)?;
        if !self.eat(',') {
            return Ok(TargetTerm::Reach(direction, from, usize::MAX));
        }
        let Spanned { value, span } = self.word("a depth", "")?;
        let depth = value.parse().map_err(|_| {
            Diagnostic::new(format!("a depth is a whole number, not `{value}`"), &span)
                .help("to keep to some targets, use `^`, as in `rdeps(//lib:core) ^ //apps/...`")
        })?;
        Ok(TargetTerm::Reach(direction, from, depth))
    }

    /// The optional last argument of a filter.
    fn within(&mut self) -> Parsed<Chain<TargetTerm>> {
        match self.eat(',') {
            true => self.chain(Self::targets),
            false => Ok(vec![(Operator::Union, TargetTerm::Pattern(everything()))]),
        }
    }

    /// Quoted, or up to a space, a bracket, a comma or one of `ends`.
    fn word(&mut self, what: &str, ends: &str) -> Parsed<Spanned<String>> {
        let first = self.peek();
        let rest = &self.text[self.at..];
        let (value, len) = match first {
            Some(quote @ ('"' | '\'')) => {
                let unclosed = || self.error("this quotation mark is never closed");
                let (value, _) = rest[1..].split_once(quote).ok_or_else(unclosed)?;
                (value, value.len() + 2)
            }
            Some('+' | '-') => ("", 0),
            _ => {
                let is_end = |c: char| c.is_whitespace() || "(),".contains(c) || ends.contains(c);
                let len = rest.find(is_end).unwrap_or(rest.len());
                (&rest[..len], len)
            }
        };
        if value.is_empty() {
            return Err(self.error(format!("expected {what}")));
        }
        let span = self.span(self.at, len);
        self.at += len;
        let value = value.to_owned();
        Ok(Spanned { value, span })
    }

    /// The next character that is no space.
    fn peek(&mut self) -> Option<char> {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest.chars().next()
    }

    fn eat(&mut self, sign: char) -> bool {
        let is_next = self.peek() == Some(sign);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, sign: char) -> Parsed<()> {
        match self.eat(sign) {
            true => Ok(()),
            false => Err(self.error(format!("expected `{sign}`"))),
        }
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message, &self.span(self.at, 0))
    }

    fn span(&self, start: usize, len: usize) -> Span {
        let file = Some(EXPRESSION.into());
        Span { file, start, len }
    }
}

fn pattern(Spanned { value, span }: Spanned<String>) -> Parsed<Spanned<Pattern>> {
    let problem = match Pattern::parse(&value, None) {
        Ok(value) => return Ok(Spanned { value, span }),
        Err(problem) => problem,
    };
    let help = if ["+/", "-/", "+:", "-:"].iter().any(|it| value.contains(it)) {
        "put spaces around `+` and `-`, since names may hold them".to_owned()
    } else if value.contains('/') && !value.contains(':') && !value.ends_with("...") {
        format!("for the targets that read a file, write `owners({value})`")
    } else {
        "a pattern is `//package:name`, `//package:*`, `//package/...` or a target's name".into()
    };
    Err(Diagnostic::new(problem, &span).help(help))
}

fn kind(word: &Spanned<String>) -> Parsed<Kind> {
    Kind::named(&word.value).ok_or_else(|| {
        let names = Kind::ALL.map(Kind::name);
        Diagnostic::new(format!("there is no kind `{}`", word.value), &word.span)
            .help(format!("the kinds are {}", names.join(", ")))
            .suggest(&word.value, names)
    })
}

fn wrong_set(word: &Spanned<String>, found: &str, needed: &str, bridge: &str) -> Diagnostic {
    let message = format!(
        "`{}` gives {found}, but {needed} are needed here",
        word.value
    );
    Diagnostic::new(message, &word.span).help(format!("`{bridge}(…)` turns {found} into {needed}"))
}
