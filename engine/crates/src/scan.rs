//! Finds the files that a Rust source names.

use crate::lexer::{RustLexer, RustToken, is_word};
use crate::modules::modules;
use crate::{NamedPath, cargo_files, test_folders};
use memchr::memmem;

/// Of `concat!`. Each one is read by itself too, so deeper nesting would cost its square.
const DEEPEST: usize = 32;

/// Of one macro call or attribute, in bytes. With no limit, each could cost the whole file.
const LONGEST: usize = 8192;

/// Cargo looks for these if the manifest names none.
const READMES: [&str; 3] = ["README.md", "README.txt", "README"];

/// The paths in `include!`, `include_str!`, `include_bytes!`, `#[path]`, and any `concat!` that
/// starts from `CARGO_MANIFEST_DIR`. Macros in comments count, since doc tests are compiled.
pub fn scan(source: &[u8]) -> Vec<NamedPath> {
    let starts_of = |word: &'static str| {
        memmem::find_iter(source, word)
            .filter(|&start| !source[..start].last().is_some_and(is_word))
    };
    let tokens_from = |start: usize| RustLexer(&source[start..source.len().min(start + LONGEST)]);
    let words_from = |word| starts_of(word).map(tokens_from);
    let includes = words_from("include").filter_map(|mut tokens| {
        let RustToken::Word(name @ (b"include" | b"include_str" | b"include_bytes")) =
            tokens.next()?
        else {
            return None;
        };
        opens_macro(&mut tokens).then(|| literal_path(&mut tokens, name == b"include"))?
    });
    let from_crate = words_from("concat")
        .filter_map(|mut tokens| literal_path(&mut tokens, false))
        .filter(|named| named.from_crate);
    let mut named: Vec<_> = includes.chain(from_crate).collect();
    if starts_of("path").any(|start| is_path_attribute(&source[..start], tokens_from(start))) {
        named.extend(modules(source, false));
    }
    if starts_of("CARGO_PKG_README").next().is_some() {
        named.extend(READMES.map(|name| NamedPath {
            path: name.into(),
            from_crate: true,
            ..NamedPath::default()
        }));
    }
    named.extend(test_folders::mentions(source));
    named.extend(cargo_files::mentions(source));
    named
}

/// A quick look, to spare most sources the walk over all their tokens.
fn is_path_attribute(before: &[u8], mut tokens: RustLexer) -> bool {
    matches!(before.trim_ascii_end().last(), Some(b'[' | b','))
        && tokens.eat(RustToken::Word(b"path"))
        && tokens.assigned_text().is_some()
}

fn opens_macro(tokens: &mut RustLexer) -> bool {
    tokens.eat(RustToken::Mark(b'!'))
        && b"([{".iter().any(|&open| tokens.eat(RustToken::Mark(open)))
}

/// Reads a string, or as much of a `concat!` as is known before compiling.
fn literal_path(tokens: &mut RustLexer, is_source: bool) -> Option<NamedPath> {
    let mut named = NamedPath {
        is_source,
        ..NamedPath::default()
    };
    let mut depth = 0;
    loop {
        match tokens.next()? {
            RustToken::Word(b"std" | b"core") | RustToken::Mark(b':') => continue,
            RustToken::Mark(b',') if depth > 0 => {}
            RustToken::Mark(b')' | b']' | b'}') if depth > 0 => depth -= 1,
            RustToken::Word(b"concat") if depth < DEEPEST && opens_macro(tokens) => depth += 1,
            RustToken::Text(text) => named.path += &text,
            RustToken::Word(b"env")
                if named.path.is_empty()
                    && opens_macro(tokens)
                    && tokens.eat(RustToken::Text("CARGO_MANIFEST_DIR".into())) =>
            {
                named.from_crate = true;
                named.path.push('.');
                depth += 1;
            }
            _ => {
                named.path.truncate(named.path.rfind('/')?);
                return Some(named);
            }
        }
        if depth == 0 {
            return Some(named);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::scan;

    fn paths(source: &str) -> Vec<String> {
        let spell = |named: super::NamedPath| match named.from_crate {
            true => format!("crate:{}", named.path),
            false => named.path,
        };
        let mut paths: Vec<_> = scan(source.as_bytes()).into_iter().map(spell).collect();
        paths.dedup();
        paths
    }

    #[test]
    fn finds_includes_however_they_are_written() {
        for (source, path) in [
            ("#![doc = include_str!(\"../README.md\")]", "../README.md"),
            (
                "include_bytes ! [\r\n // why\r\n r#\"a \"b\"\"#,\r\n]",
                "a \"b\"",
            ),
            (
                "/// let x = core::include_str!(\"数据\\u{2e}txt\");",
                "数据.txt",
            ),
            (
                "include!(std::concat!(\"a/\", /* /* */ */ \"b.rs\",))",
                "a/b.rs",
            ),
            ("include_str!(concat!(\"../data/case-\", $name))", "../data"),
            (
                "include_str!(concat!(\n env!(\"CARGO_MANIFEST_DIR\"),\n \"/../x.md\"\n))",
                "crate:./../x.md",
            ),
            (
                "open(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/y\"))",
                "crate:./y",
            ),
        ] {
            assert_eq!(paths(source), [path], "{source}");
        }
    }

    #[test]
    fn passes_over_what_names_no_source_file() {
        for source in [
            "include!(concat!(env!(\"OUT_DIR\"), \"/made.rs\"));",
            "my_include!(\"a\"); let include = \"b\"; concat!(\"c\", \"/d\")",
            "f(a, path = \"x\"); mod plain;",
            "include_str!(\"",
            "#[path = \"a\"] /* ' \\",
        ] {
            assert!(paths(source).iter().all(String::is_empty), "{source}");
        }
    }

    #[test]
    fn an_include_is_found_after_any_text() {
        let pieces = [
            "include!(",
            "concat!(",
            "env!(",
            "\"CARGO_MANIFEST_DIR\"",
            "#[path=",
            "mod a",
            "{",
            "}",
            ")",
            ";",
            "\"",
            "r#\"",
            "r#",
            "'",
            "\\",
            "\\u{",
            "/*",
            "*/",
            "//",
            "\n",
            "字",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..12))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            paths(&text);
            assert!(
                paths(&format!("{text} include!(\"x\")")).contains(&"x".into()),
                "{text}"
            );
        }
        assert!(paths(&"concat!(".repeat(5000)).is_empty());
    }
}
