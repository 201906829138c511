//! Large files work, and those past a limit are refused. Tests run on small stacks.

use crate::{only_target, read};

fn refusal(source: &str) -> String {
    read(source).map(drop).unwrap_err().remove(0).message
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn a_hundred_thousand_targets() {
    let source = lines(100_000, |n| {
        format!("build \"t{n}\" {{ run \"cp\" \"{{{{:t{}/a}}}}\"; }}", n + 1)
    });
    assert_eq!(read(source).unwrap().targets.len(), 100_000);
}

#[test]
fn size_and_nesting() {
    assert_eq!(
        refusal(&" ".repeat((64 << 20) + 1)),
        "this file is over 64 MiB"
    );
    assert_eq!(
        refusal(&"a;".repeat(5_000_001)),
        "this file has over 5000000 names and values"
    );
    assert_eq!(refusal(&"a { ".repeat(100_000)), "blocks nest over 32 deep");
    assert_eq!(
        refusal(&format!("let a \"{}\"", "{{".repeat(100_000))),
        "`{{ }}` nests over 32 deep"
    );
    let chain = lines(1000, |n| format!("let v{} \"a{{{{v{n}}}}}\"", n + 1));
    assert_eq!(
        refusal(&format!("let v0 1\n{chain}")),
        "this variable holds variables over 32 deep"
    );
    let chain = lines(1000, |n| format!("template t{n} {{ t{}; }}", n + 1));
    assert_eq!(
        refusal(&format!("{chain}t0")),
        "templates nest over 32 deep"
    );
}

#[test]
fn long_runs_of_anything() {
    let many = 50_000;
    assert!(
        read(format!(
            "/{}/ {}{}",
            "*".repeat(many),
            "/*".repeat(many),
            "*/".repeat(many)
        ))
        .is_ok()
    );
    for junk in [
        "/- ", "CC=gcc\n", "} ", "(", "#", "\"", "\\", "a {} ", "{\n", "a\n",
    ] {
        assert!(read(junk.repeat(many)).unwrap_err().len() <= 100, "{junk}");
    }
    let target = only_target(&format!(
        "build a {{ sh #\"{}{{{{out}}}}\"# }}",
        "\"$(".repeat(many)
    ));
    assert!(
        target.recipe.texts()[0]
            .script(&|_| vec!["a/b".into()])
            .contains("a/b")
    );
}

#[test]
fn expansion() {
    let made = "templates and matrices make over 250000 declarations in this file";
    assert_eq!(
        refusal(&format!(
            "group a {{ matrix {{\n{} }} }}",
            lines(99, |n| format!("a{n} 1 2 3"))
        )),
        made
    );
    let doubling = lines(30, |n| format!("template t{n} {{ t{0}; t{0}; }}", n + 1));
    assert_eq!(refusal(&format!("{doubling}template t30\nt0")), made);

    let doubling = |count| {
        format!("let v0 \"{}\"\n", "x".repeat(1 << 16))
            + &lines(count, |n| {
                format!("let v{} \"{{{{v{n}}}}}\" \"{{{{v{n}}}}}\"", n + 1)
            })
    };
    assert_eq!(
        refusal(&doubling(60)),
        "this variable expands to over 32 MiB"
    );
    assert_eq!(
        refusal(&format!(
            "template t {{ param a 1 2; }}; t a=\"{}\"",
            "x ".repeat(1 << 20)
        )),
        "this variable expands to over 32 MiB"
    );
    let uses = format!("build t {{ run x {} }}", "\"{{v8}}\" ".repeat(20));
    assert_eq!(
        refusal(&(doubling(8) + &uses)),
        "this target expands to over 256 MiB"
    );
    let uses = lines(1000, |n| format!("build t{n} {{ run x \"{{{{v8}}}}\" }}"));
    assert!(refusal(&(doubling(8) + &uses)).starts_with("this file expands to over"));
}
