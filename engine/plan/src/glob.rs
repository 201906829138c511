//! Path patterns: `*` stops at `/`, and `**` does not.

use crate::layout::{ancestors, beneath, join, normalize, on_disk, split};
use crate::matcher::{Matcher, SPECIAL};
use graph_kdl::{Diagnostic, Placeholder, Span, Spanned, Text};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};

/// Linux's longest path. Far past it, the matcher's compiler panics.
const LONGEST: usize = 4096;
/// Of braces. It panics past about 80 too.
const DEEPEST: usize = 32;

/// What `{{file}}`, `{{dir}}`, `{{stem}}` or the test of a `let … for=` is for this file.
pub fn file_part<'a>(placeholder: &Placeholder, file: &'a str) -> Option<&'a str> {
    match placeholder {
        Placeholder::File => Some(file),
        Placeholder::Dir => Some(on_disk(split(file).0)),
        Placeholder::Matches { glob, .. } => {
            let glob = Glob::new(glob, &Default::default()).ok()?;
            glob.matches(file).then_some(file)
        }
        Placeholder::Stem => std::path::Path::new(file).file_stem()?.to_str(),
        _ => None,
    }
}

/// A literal path, or a folder and a pattern for what lies beneath it.
#[derive(Clone, Debug)]
pub struct Glob {
    /// The folders before the first wildcard, or the whole of a literal path.
    base: String,
    /// The literal text that the names in `base` must begin with. `rest` matches what follows.
    prefix: String,
    rest: Option<Arc<Wildcard>>,
}

#[derive(Debug)]
struct Wildcard {
    whole: Matcher,
    /// For each folder on the way, up to where any depth will do.
    folders: Vec<Matcher>,
    any_depth: bool,
}

/// Compiling costs far more than matching, and most packages end their globs alike.
static COMPILED: LazyLock<Mutex<FxHashMap<String, Arc<Wildcard>>>> = LazyLock::new(Mutex::default);

impl Glob {
    pub fn new(pattern: &str, span: &Span) -> Result<Self, Diagnostic> {
        let pattern = normalize(pattern);
        if !pattern.contains(SPECIAL) {
            return Ok(Self {
                base: pattern,
                prefix: String::new(),
                rest: None,
            });
        }
        let (literal, first) = literal_start(&pattern);
        if first == pattern.len() {
            return Ok(Self {
                base: literal,
                prefix: String::new(),
                rest: None,
            });
        }
        if pattern.len() > LONGEST || depth_of_braces(&pattern) > DEEPEST {
            let message = format!("a glob has at most {LONGEST} bytes, and braces {DEEPEST} deep");
            return Err(Diagnostic::new(message, span).help("write it as several"));
        }
        let (base, mut prefix) = match literal.rsplit_once('/') {
            Some(("", name)) => ("/", name),
            found => found.unwrap_or(("", &literal)),
        };
        // Without the prefix, the globs for all the files of an `each` compile to one. Cut off
        // from it, though, the `**` of `a**` would seem to be a whole name.
        let mut rest = &pattern[first..];
        if rest.split('/').next().is_some_and(spans_folders) {
            let name = pattern[..first].rfind('/').map_or(0, |slash| slash + 1);
            (prefix, rest) = ("", &pattern[name..]);
        }
        let mut compiled = COMPILED.lock();
        if !compiled.contains_key(rest) {
            let wildcard = Wildcard::compile(rest).map_err(|error| {
                Diagnostic::new(
                    format!("`{pattern}` is not a valid glob: {}", error.kind()),
                    span,
                )
                .help("to mean one of `*?[]{}` itself, put it in brackets, as in `[*]`")
            })?;
            compiled.insert(rest.to_owned(), Arc::new(wildcard));
        }
        Ok(Self {
            base: base.to_owned(),
            prefix: prefix.to_owned(),
            rest: Some(compiled[rest].clone()),
        })
    }

    /// The pattern that matches just this text.
    pub fn escape(text: &str) -> String {
        globset::escape(&text.replace('\\', "\\\\"))
    }

    /// The pattern that `text` is in the action for one file of an `each`.
    pub fn for_file(text: &Text, file: &str) -> String {
        text.string(&|placeholder| {
            file_part(placeholder, file)
                .map(Self::escape)
                .into_iter()
                .collect()
        })
    }

    /// The folders before the first wildcard, or the whole of a literal path.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// The text that every name directly in the base begins with, if a match lies in it.
    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The text that every match begins with.
    pub fn start(&self) -> String {
        join(&self.base, &self.prefix)
    }

    pub fn is_literal(&self) -> bool {
        self.rest.is_none()
    }

    /// A literal path also matches all that lies beneath it.
    pub fn matches(&self, path: &str) -> bool {
        let rest = beneath(&self.base, path);
        match &self.rest {
            None => rest.is_some() || path == self.base,
            Some(wildcard) => (rest.and_then(|rest| rest.strip_prefix(&self.prefix)))
                .is_some_and(|rest| wildcard.whole.is_match(rest)),
        }
    }

    /// Whether it matches the path or a folder above it.
    pub fn covers(&self, path: &str) -> bool {
        self.matches(path) || ancestors(path).any(|folder| self.matches(folder))
    }

    /// Whether a match can lie in the folder `name`, which is `depth` folders below the base.
    pub(crate) fn may_enter(&self, name: &str, depth: usize) -> bool {
        let prefix = if depth == 0 { &*self.prefix } else { "" };
        let Some(name) = name.strip_prefix(prefix) else {
            return false;
        };
        self.rest.as_ref().is_none_or(|rest| {
            rest.folders
                .get(depth)
                .map_or(rest.any_depth, |folder| folder.is_match(name))
        })
    }
}

/// The text before the first wildcard, with what [`Glob::escape`] did undone, and where it ends.
fn literal_start(pattern: &str) -> (String, usize) {
    let (mut text, mut rest) = (String::new(), pattern);
    loop {
        let plain;
        (plain, rest) = rest.split_at(rest.find(SPECIAL).unwrap_or(rest.len()));
        text.push_str(plain);
        let (escaped, length) = match rest.as_bytes() {
            [b'[', one, b']', ..] if b"*?[]{}".contains(one) => (char::from(*one), 3),
            [b'\\', b'\\', ..] => ('\\', 2),
            _ => return (text, pattern.len() - rest.len()),
        };
        text.push(escaped);
        rest = &rest[length..];
    }
}

fn depth_of_braces(pattern: &str) -> usize {
    let depths = pattern.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    depths.max().unwrap_or_default()
}

/// Whether the part of a pattern between two slashes can match more than one name.
fn spans_folders(name: &str) -> bool {
    let unclosed = |open, close| name.matches(open).count() != name.matches(close).count();
    name.contains("**") || unclosed('{', '}') || unclosed('[', ']') || name.ends_with('\\')
}

impl Wildcard {
    fn compile(pattern: &str) -> Result<Self, globset::Error> {
        let names: Vec<&str> = pattern.split('/').collect();
        let open_ended = names.iter().position(|name| spans_folders(name));
        let folders = &names[..open_ended.unwrap_or(names.len() - 1)];
        Ok(Self {
            whole: Matcher::new(pattern)?,
            folders: folders
                .iter()
                .map(|name| Matcher::new(name))
                .collect::<Result<_, _>>()?,
            any_depth: open_ended.is_some(),
        })
    }
}

/// Globs that each match a path or a folder above it.
#[derive(Clone, Debug, Default)]
pub struct GlobList(Vec<Glob>);

impl GlobList {
    pub fn new(patterns: &[Spanned<String>]) -> Result<Self, Diagnostic> {
        patterns
            .iter()
            .map(|pattern| Glob::new(&pattern.value, &pattern.span))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn covers(&self, path: &str) -> bool {
        self.0.iter().any(|glob| glob.covers(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_and_nesting_are_limited() {
        let compiles = |pattern: String| Glob::new(&pattern, &Span::default()).is_ok();
        assert!(compiles("*".to_owned() + &"?".repeat(LONGEST - 1)));
        assert!(!compiles("*a".repeat(100_000)));
        for depth in (20..=120).step_by(5) {
            let nested = format!("{}{}", "{a,*".repeat(depth), "}".repeat(depth));
            assert_eq!(compiles(nested), depth <= DEEPEST, "{depth}");
        }
    }

    #[test]
    fn taking_off_the_literal_start_changes_no_match() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            let count = random.usize(1..6);
            String::from_iter((0..count).map(|_| pieces[random.usize(..pieces.len())]))
        };
        for _ in 0..200 {
            let pattern = normalize(&text(&[
                "a", "ab", "a/", "*", "**", "?", "{b,}", "[*]", "/b",
            ]));
            let glob = Glob::new(&pattern, &Span::default()).unwrap();
            let whole = Matcher::new(&pattern).unwrap();
            for _ in (0..40).filter(|_| !glob.is_literal() && !pattern.starts_with('/')) {
                let path = text(&["a", "b", "a/a", "b/b", "*"]);
                assert_eq!(
                    glob.matches(&path),
                    whole.is_match(&path),
                    "{pattern} {path}"
                );
                assert!(!glob.matches(&path) || path.starts_with(&glob.start()));
            }
        }
    }

    #[test]
    fn any_text_is_a_glob_or_a_mistake_and_escapes_to_itself() {
        let mut random = fastrand::Rng::with_seed(1);
        let characters: Vec<char> = "a字*?[]{},!-^\\ ".chars().collect();
        for _ in 0..300 {
            let text: String = (0..random.usize(1..8))
                .map(|_| characters[random.usize(..characters.len())])
                .collect();
            _ = Glob::new(&text, &Span::default());
            let escaped = Glob::new(&Glob::escape(&text), &Span::default());
            assert!(escaped.is_ok_and(|glob| glob.matches(&text)), "{text}");
        }
    }
}
