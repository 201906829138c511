//! `Text::script`, against real shells.

use crate::jumble;
use graph_kdl::{Placeholder, Text, TextPart};
use std::process::{Command, Output};

const SHELLS: [&str; 2] = ["dash", "bash"];

/// `@` stands for a placeholder.
fn text(script: &str) -> Text {
    let parts = script.split('@').flat_map(|piece| {
        [
            TextPart::Placeholder(Placeholder::File),
            TextPart::Literal(piece.into()),
        ]
    });
    Text {
        parts: parts.skip(1).collect(),
        ..Text::default()
    }
}

fn run(shell: &str, script: &str, words: &[&str]) -> (String, Output) {
    let source = text(script).script(&|_| words.iter().map(|&word| word.into()).collect());
    let output = Command::new(shell).args(["-ec", &source]).output().unwrap();
    (source, output)
}

fn assert_prints(script: &str, words: &[&str], expected: &str) {
    for shell in SHELLS {
        let (source, output) = run(shell, script, words);
        let (stdout, stderr) = (
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        assert_eq!((&*stdout, &*stderr), (expected, ""), "{shell}: {source}");
    }
}

/// Scripts that print `<@>`.
const PLACES: &[&str] = &[
    r"printf '<%s>' @",
    r"printf %s \<@\>",
    r"printf %s '<@>'",
    r#"printf %s "<@>""#,
    r#"printf '<%s>' "@""#,
    r#"x='<'; printf %s "$x@>""#,
    r"x='<'; printf %s $x@'>'",
    r#"x=@; printf %s "<$x>""#,
    r"printf '<%s>' \@",
    r#"printf %s "<${unset:-@}>""#,
    r#"printf %s "<${unset:-"@"}>""#,
    r"printf '<%s>' ${unset:-@}",
    r"printf %s ${unset:-'<@>'}",
    r#"x=@'<'@; printf %s "${x#@}>""#,
    r#"x='<'@'>'@; printf %s "${x%'@'}""#,
    "# it's @ \"\nprintf '<%s>' @ # @",
    r#": a#'@' $# ${#x} $$ \' "'" $((1 << (2))); printf '<%s>' @"#,
    "case @ in @) printf '<%s>' @;; esac",
    "if :; then case a in (b) ;; a) printf '<%s>' @;; esac; fi",
    ": <<E\nit's \"\nE\nprintf '<%s>' @",
    "x=$(cat <<E\n<@>\nE\n); printf %s \"$x\"",
    "x=$(cat <<E\n${unset:-<@}$(printf %s '>' \"${unset+@}\")\nE\n); printf %s \"$x\"",
    "x=$(cat <<'E'\n$a`\\<@>\nE\n); printf %s \"${x#????}\"",
    "x=$(cat <<-\\E <<-\"F G\"\n\t@\n\tE\n\t<@>\n\tF G\n); printf %s \"$x\"",
];

/// The same script, inside one more substitution.
fn nested(script: &str, random: &mut fastrand::Rng) -> String {
    match random.u8(..4) {
        0 => format!("printf %s \"$( {script}\n)\""),
        1 => format!(
            "y=`{}\n`; printf %s \"$y\"",
            script.replace('\\', r"\\").replace('`', r"\`")
        ),
        2 => format!("printf %s \"${{unset:-$( {script}\n)}}\""),
        _ => script.into(),
    }
}

#[test]
fn a_value_arrives_as_text_in_every_place() {
    let pieces = [
        "a",
        "a/b",
        "E",
        "\nE\n",
        "'",
        "\"",
        "`",
        "\\",
        "$x",
        "$(echo)",
        " ",
        "\t",
        "\n",
        "*",
        "?",
        "[",
        "~",
        "#",
        ";",
        "&",
        "}",
        ")",
        "=",
        "é",
        "-",
        "GRAPH_END",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..30 {
        let value = jumble(&mut random, &pieces, 5);
        let scripts: Vec<_> = PLACES
            .iter()
            .map(|place| nested(&nested(place, &mut random), &mut random))
            .collect();
        assert_prints(
            &scripts.join("\n"),
            &[&value],
            &format!("<{value}>").repeat(PLACES.len()),
        );
    }
}

#[test]
fn a_list_is_several_words_only_as_a_whole_unquoted_word() {
    let script = r#"printf '<%s>' @ "@" x@; x=@; printf '<%s>' "$x" $(printf %s. @)"#;
    assert_prints(script, &["a", "b*"], "<a><b*><a b*><xa b*><a b*><a.b*.>");
    assert_prints(
        r"printf '<%s>' a @ b @#c @; printf '<%s>' '@'",
        &[],
        "<a><b><#c><>",
    );
}

#[test]
fn a_value_joins_nothing_before_it() {
    assert_prints(
        r#"x=1; printf '<%s>' $@ "$@" "\@" "${@}" "${unset:-'@'}""#,
        &["x"],
        r"<$x><$x><\x><1><'x'>",
    );
    assert_prints("printf '<%s>' @>&1", &["2"], "<2>");
}

#[test]
fn arithmetic_takes_only_numbers() {
    assert_prints(r#"x=5; echo $((x-@)) "$(( (@) * 2 ))""#, &["-3"], "8 -6\n");
    for shell in SHELLS {
        let (_, output) = run(shell, "echo $((@ + 1))", &["a[$(echo ran >&2)]"]);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success()
                && stderr.contains("not a whole number")
                && !stderr.contains("ran"),
            "{stderr}"
        );
    }
}

#[test]
fn plain_paths_stay_readable() {
    let source = text(r#"cp @ "@/b" > @/c"#).script(&|_| vec!["graph-out/a".into()]);
    assert_eq!(source, r#"cp graph-out/a "graph-out/a/b" > graph-out/a/c"#);
}
