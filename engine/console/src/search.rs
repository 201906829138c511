//! Looking for a pattern in output that is still arriving.

use crate::echo::Echoes;
use crate::pattern::{OutputPattern, Stability};
use crate::transcript::{LONGEST_MATCH, Transcript};
use std::ops::Range;
use std::rc::Rc;

/// A shorter stretch of echo may be other output that happened to hold the typed characters.
const SURE_ECHO: usize = 4;

pub(crate) struct OutputSearch {
    pub(crate) pattern: Rc<OutputPattern>,
    kind: SearchKind,
    /// No match can begin before this position.
    from: usize,
    /// The pattern was met, but in the echo of what was typed.
    pub(crate) met_echo: bool,
    /// The unfinished line matches, but its rest could change that.
    pub(crate) undecided: bool,
    /// Output was dropped before it could be searched.
    pub(crate) fell_behind: bool,
}

/// Doubt is settled against passing: `expect` shuns any echo, and `fail-on` only pure echo.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SearchKind {
    Expect,
    FailOn,
}

pub(crate) struct SearchHit {
    pub(crate) place: Range<usize>,
    pub(crate) groups: Vec<(String, String)>,
}

impl OutputSearch {
    pub(crate) fn new(pattern: Rc<OutputPattern>, kind: SearchKind, from: usize) -> Self {
        Self {
            pattern,
            kind,
            from,
            met_echo: false,
            undecided: false,
            fell_behind: false,
        }
    }

    /// `quiet` says that nothing has arrived for a while.
    pub(crate) fn look(
        &mut self,
        transcript: &Transcript,
        echoes: &Echoes,
        quiet: bool,
    ) -> Option<SearchHit> {
        let (text, base) = (transcript.text(), transcript.start());
        self.fell_behind |= self.from < base;
        self.undecided = false;
        let mut at = self.from.saturating_sub(base);
        while at <= text.len()
            && let Some(captures) = self.pattern.regex.captures_at(text, at)
        {
            let whole = captures.get_match();
            let place = base + whole.start()..base + whole.end();
            if let Some(echo_end) = self.echo_in(&place, whole.as_bytes(), transcript, echoes) {
                self.met_echo = true;
                at = echo_end - base;
            } else if self.stands(&place, transcript, quiet) {
                return Some(SearchHit {
                    // An empty match must not be found again.
                    place: place.start..place.end.max(place.start + 1),
                    groups: self.pattern.groups(&captures),
                });
            } else {
                self.undecided = true;
                break;
            }
        }
        self.from = self.from.max(if self.pattern.spans_lines {
            transcript.end().saturating_sub(LONGEST_MATCH)
        } else {
            transcript.line_start()
        });
        None
    }

    /// The end of the echo that disqualifies a match.
    fn echo_in(
        &self,
        place: &Range<usize>,
        matched: &[u8],
        transcript: &Transcript,
        echoes: &Echoes,
    ) -> Option<usize> {
        let start = place.end - matched.trim_ascii_start().len();
        let end = start + matched.trim_ascii().len();
        let disqualifies = |echo: &Range<usize>| {
            (echo.start <= start && end <= echo.end)
                || (self.kind == SearchKind::Expect && echo.len() >= SURE_ECHO)
        };
        let marks = echoes.within(start..end, transcript);
        marks
            .into_iter()
            .filter(disqualifies)
            .map(|echo| echo.end)
            .max()
    }

    fn stands(&self, place: &Range<usize>, transcript: &Transcript, quiet: bool) -> bool {
        let end = transcript.end();
        if transcript.ended
            || end - place.start > LONGEST_MATCH
            || transcript.since(place.end).contains(&b'\n')
        {
            return true;
        }
        let at_prompt =
            transcript.follows_prompt(end) || matches!(transcript.text(), [.., b':' | b'?', b' ']);
        match self
            .pattern
            .stability(transcript.text(), place.start - transcript.start())
        {
            Stability::Final => true,
            Stability::Lengthens | Stability::Grows if self.kind == SearchKind::FailOn => true,
            Stability::Lengthens | Stability::Vanishes => quiet && at_prompt,
            Stability::Grows => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The groups of each match, with the output arriving in reads of the given sizes.
    fn matches(
        source: &str,
        output: &str,
        mut size: impl FnMut() -> usize,
    ) -> Vec<Vec<(String, String)>> {
        let pattern = Rc::new(OutputPattern::regex(source).unwrap());
        let mut search = OutputSearch::new(pattern.clone(), SearchKind::Expect, 0);
        let (mut transcript, mut all, mut rest) =
            (Transcript::default(), Vec::new(), output.as_bytes());
        while !transcript.ended {
            let (read, later) = rest.split_at(size().min(rest.len()));
            transcript.push(read);
            (transcript.ended, rest) = (read.is_empty(), later);
            while let Some(found) = search.look(&transcript, &Echoes::default(), false) {
                search = OutputSearch::new(pattern.clone(), SearchKind::Expect, found.place.end);
                all.push(found.groups);
            }
        }
        all
    }

    #[test]
    fn where_reads_end_changes_no_match() {
        let patterns = [
            r"n=(?<n>\d+)",
            r"n=(?<n>\d+(\.\d+)?)",
            r"^ok$",
            r"^ok\s*$",
            r"\bok\b",
            r"n=(?<rest>.*)",
            r"(?<word>\p{Han}+)",
            r"ok\nn=(?<n>\d*)",
        ];
        let pieces = [
            "n=", "1", "23", ".", "ok", " ", "\r\n", "\n", "通过", "\x1b[1m", "x",
        ];
        let mut random = fastrand::Rng::with_seed(6);
        for source in patterns {
            let mut count = 0;
            for _ in 0..10 {
                let output: String = (0..300).filter_map(|_| random.choice(pieces)).collect();
                let whole = matches(source, &output, || usize::MAX);
                assert_eq!(
                    matches(source, &output, || random.usize(1..4)),
                    whole,
                    "{source} in {output:?}"
                );
                count += whole.len();
            }
            assert!(count > 0, "{source} never matched");
        }
    }

    #[test]
    fn silence_settles_only_a_prompt() {
        for (source, output, settles) in [
            (r"\$ $", "user$ ", true),
            (r"root@.*#", "root@box:~#", true),
            (r"login:\s*$", "login: ", true),
            (r"result: (?<r>.*)$", "result: ", false),
            (r"^done$", "done", false),
            (r"n=\d+", "n=1", false),
        ] {
            let mut transcript = Transcript::default();
            transcript.push(output.as_bytes());
            let mut search = OutputSearch::new(
                Rc::new(OutputPattern::regex(source).unwrap()),
                SearchKind::Expect,
                0,
            );
            let mut found = |quiet| {
                search
                    .look(&transcript, &Echoes::default(), quiet)
                    .is_some()
            };
            assert_eq!((found(false), found(true)), (false, settles), "{source}");
        }
    }
}
