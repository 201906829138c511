//! No input panics, and every error points into its file.

use crate::{SAMPLE, jumble, only_target, read};
use graph_kdl::format;

/// Whether it was accepted.
fn survives(source: &str) -> bool {
    let _ = format("graph.kdl", source.as_bytes());
    let errors = read(source).err();
    for error in errors.iter().flatten() {
        for span in error
            .related
            .iter()
            .map(|(span, _)| span)
            .chain([&error.span])
        {
            assert!(
                span.file.is_some() && source.get(span.start..span.start + span.len).is_some(),
                "{error} in {source}"
            );
        }
    }
    errors.is_none()
}

#[test]
fn braces() {
    let pieces = [
        "{{", "{{", "}}", "}}", "{", "}", "{{v}}", "{{:a/", "list", "out", "stem", ":", "//", "/",
        "..", "!", "\\\"", "é", " ", "a.b", "\\u{7b}", "*",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..10_000 {
        let setting = [
            "run \"x\"",
            "sh",
            "inputs",
            "outputs",
            "deps",
            "about",
            "timeout",
            "depfile",
        ][random.usize(..8)];
        let text = jumble(&mut random, &pieces, 7);
        accepted += usize::from(survives(&format!(
            "let v \"list\"; let list 1 2; test a {{ each \"*\"; run x; {setting} \"{text}\" }}"
        )));
    }
    assert!((1000..9000).contains(&accepted), "{accepted}");
}

#[test]
fn a_text_reads_back_as_it_is_displayed() {
    let pieces = ["{{\"{{\"}}", "}}", "{{out}}", "{{:a/*.{c,h}}}", "{", "a"];
    let text = |written: &str| {
        only_target(&format!("build a {{ sh ##\" {written}\"## }}"))
            .recipe
            .texts()[0]
            .clone()
    };
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let written = jumble(&mut random, &pieces, 5);
        if read(format!("build a {{ sh ##\" {written}\"## }}")).is_ok() {
            let (first, fill) = (text(&written), |placeholder: &_| {
                vec![format!("<{placeholder}>")]
            });
            assert_eq!(
                text(&first.to_string()[1..]).string(&fill),
                first.string(&fill),
                "{written}"
            );
        }
    }
}

#[test]
fn damaged_files() {
    let words: Vec<_> = SAMPLE.split_inclusive([' ', '\n', '"', '{', '=']).collect();
    let lines: Vec<_> = SAMPLE.split_inclusive('\n').collect();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(5), 0);
    for round in 0..3000 {
        let mut pieces = if round % 2 == 0 {
            words.clone()
        } else {
            lines.clone()
        };
        for _ in 0..random.usize(1..4) {
            let (from, to) = (random.usize(..pieces.len()), random.usize(..pieces.len()));
            match random.u8(..3) {
                0 => pieces.insert(to, pieces[from]),
                1 => pieces.swap(from, to),
                _ => drop(pieces.remove(from)),
            }
        }
        accepted += usize::from(survives(&pieces.concat()));
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}

#[test]
fn scripts_of_any_shape() {
    let pieces = [
        "{{v}}", "{{e}}", "'", "\"", "`", "\\", "$", "$(", "$((", "${", ")", "}", "<<", "<<-",
        "'E'", "E", "\n", "#", " ", "case ", "é",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..5000 {
        let script = jumble(&mut random, &pieces, 14);
        let quoted = script.escape_debug().to_string().replace("\\'", "'");
        let target = only_target(&format!(
            "let v \"; danger\"; let e; build a {{ sh \"{quoted}\" }}"
        ));
        let source = target.recipe.texts()[0].script(&|_| Vec::new());
        assert_eq!(
            source.matches("danger").count(),
            source.matches("='; danger'; ").count(),
            "{script}"
        );
    }
}
