//! The text and the place of each error.

use crate::read;
use graph_kdl::Span;

/// The line of a span, and a second line that marks it.
fn excerpt(source: &str, span: &Span, mark: &str) -> String {
    let start = source[..span.start]
        .rfind('\n')
        .map_or(0, |newline| newline + 1);
    let line = source[start..].lines().next().unwrap_or_default();
    let indent = " ".repeat(source[start..span.start].chars().count());
    let width = source[span.start..span.start + span.len]
        .lines()
        .next()
        .unwrap_or(" ")
        .chars()
        .count();
    format!("  | {line}\n  | {indent}{}", mark.repeat(width))
}

/// `mistakes.kdl` holds several files, each after a line of `// ===`.
#[test]
fn every_mistake_has_its_place_and_cure() {
    let mut all = String::new();
    for case in include_str!("mistakes.kdl").split("// ===").skip(1) {
        let (title, source) = case.split_once('\n').unwrap();
        all += &format!("==={title}\n");
        for error in read(source).expect_err(source) {
            all += &format!("{error}\n{}\n", excerpt(source, &error.span, "^"));
            for (span, note) in &error.related {
                all += &format!("{} {note}\n", excerpt(source, span, "-"));
            }
            all.extend(error.help.map(|help| format!("  help: {help}\n")));
        }
        all.push('\n');
    }
    insta::assert_snapshot!(all);
}
