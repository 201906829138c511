//! Output as it comes, in whole lines, each marked with its action.

use crate::render::text::clean;
use console::{colors_enabled_stderr, style};
use graph_build::ActionName;
use rustc_hash::FxHashMap;
use std::thread::ThreadId;

/// A longer line is broken, so that memory stays flat.
const LONGEST_WAITING: usize = 16 << 10;

/// The lines that have not ended, by action and by run.
#[derive(Default)]
pub(super) struct OpenLines(FxHashMap<(String, ThreadId), Vec<u8>>);

impl OpenLines {
    /// The lines that these bytes complete.
    pub(super) fn push(&mut self, action: ActionName<'_>, run: ThreadId, bytes: &[u8]) -> String {
        let waiting = self.0.entry((action.to_string(), run)).or_default();
        waiting.extend_from_slice(bytes);
        let whole = match waiting.iter().rposition(|&byte| byte == b'\n') {
            Some(end) => end + 1,
            None if waiting.len() > LONGEST_WAITING => waiting.len(),
            None => 0,
        };
        marked(action, '|', waiting.drain(..whole).as_slice())
    }

    pub(super) fn end(&mut self, action: ActionName<'_>) -> String {
        let name = action.to_string();
        let rests = self.0.extract_if(|(of, _), _| *of == name);
        rests.map(|(_, rest)| marked(action, '|', &rest)).collect()
    }
}

pub(super) fn marked(action: ActionName<'_>, sign: char, lines: &[u8]) -> String {
    let mark = style(format!("{action} {sign}")).for_stderr().dim();
    let lines = clean(lines, colors_enabled_stderr());
    lines
        .lines()
        .map(|line| format!("{mark} {line}\n"))
        .collect()
}
