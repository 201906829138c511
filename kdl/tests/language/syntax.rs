//! Files as people save them, the `kdl` crate as the oracle of the grammar, and `format`.

use crate::{SAMPLE, jumble, meaning, read};
use graph_kdl::{Body, Step, format, parse};
use kdl::KdlDocument;

fn tidy(source: &str) -> String {
    format("graph.kdl", source.as_bytes()).unwrap()
}

#[test]
fn other_ways_to_save_a_file_mean_the_same() {
    let clean = meaning(&read(SAMPLE).unwrap());
    for variant in [
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace("\n    run", "\n\u{a0}\trun"),
        SAMPLE.trim_end().into(),
        format!("/- kdl-version 2\n{SAMPLE}"),
    ] {
        assert_eq!(meaning(&read(&variant).unwrap()), clean, "{variant}");
        assert_eq!(meaning(&read(tidy(&variant)).unwrap()), clean, "{variant}");
    }
}

#[test]
fn other_encodings_are_named() {
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    for bytes in [
        utf16("\u{feff}group a"),
        utf16("group a"),
        b"// caf\xe9".to_vec(),
    ] {
        assert_eq!(
            read(bytes).unwrap_err()[0].message,
            "this file is not UTF-8 text"
        );
    }
    assert!(
        read("group \"a\u{202e}\"").unwrap_err()[0]
            .message
            .ends_with("U+202E")
    );
}

#[test]
fn the_habits_of_kdl_1_get_their_cure() {
    for (value, cure) in [
        ("true", "#true"),
        ("r\"a\"", "#\"…\"#"),
        ("r#\"a\"#", "#\"…\"#"),
        ("\"a\nb\"", "\"\"\""),
        ("\"a\\/b\"", "a plain `/`"),
    ] {
        let help = read(format!("let a {value}")).unwrap_err().remove(0).help;
        assert!(help.unwrap().contains(cure), "{value}");
    }
}

#[test]
fn full_width_signs_are_named_unless_quoted() {
    for source in [
        "build \"a\" ｛ run \"b\" ｝",
        "build \"a\" { run \"b\"； }",
        "build \"a\" { run \"b\" stdout＝\"c\" }",
    ] {
        let message = read(source).unwrap_err().remove(0).message;
        assert!(message.contains("full-width"), "{source}: {message}");
    }
    read("build \"a\" { run \"b\" \"｛；＝｝\" } // ；").unwrap();
}

#[test]
fn spans_count_the_original_bytes() {
    let source =
        "\u{feff}// é\r\nbuild \"a\" {\r\n  sh \"\"\"\r\n    é\r\n    {{typo}}\r\n    \"\"\"\r\n}";
    let span = &read(source).unwrap_err()[0].span;
    assert_eq!(&source[span.start..][..span.len], "{{typo}}");
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " a", " b-c", " 1", " -2.5", " \"q\"", " \"\"", " \"e\\t\\\"\"", " #\"r\"\\\"#", " ##\"\"#\"##", " \"w\\\n  s\"", " #true",
    " \"\"\"\n  m\n\n   \\\"\"\" n\n  \"\"\"", " #\"\"\"\r\n\tm\r\n\t\"\"\"#", " \"\"\"\n a\\\n \n \"\"\"", " /-x", " /- k = \"v\"", " /-\n y",
    " /* c /* d */\n*/", " \\\n", " \\ // c\n", "\t", " é",
];

#[test]
fn values_read_as_the_kdl_crate_reads_them() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut compared = 0;
    for _ in 0..500 {
        let source = format!(
            "/-a {{ b; }}\nbuild a /-{{ c }} {{\n run x{}; /-d 1\n}} // e",
            jumble(&mut random, PIECES, 6)
        );
        let Ok(oracle) = KdlDocument::parse_v2(&source) else {
            continue;
        };
        let entries = oracle.nodes()[0].children().unwrap().nodes()[0]
            .entries()
            .iter();
        let expected: Vec<_> = entries
            .map(|entry| {
                entry
                    .value()
                    .as_string()
                    .map_or_else(|| entry.value().to_string().replace('#', ""), String::from)
            })
            .collect();
        let package = read(&source).expect(&source);
        let Body::Steps(steps) = &package.targets[0].recipe.body else {
            panic!("{source}")
        };
        let [Step::Run { argv, .. }] = &steps[..] else {
            panic!("{source}")
        };
        assert_eq!(
            argv.iter().map(ToString::to_string).collect::<Vec<_>>(),
            expected,
            "{source}"
        );
        compared += 1;
    }
    assert!(compared > 300, "{compared}");
}

#[test]
fn format_keeps_meaning_and_comments_and_is_idempotent() {
    let pieces = [
        PIECES,
        &[
            "\nn",
            "\n\n\n  n",
            "; n",
            " {\n n",
            " { n }",
            "\n}\nn",
            " // c  \nn",
            "\n/-n",
            " \\\n\nn",
            " p=1",
        ]
        .repeat(2),
    ]
    .concat();
    let bare = |source: &str| {
        let mut document = KdlDocument::parse_v2(source).ok()?;
        document.clear_format_recursive();
        Some(document.to_string())
    };
    let visible = |source: &str| source.split_whitespace().collect::<String>();
    let (mut random, mut compared) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..1000 {
        let source = format!("n{}", jumble(&mut random, &pieces, 10));
        if parse("graph.kdl", source.as_bytes()).is_err() {
            continue;
        }
        let formatted = tidy(&source);
        assert_eq!(tidy(&formatted), formatted, "{source}");
        assert_eq!(visible(&formatted), visible(&source));
        if let Some(expected) = bare(&source) {
            assert_eq!(bare(&formatted), Some(expected), "{source}");
            compared += 1;
        }
    }
    assert!(compared > 300, "{compared}");
}

#[test]
fn the_layout() {
    assert_eq!(tidy(SAMPLE), SAMPLE);
    let messy = "\n\nbuild   \"a\"{  // why\n\n\tenv A = 1 ;run \"b\"\\\n\"c\"\n\n\n sh \"\"\"\n x\n  y\n \"\"\"\n\n}";
    let expected = "build \"a\" { // why\n    env A=1; run \"b\" \\\n        \"c\"\n\n    sh \"\"\"\n        x\n         y\n        \"\"\"\n}\n";
    assert_eq!(tidy(messy), expected);
    assert!(format("graph.kdl", b"build {").is_err());
}
