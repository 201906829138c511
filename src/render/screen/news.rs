//! What is worth showing of an action's log.

use crate::render::text::{LOG_WINDOW, clean};
use graph_cache::store::LogWriter;
use graph_kdl::console::Stat;

/// As Cargo aligns them.
const CARGO_STATUSES: [&str; 6] = [
    "   Compiling ",
    "    Checking ",
    " Documenting ",
    "   Generated ",
    "    Finished `",
    "    Blocking waiting ",
];

/// A log, less Cargo's account of its progress, which is old news by now.
pub(super) fn without_progress(log: &LogWriter) -> Vec<u8> {
    let log = log.tail(LOG_WINDOW);
    let is_news = |line: &&[u8]| {
        !CARGO_STATUSES
            .iter()
            .any(|it| line.starts_with(it.as_bytes()))
    };
    match log.len() {
        LOG_WINDOW => log,
        _ => (log
            .split_inclusive(|&byte| byte == b'\n')
            .filter(is_news)
            .flatten()
            .copied())
        .collect(),
    }
}

/// The tables of checks in a console test's log, as narrow as they go, or nothing. A run on
/// several boards has one for each, and it is headed by the board's folder.
pub(super) fn checks_in(log: &LogWriter) -> String {
    let log = log.tail(LOG_WINDOW);
    let log = String::from_utf8_lossy(&log);
    let heading = Stat::ALL.map(|(name, _)| name);
    let (mut rows, mut board, mut is_in_table) = (Vec::new(), "", false);
    for line in log.lines() {
        let cells: Vec<&str> = line.split_whitespace().collect();
        match cells[..] {
            ["==>", folder, "<=="] => (board, is_in_table) = (folder, false),
            _ if cells == heading => {
                rows.push([&[board][..], &heading].concat());
                is_in_table = true;
            }
            _ if is_in_table && cells.len() == heading.len() + 1 => rows.push(cells),
            _ => is_in_table = false,
        }
    }
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..=heading.len()).map(width).collect();
    let mut table = String::new();
    for row in &rows {
        table += &format!("    {:1$}", row[0], widths[0]);
        let numbers = row.iter().zip(&widths).skip(1);
        table.extend(numbers.map(|(cell, width)| format!("  {cell:>width$}")));
        table.push('\n');
    }
    clean(table.as_bytes(), false)
}
