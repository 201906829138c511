//! Matches one wildcard pattern against a whole path.

use globset::{GlobBuilder, GlobMatcher};

/// Any of these makes a pattern of a path.
pub(crate) const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Debug)]
pub(crate) enum Matcher {
    /// `*.c` or `**/*.c`, as nearly all are. Compiling one would take as long as a small build.
    Ending {
        text: String,
        at_any_depth: bool,
    },
    Compiled(Box<GlobMatcher>),
}

impl Matcher {
    pub(crate) fn new(pattern: &str) -> Result<Self, globset::Error> {
        let name = pattern.strip_prefix("**/");
        let ending = name.unwrap_or(pattern).strip_prefix('*');
        match ending.filter(|text| !text.contains(SPECIAL) && !text.contains(['/', '}'])) {
            Some(text) => Ok(Self::Ending {
                text: text.to_owned(),
                at_any_depth: name.is_some(),
            }),
            None => Self::compile(pattern),
        }
    }

    fn compile(pattern: &str) -> Result<Self, globset::Error> {
        let mut builder = GlobBuilder::new(pattern);
        let glob = builder.literal_separator(true).empty_alternates(true);
        Ok(Self::Compiled(Box::new(glob.build()?.compile_matcher())))
    }

    pub(crate) fn is_match(&self, path: &str) -> bool {
        match self {
            Self::Ending { text, at_any_depth } => {
                path.ends_with(text) && (*at_any_depth || !path.contains('/'))
            }
            Self::Compiled(matcher) => matcher.is_match(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ending_matches_what_its_compiled_form_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str], most| -> String {
            let count = random.usize(..most);
            (0..count)
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        };
        for start in ["*", "**/*"].repeat(40) {
            let pattern = start.to_owned() + &text(&["a", ".", "字", "]", "}", ",", "/"], 3);
            let (quick, compiled) = (Matcher::new(&pattern), Matcher::compile(&pattern));
            assert_eq!(quick.is_ok(), compiled.is_ok(), "{pattern}");
            let (Ok(quick), Ok(compiled)) = (quick, compiled) else {
                continue;
            };
            for _ in 0..50 {
                let path = text(&["a", ".", "字", "]", ",", "\n", "b/"], 5) + "a";
                assert_eq!(
                    quick.is_match(&path),
                    compiled.is_match(&path),
                    "{pattern} {path}"
                );
            }
        }
    }
}
