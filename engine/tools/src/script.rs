//! `#!` lines.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// As much of a `#!` line as Linux reads.
const MOST_BYTES: u64 = 256;

/// The tool that a script's `#!` line needs: an absolute path, or the name that follows `env`.
pub fn interpreter_of(script: &Path) -> Option<String> {
    shebang(script)?.pop()
}

/// The programs that a script's first line starts, in order.
pub(crate) fn shebang(script: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    let mut file = File::open(script).ok()?.take(MOST_BYTES);
    file.read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = line.lines().next()?.split_whitespace();
    let mut programs = vec![words.next()?];
    if programs[0].ends_with("/env") {
        while let Some(word) = words.next() {
            let word = word.strip_prefix("-S").unwrap_or(word);
            if matches!(word, "-u" | "-C") {
                words.next();
            } else if !word.is_empty() && !word.starts_with('-') && !word.contains('=') {
                programs.push(word);
                break;
            }
        }
    }
    Some(programs.into_iter().map(str::to_owned).collect())
}
