//! Arranges tokens into nodes.

mod cursor;

use super::literal::literal;
use super::source::SourceText;
use super::tokens::{KdlToken, TokenKind, tokens};
use crate::tree::{Literal, LiteralKind, Node, Property};
use crate::{Diagnostic, limits};
use std::collections::HashMap;

/// A nameless node whose children are the file's nodes.
pub(super) fn parse(source: &SourceText<'_>) -> Result<Node, Vec<Diagnostic>> {
    let mut parser = Parser {
        source,
        tokens: tokens(source),
        next: None,
        end: 0,
        nodes: Vec::new(),
        args: Vec::new(),
        errors: Vec::new(),
        stopped: false,
    };
    parser.advance();
    let mut children = parser.nodes(0);
    while let Some(close) = parser.eat(TokenKind::Close) {
        if parser.errors.is_empty() {
            parser.report(source.error(
                close.range(),
                "this `}` closes nothing",
                "remove it, or add the `{` above",
            ));
        }
        children.extend(parser.nodes(0));
    }
    if parser.errors.is_empty() {
        Ok(Node {
            children,
            span: source.span(0..0),
            ..Node::default()
        })
    } else {
        Err(parser.errors)
    }
}

struct Parser<'a, I> {
    source: &'a SourceText<'a>,
    tokens: I,
    /// Never a comment or a continuation.
    next: Option<KdlToken<'a>>,
    /// Where the token before `next` ends.
    end: usize,
    /// Those of the blocks and nodes that are open. Each takes its own when it ends, and so needs
    /// no spare room.
    nodes: Vec<Node>,
    args: Vec<Literal>,
    errors: Vec<Diagnostic>,
    stopped: bool,
}

impl<'a, I: Iterator<Item = Result<KdlToken<'a>, Diagnostic>>> Parser<'a, I> {
    /// Up to a `}` or the end of the file.
    fn nodes(&mut self, depth: usize) -> Vec<Node> {
        let first = self.nodes.len();
        while !matches!(self.kind(), None | Some(TokenKind::Close)) {
            if self
                .eat(TokenKind::Newline)
                .or_else(|| self.eat(TokenKind::Semicolon))
                .is_some()
            {
                continue;
            }
            match self.node(depth) {
                Ok(node) => self.nodes.extend(node),
                Err(error) => {
                    self.report(error);
                    self.recover(depth);
                }
            }
        }
        match depth {
            0 => std::mem::take(&mut self.nodes),
            _ => self.nodes.drain(first..).collect(),
        }
    }

    /// Passes over the rest of a faulty node, but still reads its children.
    fn recover(&mut self, depth: usize) {
        while !matches!(
            self.kind(),
            None | Some(TokenKind::Newline | TokenKind::Close)
        ) {
            match self.eat(TokenKind::Open) {
                Some(open) if self.kind() == Some(TokenKind::Newline) => {
                    drop(self.block(open, depth))
                }
                Some(_) => {
                    // On one line, these may well be the braces of an unquoted `{{name}}`.
                    let mut open = 1;
                    while open > 0 && !matches!(self.kind(), None | Some(TokenKind::Newline)) {
                        open += i32::from(self.kind() == Some(TokenKind::Open))
                            - i32::from(self.kind() == Some(TokenKind::Close));
                        self.advance();
                    }
                }
                None => drop(self.advance()),
            }
        }
    }

    /// Whether what follows is commented out.
    fn slashdash(&mut self) -> Result<bool, Diagnostic> {
        let Some(slashdash) = self.eat(TokenKind::Slashdash) else {
            return Ok(false);
        };
        while self.eat(TokenKind::Newline).is_some() {}
        match self.kind() {
            Some(TokenKind::Word | TokenKind::Quoted | TokenKind::Open) => Ok(true),
            _ => self.fail(
                slashdash.range(),
                "this `/-` comments out nothing",
                "remove it",
            ),
        }
    }

    /// Gives nothing for a node that is commented out.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        let commented = self.slashdash()?;
        let Literal {
            text: name, span, ..
        } = self.name()?;
        let mut node = Node {
            name,
            span,
            ..Node::default()
        };
        let (first, mut has_block) = (self.args.len(), false);
        while !matches!(
            self.kind(),
            None | Some(TokenKind::Newline | TokenKind::Semicolon | TokenKind::Close)
        ) {
            let (spaced, commented) = (
                self.next.is_some_and(|next| next.start > self.end),
                self.slashdash()?,
            );
            let Some(next) = self.next else { break };
            if next.kind == TokenKind::Open && self.source.text[next.start..].starts_with("{{") {
                return self.fail(
                    next.start..next.start + 2,
                    "`{{ }}` needs quotes around it",
                    "write \"{{name}}\"",
                );
            } else if has_block && !(commented && next.kind == TokenKind::Open) {
                return self.fail(
                    next.range(),
                    "nothing may follow a node's `}`",
                    "begin a new line, or put `;` before this",
                );
            } else if let Some(open) = self.eat(TokenKind::Open) {
                let children = self.block(open, depth);
                if !commented {
                    (node.children, has_block) = (children, true);
                }
            } else if commented {
                self.entry(&mut Vec::new(), true)?;
            } else {
                let arg = self.entry(&mut node.props, spaced)?;
                self.args.extend(arg);
            }
        }
        node.args = self.args.drain(first..).collect();
        node.props.shrink_to_fit();
        if node.props.len() > 1 {
            self.check_properties(&node);
        }
        Ok((!commented).then_some(node))
    }

    fn name(&mut self) -> Result<Literal, Diagnostic> {
        if let Some(open) = self.next.filter(|next| next.kind == TokenKind::Open) {
            return self.fail(
                open.range(),
                "this `{` belongs to no node",
                "put it at the end of the node's line",
            );
        }
        let name = self.value()?;
        self.check_name(name)
    }

    fn check_name(&self, name: Literal) -> Result<Literal, Diagnostic> {
        if matches!(name.kind, LiteralKind::Number | LiteralKind::Keyword) {
            let error = Diagnostic::new(
                format!("a name is needed here, not `{}`", name.text),
                &name.span,
            );
            return Err(error.help("to go on with the line above, end that with `\\`"));
        }
        Ok(name)
    }

    fn value(&mut self) -> Result<Literal, Diagnostic> {
        match self.next {
            Some(token) if matches!(token.kind, TokenKind::Word | TokenKind::Quoted) => {
                self.advance();
                literal(token, self.source)
            }
            Some(token) if token.kind == TokenKind::Equals => self.fail(
                token.range(),
                "this `=` follows no property's name",
                "a setting takes its values without one, as in `let cc \"gcc\"`",
            ),
            _ => self.fail(
                self.end.saturating_sub(1)..self.end,
                "a value must follow this `=`",
                "write it in quotes, as in name=\"value\"",
            ),
        }
    }

    /// Gives an argument, or adds a property.
    fn entry(
        &mut self,
        props: &mut Vec<Property>,
        spaced: bool,
    ) -> Result<Option<Literal>, Diagnostic> {
        let value = self.value()?;
        if !spaced {
            let help = "for a quote inside a string, write \\\", or use a raw string, #\"…\"#";
            return Err(Diagnostic::new("a space is missing before this", &value.span).help(help));
        }
        if self.eat(TokenKind::Equals).is_none() {
            return Ok(Some(value));
        }
        let Literal {
            text: name, span, ..
        } = self.check_name(value)?;
        let value = self.value()?;
        props.push(Property { name, span, value });
        Ok(None)
    }

    /// KDL lets the last of two win, which would hide a mistake.
    fn check_properties(&mut self, node: &Node) {
        let mut seen = HashMap::new();
        for Property { name, span, .. } in &node.props {
            if let Some(first) = seen.insert(name, span) {
                let error = Diagnostic::new(format!("`{name}=` is given twice"), span);
                self.report(error.related(first, "first here").help("keep one of them"));
            }
        }
    }

    /// After `{`.
    fn block(&mut self, open: KdlToken<'_>, depth: usize) -> Vec<Node> {
        if depth >= limits::NESTING {
            let message = format!("blocks nest over {} deep", limits::NESTING);
            self.report(
                self.source
                    .error(open.range(), message, "look for a missing `}` above"),
            );
            (self.stopped, self.next) = (true, None);
        }
        let children = self.nodes(depth + 1);
        // After another mistake, braces are likely miscounted.
        if self.eat(TokenKind::Close).is_none() && self.errors.is_empty() {
            self.report(self.source.error(
                open.range(),
                "this `{` is never closed",
                "add a `}` where the block ends",
            ));
        }
        children
    }
}
