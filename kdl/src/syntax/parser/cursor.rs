//! Steps from one token that means something to the next.

use super::Parser;
use crate::syntax::tokens::{KdlToken, TokenKind};
use crate::{Diagnostic, limits};
use std::ops::Range;

impl<'a, I: Iterator<Item = Result<KdlToken<'a>, Diagnostic>>> Parser<'a, I> {
    pub(super) fn report(&mut self, error: Diagnostic) {
        if !self.stopped {
            self.errors.push(error);
            self.stopped = self.errors.len() >= limits::ERRORS;
        }
    }

    pub(super) fn fail<T>(
        &self,
        range: Range<usize>,
        message: &str,
        help: &str,
    ) -> Result<T, Diagnostic> {
        Err(self.source.error(range, message, help))
    }

    pub(super) fn advance(&mut self) -> Option<KdlToken<'a>> {
        let taken = self.next.take();
        self.end = taken.map_or(self.end, |token| token.range().end);
        let mut continuation: Option<KdlToken<'_>> = None;
        while !self.stopped && self.next.is_none() {
            let token = match self.tokens.next() {
                None => break,
                Some(Ok(token)) => token,
                Some(Err(error)) => {
                    self.report(error);
                    self.stopped = true;
                    break;
                }
            };
            match (token.kind, continuation) {
                (TokenKind::LineComment | TokenKind::BlockComment, _) => {}
                (TokenKind::Newline, Some(_)) => continuation = None,
                (TokenKind::Continuation, None) => continuation = Some(token),
                (_, None) => self.next = Some(token),
                (_, Some(backslash)) => {
                    self.report(self.source.error(
                        backslash.range(),
                        "outside a string, `\\` can only end a line",
                        "put the text in quotes, and part folders with `/`",
                    ));
                    self.next = Some(token);
                }
            }
        }
        taken
    }

    #[inline]
    pub(super) fn kind(&self) -> Option<TokenKind> {
        self.next.map(|token| token.kind)
    }

    #[inline]
    pub(super) fn eat(&mut self, kind: TokenKind) -> Option<KdlToken<'a>> {
        (self.kind() == Some(kind)).then(|| self.advance())?
    }
}
