//! Makefile-style dependency lists, as compilers write them.

use graph_action::{ActionError, ErrorContext};
use std::fs;
use std::path::Path;

const LARGEST: u64 = 64 << 20;

/// The files that the depfile at `path` lists. `name` is for messages.
pub(crate) fn read(path: &Path, name: &str) -> Result<Vec<String>, ActionError> {
    let unreadable =
        |problem: String| ActionError::Failed(format!("the depfile `{name}` {problem}"));
    if fs::metadata(path)
        .cannot(format_args!("read `{name}`"))?
        .len()
        > LARGEST
    {
        return Err(unreadable(format!(
            "is larger than the limit of {} MB",
            LARGEST >> 20
        )));
    }
    let text =
        fs::read_to_string(path).map_err(|error| unreadable(format!("cannot be read: {error}")))?;
    prerequisites(&text)
        .map_err(|line| unreadable(format!("has no `target: files` on line {line}")))
}

/// The prerequisites of every rule. The error is the number of a line that is no rule.
fn prerequisites(text: &str) -> Result<Vec<String>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut found, mut word, mut line) = (Vec::new(), String::new(), 1);
    let (mut has_target, mut after_colon) = (false, false);
    let mut characters = text.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                let mut backslashes = 1;
                while characters.next_if_eq(&'\\').is_some() {
                    backslashes += 1;
                }
                // Backslashes escape each other only before a character that one could escape.
                let special = matches!(characters.peek(), Some(' ' | '\t' | '#' | ':' | '\n'));
                word.extend(std::iter::repeat_n(
                    '\\',
                    if special {
                        backslashes / 2
                    } else {
                        backslashes
                    },
                ));
                match characters.next_if(|_| special && backslashes % 2 == 1) {
                    Some('\n') => line += 1,
                    escaped => {
                        word.extend(escaped);
                        continue;
                    }
                }
            }
            '#' if word.is_empty() => while characters.next_if(|&next| next != '\n').is_some() {},
            ':' if !after_colon => {
                word.clear();
                after_colon = true;
            }
            ' ' | '\t' | '\n' => {}
            _ => {
                characters.next_if(|&next| (character, next) == ('$', '$'));
                word.push(character);
                continue;
            }
        }
        has_target |= !word.is_empty();
        let word = std::mem::take(&mut word);
        found.extend((after_colon && !word.is_empty() && word != "|").then_some(word));
        if character == '\n' {
            if has_target && !after_colon {
                return Err(line);
            }
            (has_target, after_colon, line) = (false, false, line + 1);
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::prerequisites;

    #[test]
    fn reads_what_compilers_write() {
        let cases: [(&str, &[&str]); 6] = [
            (
                "a.o: a.c \\\n  a.h\\\n b.h\n\na.h:\n",
                &["a.c", "a.h", "b.h"],
            ),
            ("\u{feff}a.o b.o : a.c \\\r\n 头.h\r\n", &["a.c", "头.h"]),
            (
                r"a.o: with\ space.h cost$$.h num\#1.h c:d.h back\slash.h",
                &[
                    "with space.h",
                    "cost$.h",
                    "num#1.h",
                    "c:d.h",
                    r"back\slash.h",
                ],
            ),
            (r"a\:b.o: two\\ three\\\ four", &[r"two\", r"three\ four"]),
            (
                "# env-dep:X=1\nlib.rlib: lib.rs | order\n",
                &["lib.rs", "order"],
            ),
            ("", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(prerequisites(text).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_line_that_is_no_rule_is_refused() {
        assert_eq!(prerequisites("a.o: a.c \\\n a.h\nb.h\n"), Err(3));
    }

    #[test]
    fn any_name_survives_escaping() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mut name = || {
                (0..random.usize(1..8))
                    .map(|_| random.choice(['a', ' ', '#', '$', ':', '字', '/']).unwrap())
                    .collect::<String>()
            };
            let names = [name(), name()];
            let escaped = names.clone().map(|name| {
                name.replace(' ', "\\ ")
                    .replace('#', "\\#")
                    .replace('$', "$$")
            });
            assert_eq!(
                prerequisites(&format!("x: {}", escaped.join(" \\\n "))).unwrap(),
                names
            );
        }
    }
}
