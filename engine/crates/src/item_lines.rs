//! Where the items of a Rust source lie, and where their lines break.

use crate::lexer::{RustLexer, RustToken};

/// A function, type, constant or macro call of several lines.
#[derive(Debug, PartialEq, Eq)]
pub struct ItemLines {
    /// Its first line and its last, from 0.
    pub lines: [usize; 2],
    /// Where each line after the first begins, from the item's start.
    pub line_starts: Vec<usize>,
}

/// Where the items begin that have not ended, within one pair of brackets.
#[derive(Default)]
struct Open {
    /// The macro call that these brackets are of.
    call: Option<usize>,
    /// One that a block may end.
    item: Option<usize>,
    /// One that only `;` ends.
    value: Option<usize>,
}

/// Every such item, and some ranges that only look like one.
pub fn item_lines(source: &[u8]) -> Vec<ItemLines> {
    let starts = Vec::from_iter(memchr::memchr_iter(b'\n', source).map(|at| at + 1));
    let item = |(start, end): (usize, usize)| {
        let [first, last] = [start, end].map(|at| starts.partition_point(|it| *it < at));
        (first < last).then(|| ItemLines {
            lines: [first, last],
            line_starts: Vec::from_iter(starts[first..last].iter().map(|it| it - start)),
        })
    };
    ranges(source).into_iter().filter_map(item).collect()
}

/// From the end of each item's keyword to its own end.
fn ranges(source: &[u8]) -> Vec<(usize, usize)> {
    let (mut tokens, mut found) = (RustLexer(source), Vec::new());
    let (mut open, mut around, mut mark) = (Open::default(), Vec::new(), None);
    while let Some(token) = tokens.next() {
        let at = source.len() - tokens.0.len();
        let mut end = |start: Option<usize>| found.extend(start.map(|start| (start, at)));
        match token {
            RustToken::Word(b"fn" | b"struct" | b"enum" | b"union")
                if matches!(tokens.clone().next(), Some(RustToken::Word(_))) =>
            {
                (open.item, open.value) = (Some(at), None);
            }
            // After these, it is a part of a type or a parameter.
            RustToken::Word(b"const" | b"static")
                if !matches!(mark, Some(b'\'' | b'*' | b'<' | b',')) =>
            {
                open.value.get_or_insert(at);
            }
            RustToken::Mark(b';') => [open.item.take(), open.value.take()]
                .into_iter()
                .for_each(end),
            RustToken::Mark(b'(' | b'[' | b'{') => {
                around.push(std::mem::take(&mut open));
                open.call = (mark == Some(b'!')).then_some(at);
            }
            RustToken::Mark(close @ (b')' | b']' | b'}')) => {
                end(open.call);
                open = around.pop().unwrap_or_default();
                end(open.item.take_if(|_| close == b'}'));
            }
            _ => {}
        }
        mark = match token {
            RustToken::Mark(mark) => Some(mark),
            _ => None,
        };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::item_lines;

    #[test]
    fn finds_each_item_of_several_lines() {
        for (source, lines) in [
            ("fn a() {}\nfn b(\n) -> [u8; 1] {\n'}' }", &[[1, 3]][..]),
            (
                "impl<const N: u8> A for &'static B {\nconst fn a() {\n}\n}\nconst C: fn() =\n|| {};",
                &[[1, 2], [4, 5]],
            ),
            ("static A: *const u8 = if b {\n1 } else {\n2 };", &[[0, 2]]),
            (
                "struct A(\nu8);\nm! {\nfn a() { // }\n}\n}",
                &[[0, 1], [3, 4], [2, 5]],
            ),
            ("}\n)\n;fn a {", &[]),
        ] {
            let found = item_lines(source.as_bytes()).into_iter().map(|it| it.lines);
            assert_eq!(Vec::from_iter(found), lines, "{source}");
        }
    }
}
