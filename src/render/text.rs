//! What actions print, made fit to show, and the words for counts and times.

use console::StyledObject;
use graph_cargo::{TestVerdict, test_cases};
use graph_process::masked;
use std::fmt::Write;
use std::time::Duration;

/// How much of a log's end is read for an excerpt.
pub(crate) const LOG_WINDOW: usize = 512 << 10;
/// A compiler's first error and a test's last words are what matter.
const FIRST_LINES: usize = 60;
const LAST_LINES: usize = 140;
const LONGEST_LINE: usize = 2000;

/// The form of every line about an action.
pub(crate) fn timed_line(word: StyledObject<&str>, duration: Duration, subject: &str) -> String {
    format!("{word:>9} [{:>7}] {subject}", time(duration))
}

/// Text with no secret, and no control but tabs and line ends and, if asked for, colours that end with their line.
pub(crate) fn clean(bytes: &[u8], colours: bool) -> String {
    let mut cleaner = Cleaner {
        colours,
        ..Cleaner::default()
    };
    for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
        // A parser for each line, so that a sequence that never ends hides no more than that.
        vte::Parser::new().advance(&mut cleaner, line.as_bytes());
        if std::mem::take(&mut cleaner.is_coloured) {
            cleaner.text += "\x1b[0m";
        }
        cleaner.text.extend(line.ends_with('\n').then_some('\n'));
        (cleaner.line_start, cleaner.has_returned) = (cleaner.text.len(), false);
    }
    masked(&cleaner.text).into_owned()
}

#[derive(Default)]
struct Cleaner {
    text: String,
    colours: bool,
    line_start: usize,
    is_coloured: bool,
    /// What follows a carriage return replaces the line, as progress meters intend.
    has_returned: bool,
}

impl vte::Perform for Cleaner {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.has_returned) {
            self.text.truncate(self.line_start);
        }
        self.text
            .extend((character == '\t' || !character.is_control()).then_some(character));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.has_returned = true,
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, marks: &[u8], _: bool, action: char) {
        if self.colours && action == 'm' && marks.is_empty() {
            let mut separator = "\x1b[";
            for param in params {
                for number in param {
                    _ = write!(self.text, "{separator}{number}");
                    separator = ":";
                }
                separator = ";";
            }
            self.text.push('m');
            self.is_coloured = true;
        }
    }
}

/// Whole, clean lines from the start and the end of a log, of which `log` may be only the last
/// [`LOG_WINDOW`] bytes. Rust tests that failed before the end take the place of the start.
pub(crate) fn excerpt(log: &[u8], label: &str, colours: bool) -> String {
    let lines = lines_of(log);
    let has_start = log.len() < LOG_WINDOW;
    let (first, rest) = lines.split_at(lines.len().min(if has_start { FIRST_LINES } else { 0 }));
    let (middle, last) = rest.split_at(rest.len().saturating_sub(LAST_LINES));
    let failures = match middle {
        [] => String::new(),
        _ => failed_tests(&[first, middle].concat().concat()),
    };
    let mut is_cut = false;
    let mut show = |lines: &[&[u8]]| -> String {
        let mut text = String::new();
        for line in lines {
            let line = clean(line, colours);
            let line = line.trim_end_matches('\n');
            is_cut |= console::measure_text_width(line) > LONGEST_LINE;
            text.extend([&console::truncate_str(line, LONGEST_LINE, "…"), "\n"]);
        }
        text
    };
    let mut failures = lines_of(failures.as_bytes());
    failures.truncate(LAST_LINES);
    let (failures, first, last) = (show(&failures), show(first), show(last));
    let gap = |what: &str| format!("[{what} left out: `graph log {label}` prints all]\n");
    match middle.len() {
        _ if !failures.is_empty() => failures + &gap("the other tests are") + &last,
        _ if !has_start => gap("the start is") + &last,
        0 if is_cut => first + &last + &gap("the ends of long lines are"),
        0 => first + &last,
        lines => first + &gap(&count(lines, "line")) + &last,
    }
}

fn lines_of(log: &[u8]) -> Vec<&[u8]> {
    log.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Each with what it printed.
fn failed_tests(log: &[u8]) -> String {
    let cases = test_cases(log).into_iter();
    (cases.filter(|it| it.verdict == TestVerdict::Failed))
        .map(|it| format!("test {} of {} failed\n{}", it.name, it.suite, it.output))
        .collect()
}

/// `1 action`, `2 actions`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `12ms`, `1.2s`, `3m 07s`.
pub(crate) fn time(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f32()),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// One word for a shell.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_survive_and_they_end_with_their_line() {
        let log =
            b"\x1b[2J\x1b[?1049h\x1b[1;31mred\x07\r\n\x1b]0;title\n10%\r99%\r\n\ta\xff\xc2\x9b";
        assert_eq!(clean(log, false), "red\n\n99%\n\ta\u{fffd}");
        assert_eq!(clean(log, true), "\x1b[1;31mred\x1b[0m\n\n99%\n\ta\u{fffd}");
    }

    #[test]
    fn no_bytes_get_a_control_through() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = b"\x1b\x1b[[]P;?01mJa\r\n\x07\x08\x7f\xc2\x9b\x9c\\";
        for _ in 0..2000 {
            let log: Vec<u8> = (0..30).map(|_| *random.choice(alphabet).unwrap()).collect();
            let text = clean(&log, false);
            assert!(text.chars().all(|it| it == '\n' || !it.is_control()));
        }
    }

    #[test]
    fn a_log_that_is_one_endless_line_is_cut() {
        let text = excerpt(&vec![b'x'; LOG_WINDOW], "//:a", false);
        assert!(text.len() < 2 * LONGEST_LINE && text.contains("`graph log //:a`"));
    }
}
