//! Attributes compared as versions: 2.10 is after 2.9, and 3.0-rc1 before 3.0.

use std::cmp::Ordering;

/// In ascending order, which puts a pre-release before its release and a patch level after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    PreRelease(&'a str),
    End,
    Word(&'a str),
    /// Digits without leading zeros, so a longer one is larger and none overflows.
    Number(usize, &'a str),
}

pub(super) fn compare(left: &str, right: &str) -> Ordering {
    pieces(left).cmp(&pieces(right))
}

/// The same text, or the same dotted number.
pub(super) fn same(left: &str, right: &str) -> bool {
    let dotted = |text: &str| {
        let mut numbers = without_prefix(text).split('.');
        numbers.all(|number| !number.is_empty() && number.bytes().all(|b| b.is_ascii_digit()))
    };
    left == right || dotted(left) && dotted(right) && compare(left, right).is_eq()
}

fn without_prefix(text: &str) -> &str {
    text.strip_prefix(['v', 'V'])
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        .unwrap_or(text)
}

fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = without_prefix(text);
    loop {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let numeric = rest.starts_with(|c: char| c.is_ascii_digit());
        let end = rest.find(|c: char| !c.is_alphanumeric() || c.is_ascii_digit() != numeric);
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        if numeric {
            let digits = word.trim_start_matches('0');
            pieces.push(Piece::Number(digits.len(), digits));
            continue;
        }
        while pieces.last() == Some(&Piece::Number(0, "")) {
            pieces.pop();
        }
        pieces.push(match word {
            "" => break,
            "alpha" | "beta" | "dev" | "pre" | "rc" => Piece::PreRelease(word),
            _ => Piece::Word(word),
        });
    }
    pieces.push(Piece::End);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_ascend() {
        let ascending = [
            "1.1.1",
            "1.1.1w",
            "2.9",
            "v2.9.1",
            "2.10",
            "3.0-beta",
            "3.0.0-rc2",
            "3.0-rc10",
            "3",
            "2026-03-01",
            "2026-10-01",
            "99999999999999999999999",
        ];
        for (index, earlier) in ascending.iter().enumerate() {
            for later in &ascending[index + 1..] {
                assert!(compare(earlier, later).is_lt(), "{earlier} < {later}");
            }
        }
    }

    #[test]
    fn only_dotted_numbers_have_several_spellings() {
        assert!(same("2.9", "v2.9.0"));
        assert!(!same("2.1", "2.10"));
        assert!(!same("usb0", "usb"));
    }
}
