//! What is worth showing of the log of an action that passed.

use crate::render::text::{LOG_WINDOW, clean};
use graph_cache::store::Log;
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

/// A build's log, less Cargo's account of its progress, which is old news by now.
pub(super) fn warnings_in(log: &Log) -> Vec<u8> {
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

/// The table of checks with which a console test's log ends, or nothing.
pub(super) fn checks_in(log: &Log) -> String {
    let end = log.tail(8 << 10);
    let end = String::from_utf8_lossy(&end);
    let is_heading = |line: &&str| line.split_whitespace().eq(Stat::ALL.map(|(name, _)| name));
    let table = end.lines().skip_while(|line| !is_heading(line));
    let table: String = table.map(|line| format!("{:10}{line}\n", "")).collect();
    clean(table.as_bytes(), false)
}
