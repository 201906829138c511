//! Where the items of a Rust source lie, and what decides the lines and columns in them.

use crate::lexer::{RustLexer, RustToken};
use std::collections::BTreeMap;

/// A function, type, constant or macro call.
#[derive(Debug, PartialEq, Eq)]
pub struct ItemLines<'s> {
    pub name: &'s [u8],
    /// The line of its origin, which is its keyword or the definition of its macro. Lines count from 0.
    pub origin: usize,
    /// The offsets of its start and end from the origin.
    pub offsets: [usize; 2],
    /// Its first line and its last.
    pub lines: [usize; 2],
    /// The offsets in it of the line breaks, and of the bytes that are not ASCII.
    pub breaks: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Start<'s> {
    name: &'s [u8],
    origin: usize,
    at: usize,
}

/// The items that have not ended, within one pair of brackets.
#[derive(Default)]
struct Open<'s> {
    /// The macro call that these brackets are of.
    call: Option<Start<'s>>,
    /// One that a block ends.
    item: Option<Start<'s>>,
    /// One that only `;` ends.
    value: Option<Start<'s>>,
    is_in_item: bool,
}

/// Every such item, and some ranges that only look like one.
pub fn item_lines(source: &[u8]) -> Vec<ItemLines<'_>> {
    let newlines = Vec::from_iter(memchr::memchr_iter(b'\n', source));
    let line = |at: usize| newlines.partition_point(|it| *it < at);
    let item = |(Start { name, origin, at }, end)| {
        let bytes = source[at..end].iter().zip(0..);
        let breaks = bytes.filter(|(byte, _)| **byte == b'\n' || !byte.is_ascii());
        ItemLines {
            name,
            origin: line(origin),
            offsets: [at - origin, end - origin],
            lines: [at, end].map(line),
            breaks: breaks.map(|it| it.1).collect(),
        }
    };
    ranges(source).into_iter().map(item).collect()
}

fn ranges(source: &[u8]) -> Vec<(Start<'_>, usize)> {
    use RustToken::{Mark, Word};
    let (mut tokens, mut found, mut macros) = (RustLexer(source), Vec::new(), BTreeMap::new());
    let (mut open, mut around, mut last) = (Open::default(), Vec::new(), [None, None]);
    while let Some(token) = tokens.next() {
        let at = source.len() - tokens.0.len();
        let mut end = |start: Option<_>| found.extend(start.map(|start| (start, at)));
        let name = || tokens.clone().find(|it| *it != Mark(b'$'));
        let start = |name, origin| Some(Start { name, origin, at });
        match (&last, &token) {
            ([Some(Word(b"macro_rules")), Some(Mark(b'!'))], Word(name)) => {
                macros.insert(*name, at);
            }
            (_, Word(b"fn" | b"struct" | b"enum" | b"union")) => {
                if let Some(Word(name)) = name() {
                    (open.item, open.value) = (start(name, at), None);
                }
            }
            // After these, it is a part of a type or a parameter.
            ([_, Some(Mark(b'\'' | b'*' | b'<' | b','))], Word(b"const" | b"static")) => {}
            (_, Word(b"const" | b"static")) => {
                if let Some(Word(name)) = name() {
                    open.value = open.value.or(start(name, at));
                }
            }
            (_, Mark(b';')) => [open.item.take(), open.value.take()]
                .into_iter()
                .for_each(end),
            (_, Mark(b'(' | b'[' | b'{')) => {
                let is_in_item = open.is_in_item || open.item.or(open.value).is_some();
                let call = match &last {
                    [Some(Word(name)), Some(Mark(b'!'))] => macros
                        .get(name)
                        .copied()
                        .or((!is_in_item).then_some(at))
                        .and_then(|origin| start(name, origin)),
                    _ => None,
                };
                let inner = Open {
                    call,
                    is_in_item,
                    ..Open::default()
                };
                around.push(std::mem::replace(&mut open, inner));
            }
            (_, Mark(close @ (b')' | b']' | b'}'))) => {
                let inner = std::mem::replace(&mut open, around.pop().unwrap_or_default());
                [inner.call, inner.item].into_iter().for_each(&mut end);
                // A block may also be a generic argument.
                let goes_on = || matches!(tokens.clone().next(), Some(Mark(b'>' | b',')));
                end(open.item.take_if(|_| *close == b'}' && !goes_on()));
            }
            _ => {}
        }
        last = [last[1].take(), Some(token)];
    }
    found
}

#[cfg(test)]
mod tests {
    use super::item_lines;

    #[test]
    fn finds_each_item_with_its_origin_and_its_lines() {
        for (source, lines) in [
            (
                "fn b(\n) -> [A<1, { 2 }>; 1] {\nm!('}') }",
                &[(0, [0, 2])][..],
            ),
            ("fn b() -> A<{ 1 }, { 2 }> where B: C, {\n}", &[(0, [0, 1])]),
            (
                "impl<const N: u8> A for &'static B {\nconst fn a() {\n}\n}\nconst C: fn() =\n|| {};",
                &[(1, [1, 2]), (4, [4, 5])],
            ),
            (
                "static A: *const u8 = if b {\n1 } else {\n2 };",
                &[(0, [0, 2])],
            ),
            ("m! {\nstruct A( // )\n);\n}", &[(1, [1, 2]), (0, [0, 3])]),
            (
                "macro_rules! m { () => {\nfn $a() {} } }\nm!();",
                &[(1, [1, 1]), (0, [2, 2])],
            ),
            ("}\n)\n;fn a {", &[]),
        ] {
            let found = item_lines(source.as_bytes()).into_iter();
            let found = Vec::from_iter(found.map(|it| (it.origin, it.lines)));
            assert_eq!(found, lines, "{source}");
        }
    }
}
