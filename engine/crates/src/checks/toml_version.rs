//! What TOML 1.1 allows and 1.0 does not. An older Cargo refuses it, whatever it means.

use super::Doubts;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

pub(super) fn toml_doubts(bytes: &[u8], doubts: &mut Doubts) {
    if needs_1_1(&String::from_utf8_lossy(bytes)) {
        doubts.add(&"TOML 1.1");
    }
}

fn needs_1_1(text: &str) -> bool {
    let (mut open, mut last) = (Vec::new(), TokenKind::Eof);
    let tokens = Source::new(text).lex();
    let mut tokens = tokens.filter(|it| it.kind() != TokenKind::Whitespace);
    tokens.any(|token| {
        let (kind, raw) = (
            token.kind(),
            &text[token.span().start()..token.span().end()],
        );
        let before = std::mem::replace(&mut last, kind);
        match kind {
            TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => open.push(kind),
            TokenKind::RightCurlyBracket | TokenKind::RightSquareBracket => _ = open.pop(),
            _ => {}
        }
        match kind {
            TokenKind::Newline => open.last() == Some(&TokenKind::LeftCurlyBracket),
            TokenKind::RightCurlyBracket => before == TokenKind::Comma,
            TokenKind::BasicString | TokenKind::MlBasicString => {
                (raw.split(r"\\")).any(|it| it.contains(r"\e") || it.contains(r"\x"))
            }
            // A time may now lack its seconds.
            TokenKind::Atom => raw
                .find(':')
                .is_some_and(|at| raw.as_bytes().get(at + 3) != Some(&b':')),
            _ => false,
        }
    })
}

#[test]
fn only_the_new_syntax_counts() {
    for old in [
        "a = { b = [\n1,\n] }\n",
        r#"a = "\\x" # {,}"#,
        r"a = '\e'",
        "a = 07:32:00",
    ] {
        assert!(!needs_1_1(old), "{old}");
    }
    for new in [
        "a = { b = 1, }",
        "a = {\nb = 1 }",
        r#"a = "\\\x41""#,
        "a = 07:32",
    ] {
        assert!(needs_1_1(new), "{new}");
    }
}
