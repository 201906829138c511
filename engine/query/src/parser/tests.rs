use super::*;

#[test]
fn any_text_is_a_query_or_a_mistake_within_it() {
    let pieces = [
        "deps(",
        "rdeps(",
        "path(",
        "kind(",
        "inputs(",
        "owners(",
        "affected(",
        "(",
        ")",
        ")",
        ",",
        " + ",
        "-",
        "^",
        "//a:b",
        "//...",
        "test",
        "2",
        "'",
        "\"",
        " ",
        "内",
        "\u{a0}",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..8))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        match Query::parse(&text) {
            Ok(_) => accepted += 1,
            Err(Diagnostic { span, .. }) => {
                assert!(text.get(span.start..span.start + span.len).is_some());
            }
        }
    }
    assert!(accepted > 100);
}

#[test]
fn nesting_is_limited_and_length_is_not() {
    let nested = |depth| format!("{}a{}", "deps(".repeat(depth), ")".repeat(depth));
    assert!(Query::parse(&nested(DEEPEST)).is_ok());
    for text in [nested(DEEPEST + 1), "(".repeat(1_000_000)] {
        assert!(Query::parse(&text).unwrap_err().message.contains("nested"));
    }
    assert!(Query::parse(&format!("a{}", " + a".repeat(100_000))).is_ok());
}
