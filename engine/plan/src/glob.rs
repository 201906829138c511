//! Path patterns: `*` stops at `/`, and `**` does not.

use crate::layout::{ancestors, beneath, file_part, normalize, split};
use globset::{GlobBuilder, GlobMatcher};
use graph_kdl::{Diagnostic, Span, Spanned, Text};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug)]
pub struct Glob {
    /// The folders before the first wildcard, or the whole of a literal path.
    base: String,
    rest: Option<Arc<Wildcard>>,
}

#[derive(Debug)]
struct Wildcard {
    whole: GlobMatcher,
    /// For each folder on the way, up to where any depth will do.
    folders: Vec<GlobMatcher>,
    any_depth: bool,
}

/// Compiling costs far more than matching, and most packages end their globs alike.
static COMPILED: LazyLock<Mutex<FxHashMap<String, Arc<Wildcard>>>> = LazyLock::new(Mutex::default);

impl Glob {
    pub fn new(pattern: &str, span: &Span) -> Result<Self, Diagnostic> {
        let pattern = normalize(pattern);
        let Some(first) = pattern.find(SPECIAL) else {
            return Ok(Self {
                base: pattern,
                rest: None,
            });
        };
        let (base, begun) = split(&pattern[..first]);
        let rest = &pattern[first - begun.len()..];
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
            rest: Some(compiled[rest].clone()),
        })
    }

    /// The pattern that matches just this text.
    pub fn escape(text: &str) -> String {
        globset::escape(&text.replace('\\', "\\\\"))
    }

    /// The pattern that `text` is in the action for one file of an `each`.
    pub fn for_file(text: &Text, file: &str) -> String {
        text.string(&|hole| {
            file_part(hole, file)
                .map(Self::escape)
                .into_iter()
                .collect()
        })
    }

    /// The folders before the first wildcard, or the whole of a literal path.
    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn is_literal(&self) -> bool {
        self.rest.is_none()
    }

    /// A literal path also matches all that lies beneath it.
    pub fn matches(&self, path: &str) -> bool {
        let rest = beneath(&self.base, path);
        match &self.rest {
            None => rest.is_some() || path == self.base,
            Some(wildcard) => rest.is_some_and(|rest| wildcard.whole.is_match(rest)),
        }
    }

    /// Whether it matches the path or a folder above it.
    pub fn covers(&self, path: &str) -> bool {
        self.matches(path) || ancestors(path).any(|folder| self.matches(folder))
    }

    /// Whether a match can lie in the folder `name`, which is `depth` folders below the base.
    pub(crate) fn may_enter(&self, name: &str, depth: usize) -> bool {
        self.rest.as_ref().is_none_or(|rest| {
            rest.folders
                .get(depth)
                .map_or(rest.any_depth, |folder| folder.is_match(name))
        })
    }
}

impl Wildcard {
    fn compile(pattern: &str) -> Result<Self, globset::Error> {
        let matcher = |pattern: &str| {
            let glob = GlobBuilder::new(pattern)
                .literal_separator(true)
                .empty_alternates(true)
                .build()?;
            Ok(glob.compile_matcher())
        };
        let names: Vec<&str> = pattern.split('/').collect();
        let spans_folders = |name: &&str| {
            let unclosed = |open, close| name.matches(open).count() != name.matches(close).count();
            name.contains("**") || unclosed('{', '}') || unclosed('[', ']') || name.ends_with('\\')
        };
        let open_ended = names.iter().position(spans_folders);
        let folders = &names[..open_ended.unwrap_or(names.len() - 1)];
        Ok(Self {
            whole: matcher(pattern)?,
            folders: folders
                .iter()
                .map(|name| matcher(name))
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
