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

    #[test]
    fn dotted_numbers_compare_as_numbers_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [left, right] = [(); 2].map(|()| [(); 3].map(|()| random.u8(..12)));
            let pieces = ["-", "rc", "é", "٣", "²", " ", "v"];
            let tail: String = (0..4).filter_map(|_| random.choice(pieces)).collect();
            let text = |[a, b, c]: [u8; 3]| format!("{a}.{b:02}.{c}{tail}");
            assert_eq!(
                compare(&text(left), &text(right)),
                left.cmp(&right),
                "{left:?} {right:?} {tail}"
            );
        }
    }
}
