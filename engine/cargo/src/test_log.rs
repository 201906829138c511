//! The single tests in the log of `cargo test` or of nextest.

use std::time::Duration;

/// One test function or documentation example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestCase {
    /// The package and the test program, as `app (tests/cli.rs)`, as far as the log tells.
    pub suite: String,
    pub name: String,
    pub verdict: TestVerdict,
    pub duration: Option<Duration>,
    /// What it printed if it failed, or why it is ignored.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestVerdict {
    Passed,
    Failed,
    Ignored,
}

/// Reads the output of the standard test harness and of nextest. Any other log gives nothing.
pub fn test_cases(log: &[u8]) -> Vec<TestCase> {
    let log = String::from_utf8_lossy(log);
    let mut reader = TestLogReader::default();
    let log = console::strip_ansi_codes(&log);
    log.lines().for_each(|line| reader.line(line));
    reader.cases
}

#[derive(Default)]
struct TestLogReader {
    cases: Vec<TestCase>,
    suite: String,
    /// Where the running program's cases start.
    first: usize,
    place: LogSection,
}

#[derive(Clone, Copy, Default)]
enum LogSection {
    #[default]
    BetweenPrograms,
    Verdicts,
    /// After a test's name, with its verdict still to come after what it prints.
    Running,
    /// In the failures, and in the output of this case.
    Failures(Option<usize>),
    /// In a run of nextest, and in the output of this case.
    Nextest(Option<usize>),
}

impl TestLogReader {
    fn line(&mut self, line: &str) {
        // A program that crashes prints no summary, so a heading counts anywhere.
        if let Some(suite) = suite_of(line) {
            (self.suite, self.place) = (suite, LogSection::BetweenPrograms);
            return;
        }
        if line.starts_with("    Starting ") && line.contains(" across ") {
            (self.first, self.place) = (self.cases.len(), LogSection::Nextest(None));
            return;
        }
        match self.place {
            LogSection::Nextest(case) => self.nextest_line(line, case),
            LogSection::BetweenPrograms => {
                if line.starts_with("running ") && line.trim_end_matches('s').ends_with(" test") {
                    (self.first, self.place) = (self.cases.len(), LogSection::Verdicts);
                }
            }
            _ if line.starts_with("test result: ") => self.place = LogSection::BetweenPrograms,
            _ if line == "failures:" => self.place = LogSection::Failures(None),
            LogSection::Verdicts | LogSection::Running => self.verdict_line(line),
            LogSection::Failures(case) => {
                let heading = line.strip_prefix("---- ");
                if let Some(name) = heading.and_then(|it| it.strip_suffix(" stdout ----")) {
                    let mut cases = self.first..self.cases.len();
                    self.place =
                        LogSection::Failures(cases.find(|&it| self.cases[it].name == name));
                } else if let Some(case) = case {
                    self.cases[case].output.extend([line, "\n"]);
                }
            }
        }
    }

    fn verdict_line(&mut self, line: &str) {
        let mut rest = line;
        if let Some((name, after)) = line
            .strip_prefix("test ")
            .and_then(|it| it.split_once(" ... "))
        {
            let modes = [" - should panic", " - compile fail", " - compile"];
            let name = modes
                .iter()
                .find_map(|it| name.strip_suffix(it))
                .unwrap_or(name);
            self.cases.push(TestCase {
                suite: self.suite.clone(),
                name: name.to_owned(),
                verdict: TestVerdict::Failed,
                duration: None,
                output: String::new(),
            });
            (rest, self.place) = (after, LogSection::Running);
        }
        let (LogSection::Running, Some(case)) = (self.place, self.cases.last_mut()) else {
            return;
        };
        if let Some(reason) = rest.strip_prefix("ignored") {
            case.verdict = TestVerdict::Ignored;
            case.output = reason.trim_start_matches([',', ' ']).to_owned();
        } else if rest.starts_with("ok") || rest.starts_with("bench:") {
            case.verdict = TestVerdict::Passed;
        } else if !rest.starts_with("FAILED") {
            return;
        }
        case.duration = rest
            .split_once(" <")
            .and_then(|it| seconds(it.1.strip_suffix('>')?));
        self.place = LogSection::Verdicts;
    }

    fn nextest_line(&mut self, line: &str, current: Option<usize>) {
        if line.starts_with("     Summary [") {
            self.place = LogSection::BetweenPrograms;
        } else if let Some((case, is_retry)) = nextest_case(line) {
            // Of a test that was tried again, the last verdict counts.
            let is_same = |it: &TestCase| (&it.suite, &it.name) == (&case.suite, &case.name);
            let earlier = is_retry.then(|| self.cases[self.first..].iter().position(is_same));
            if let Some(earlier) = earlier.flatten() {
                self.cases.remove(self.first + earlier);
            }
            let has_failed = case.verdict == TestVerdict::Failed;
            self.place = LogSection::Nextest(has_failed.then_some(self.cases.len()));
            self.cases.push(case);
        } else if let Some(case) = current {
            self.cases[case].output.extend([line.trim_start(), "\n"]);
        }
    }
}

/// Reads `0.25s`.
fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().strip_suffix('s')?.parse().ok()?).ok()
}

/// Reads `PASS [   0.25s] (1/2) app::cli name`, and says whether the test may have run before.
fn nextest_case(line: &str) -> Option<(TestCase, bool)> {
    const STATUS_WIDTH: usize = 12;
    let (status, rest) = line.split_at_checked(STATUS_WIDTH)?;
    let (time, rest) = rest.strip_prefix(" [")?.split_once("] ")?;
    let counted = rest.strip_prefix('(').and_then(|it| it.split_once(") "));
    let (suite, name) = counted.map_or(rest, |it| it.1).split_once(' ')?;
    let duration = seconds(time);
    let verdict = match status.split_whitespace().last()? {
        "SKIP" => TestVerdict::Ignored,
        // A test that is still running has no duration yet.
        _ if duration.is_none() => return None,
        "PASS" | "LEAK" | "SLOW" | "TMPASS" | "TIMEOUT-PASS" => TestVerdict::Passed,
        _ => TestVerdict::Failed,
    };
    let case = TestCase {
        suite: suite.to_owned(),
        name: name.to_owned(),
        verdict,
        duration,
        output: String::new(),
    };
    Some((case, status.contains("TRY")))
}

/// Reads `Running unittests src/lib.rs (…/deps/name-HASH)`, to which a step adds `of PACKAGE`, and
/// `Doc-tests name`.
fn suite_of(line: &str) -> Option<String> {
    if let Some(name) = line.strip_prefix("   Doc-tests ") {
        return Some(format!("{name} (documentation)"));
    }
    let (source, program) = line.strip_prefix("     Running ")?.split_once(" (")?;
    let source = source.trim_start_matches("unittests ");
    if let Some((_, package)) = program.rsplit_once(") of ") {
        return Some(format!("{package} ({source})"));
    }
    let (name, _hash) = program.rsplit('/').next()?.rsplit_once('-')?;
    Some(format!("{name} ({source})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_verdicts_and_failures_but_not_what_a_test_prints() {
        let log = "   Compiling app v0.1.0
     Running unittests src/lib.rs (target/debug/deps/app-0123456789abcdef)

running 4 tests
test adds ... \x1b[32mok\x1b[0m
test noisy - should panic ... from a child
ok
test slow ... ignored, needs a board
test wrong ... FAILED

failures:

---- wrong stdout ----
test imagined ... ok
1 is not 2

failures:
    wrong

test result: FAILED. 2 passed; 1 failed; 1 ignored
     Running tests/cli.rs (target/debug/deps/cli-0123456789abcdef)

running 1 test
test aborts ... error: test failed
   Doc-tests app

running 1 test
test src/lib.rs - add (line 3) ... ok
";
        let cases = test_cases(log.as_bytes());
        let found: Vec<_> = (cases.iter())
            .map(|it| (&*it.suite, &*it.name, it.verdict, &*it.output))
            .collect();
        let (unit, output) = ("app (src/lib.rs)", "test imagined ... ok\n1 is not 2\n\n");
        let expected = [
            (unit, "adds", TestVerdict::Passed, ""),
            (unit, "noisy", TestVerdict::Passed, ""),
            (unit, "slow", TestVerdict::Ignored, "needs a board"),
            (unit, "wrong", TestVerdict::Failed, output),
            ("cli (tests/cli.rs)", "aborts", TestVerdict::Failed, ""),
            (
                "app (documentation)",
                "src/lib.rs - add (line 3)",
                TestVerdict::Passed,
                "",
            ),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn any_log_gives_only_tests_that_it_names() {
        let lines = [
            "running 1 test",
            "test a ... ",
            "test a ... ok",
            "ok",
            "ignored",
            "failures:",
            "---- a stdout ----",
            "test result: ",
            "     Running x (y-1)",
            "     Running (",
            "\x1b[",
            "    Starting 1 test across 1 binary",
            "  TRY 2 FAIL [ 1e99s] (1/1) x test a",
            "  TRY 2 FAIL [ 1.0s] (1/1) x test a",
            "     Summary [",
        ];
        let (mut random, mut found) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let log =
                Vec::from_iter((0..12).map(|_| lines[random.usize(..lines.len())])).join("\n");
            let cases = test_cases(log.as_bytes());
            assert!(cases.len() <= log.matches("test a").count(), "{log}");
            found += cases.len();
        }
        assert!(found > 100);
    }
}
