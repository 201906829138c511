//! Finds the files of a Rust source's modules.

use crate::NamedPath;
use crate::lexer::{RustLexer, RustToken};

/// No file lies deeper, so modules nested past this name none.
const LONGEST_PATH: usize = 4096;

/// The files of `#[path] mod name;`, and with `plain` also those of a bare `mod name;`.
pub(crate) fn modules(source: &[u8], plain: bool) -> Vec<NamedPath> {
    let mut named = Vec::new();
    let mut tokens = RustLexer(source);
    // The folder of the inline modules, and its length outside each open brace.
    let (mut folder, mut braces) = (String::new(), Vec::new());
    let mut attributes: Vec<String> = Vec::new();
    let mut redirected = 0;
    while let Some(token) = tokens.next() {
        match token {
            RustToken::Word(b"path") => attributes.extend(tokens.clone().assigned_text()),
            RustToken::Word(b"mod") => {
                let Some(RustToken::Word(name)) = tokens.next() else {
                    continue;
                };
                let name = String::from_utf8_lossy(name);
                let mut paths = std::mem::take(&mut attributes);
                if tokens.eat(RustToken::Mark(b'{')) {
                    if redirected == 0 && !paths.is_empty() {
                        redirected = braces.len() + 1;
                    }
                    braces.push(folder.len());
                    folder.extend([paths.last().map_or(&*name, String::as_str), "/"]);
                    continue;
                }
                if plain || redirected > 0 {
                    paths.extend([format!("{name}.rs"), format!("{name}/mod.rs")]);
                }
                paths.retain(|_| folder.len() < LONGEST_PATH);
                named.extend(paths.into_iter().map(|path| NamedPath {
                    in_module: !folder.is_empty(),
                    path: format!("{folder}{path}"),
                    from_crate: false,
                    is_source: true,
                    is_guess: false,
                }));
            }
            RustToken::Mark(mark @ (b'{' | b'}' | b';')) => {
                attributes.clear();
                if mark == b'{' {
                    braces.push(folder.len());
                } else if mark == b'}' {
                    folder.truncate(braces.pop().unwrap_or(0));
                    if braces.len() < redirected {
                        redirected = 0;
                    }
                }
            }
            _ => {}
        }
    }
    named
}

#[cfg(test)]
mod tests {
    fn paths(source: &str) -> Vec<String> {
        let named = crate::scan(source.as_bytes()).into_iter();
        named.map(|it| it.path).collect()
    }

    #[test]
    fn follows_path_attributes_through_inline_modules() {
        let source = r#"
            const BRACES: (char, &str) = ('{', "{\"");
            mod outer { fn f<'a>() {} #[cfg_attr(unix, path = "unix.rs")] pub mod r#sys; }
            #[path = "../far"] mod moved { mod child; }
            mod plain;
            #[path =
                "../top.rs"] #[cfg(test)] pub(crate) mod top;
        "#;
        let expected = [
            "outer/unix.rs",
            "../far/child.rs",
            "../far/child/mod.rs",
            "../top.rs",
        ];
        assert_eq!(paths(source), expected);
    }

    #[test]
    fn no_literal_or_comment_hides_a_module_or_shifts_it() {
        let pieces = [
            "'{'",
            "'\"'",
            "'\\''",
            "'\\u{7b}'",
            "b'}'",
            "'é'",
            "'字'",
            "'🦀'",
            "&'a T",
            ",",
            r#""}\"""#,
            r#""\\""#,
            r###"r##"}"#"##"###,
            "c\"{\"",
            "/* /* } */ \" */",
            "// {\"\r\n",
            "{mod r#fn {}}",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let noise = Vec::from_iter((0..6).map(|_| pieces[random.usize(..pieces.len())]));
            let source = format!("mod a {{ {}; #[path = \"b.rs\"] mod b; }}", noise.join(","));
            assert_eq!(paths(&source), ["a/b.rs"], "{source}");
        }
    }

    #[test]
    fn endless_nesting_names_nothing() {
        let source = "mod a {".repeat(50_000) + &"#[path = \"b\"] mod b;".repeat(50_000);
        assert!(paths(&source).is_empty());
    }
}
