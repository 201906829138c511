//! Finds a folder's path in an output, however a tool has spelt what lies between its words.
//!
//! A URL has `%40` for `@`, a pattern has `\-`, a symbol has `_`, and an archive drops the first `/`.
//! An include guard has capitals.

use memchr::memmem::Finder;
use std::collections::BTreeSet;

/// As in `\u002f`.
const LONGEST_ESCAPE: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct PathSearch(Vec<Words>);

impl PathSearch {
    pub(super) fn new(path: &str) -> Self {
        let cases = BTreeSet::from([path.into(), path.to_uppercase(), path.to_lowercase()]);
        Self(cases.iter().map(|it| Words::new(it)).collect())
    }

    /// Where its first word is, each time that the path is there.
    pub(super) fn find_iter(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(move |words| {
            (words.first.find_iter(bytes)).filter(move |&start| words.is_at(bytes, start))
        })
    }

    pub(super) fn is_at(&self, bytes: &[u8], start: usize) -> bool {
        self.0.iter().any(|it| it.is_at(bytes, start))
    }
}

#[derive(Clone, Debug)]
struct Words {
    first: Finder<'static>,
    /// The other runs of letters and digits, each with the most bytes that may come before it.
    rest: Vec<(usize, String)>,
}

impl Words {
    fn new(path: &str) -> Self {
        let (mut words, mut gap) = (Vec::new(), 0);
        for word in path.split(|it: char| !it.is_alphanumeric()) {
            gap += LONGEST_ESCAPE;
            if !word.is_empty() {
                words.push((std::mem::take(&mut gap), word.to_owned()));
            }
        }
        let first = match words.is_empty() {
            true => path.to_owned(),
            false => words.remove(0).1,
        };
        Self {
            first: Finder::new(&first).into_owned(),
            rest: words,
        }
    }

    fn is_at(&self, bytes: &[u8], start: usize) -> bool {
        let (before, from) = bytes.split_at(start);
        // One word alone is too common, unless it is spelt as a path or as a linker's symbol.
        let is_marked = || before.ends_with(b"/") || before.ends_with(b"_binary__");
        let after = from.strip_prefix(self.first.needle());
        after.is_some_and(|it| follow(it, &self.rest)) && (!self.rest.is_empty() || is_marked())
    }
}

fn follow(bytes: &[u8], words: &[(usize, String)]) -> bool {
    let Some(((gap, word), rest)) = words.split_first() else {
        return true;
    };
    let after = |skipped| bytes.get(skipped..)?.strip_prefix(word.as_bytes());
    (1..=*gap).filter_map(after).any(|it| follow(it, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_in_the_spellings_of_tools() {
        for (path, text, is_there) in [
            ("/ci/my-job@2", "file:///ci/my-job%402/a", true),
            ("/ci/my-job@2", r"\/ci\/my\-job@2", true),
            ("/ci/my-job@2", "\0ci/my-job@2/a", true),
            ("/ci/my-job@2", "#ci#my-job@2#a.gcda", true),
            ("/ci/my-job@2", "#ifndef _CI_MY_JOB_2_CONFIG_H", true),
            ("/ci/Job", "mod ci_job_out;", true),
            ("/ci/my-job@2", "/ci/my-job@3", false),
            ("/ci/job", "/ci/elsewhere/job", false),
            ("/app", "-I/app/include", true),
            ("/app", "_binary__app_data_start", true),
            ("/app", "an app", false),
        ] {
            let found = PathSearch::new(path).find_iter(text.as_bytes()).count();
            assert_eq!(found, usize::from(is_there), "{path} {text}");
        }
    }
}
