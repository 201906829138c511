//! A selection as GitHub Actions reads it.

use crate::Reason;
use serde_json::json;
use std::collections::BTreeSet;
use std::fmt::Write;

/// GitHub refuses a larger matrix.
const MOST_JOBS: usize = 256;
/// Keeps the summary readable, and well under GitHub's limit of 1 MiB.
const MOST_ROWS: usize = 500;
const LONGEST_CELL: usize = 300;

/// A selected target, crate or key.
#[derive(Default)]
pub struct Selected {
    pub name: String,
    pub reason: Reason,
    pub tags: Vec<String>,
    pub resources: Vec<String>,
}

/// The lines for `$GITHUB_OUTPUT`. `key` is what a job calls its entry's name.
pub fn outputs(key: &str, entries: &[Selected]) -> String {
    let job = |entries: &Vec<&Selected>| {
        let all = |field: fn(&Selected) -> &Vec<String>| {
            BTreeSet::from_iter(entries.iter().flat_map(|entry| field(entry)).cloned())
        };
        let names: Vec<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
        json!({ key: names.join(" "), "tags": all(|entry| &entry.tags), "resources": all(|entry| &entry.resources) })
    };
    let matrix = json!(Vec::from_iter(jobs(entries).iter().map(job)));
    let names = json!(Vec::from_iter(entries.iter().map(|entry| &entry.name)));
    format!(
        "matrix={matrix}\ntargets={names}\nskip_all={}\n",
        entries.is_empty()
    )
}

/// One job for each entry while that fits. Past that, entries that want the same runner share jobs.
fn jobs(entries: &[Selected]) -> Vec<Vec<&Selected>> {
    if entries.len() <= MOST_JOBS {
        return entries.iter().map(|entry| vec![entry]).collect();
    }
    let mut sorted = Vec::from_iter(entries);
    sorted.sort_by_key(|entry| (&entry.resources, &entry.tags));
    let likenesses: [fn(&&Selected, &&Selected) -> bool; 2] = [
        |a, b| a.resources == b.resources && a.tags == b.tags,
        |a, b| a.resources == b.resources,
    ];
    let mut groupings = likenesses
        .iter()
        .map(|alike| Vec::from_iter(sorted.chunk_by(alike)));
    let groups = groupings
        .find(|groups| groups.len() <= MOST_JOBS)
        .unwrap_or_else(|| vec![&sorted]);
    let fits = |size: &usize| {
        groups
            .iter()
            .map(|group| group.len().div_ceil(*size))
            .sum::<usize>()
            <= MOST_JOBS
    };
    let size = (1..entries.len()).find(fits).unwrap_or(entries.len());
    groups
        .iter()
        .flat_map(|group| group.chunks(size))
        .map(<[_]>::to_vec)
        .collect()
}

/// The Markdown for `$GITHUB_STEP_SUMMARY`.
pub fn summary(mode: &str, since: &str, base: Option<&str>, entries: &[Selected]) -> String {
    let base = base.unwrap_or("no commit");
    let mut page = format!("### Affected {mode} since {} ({base:.12})\n\n", code(since));
    if entries.is_empty() {
        return page + "None: no change reaches any.\n";
    }
    page += "| Selected | Reason |\n|---|---|\n";
    for entry in entries.iter().take(MOST_ROWS) {
        _ = writeln!(
            page,
            "| {} | {} |",
            code(&entry.name),
            code(&entry.reason.join(" -> "))
        );
    }
    if entries.len() > MOST_ROWS {
        _ = writeln!(page, "\nAnd {} more.", entries.len() - MOST_ROWS);
    }
    page
}

/// Text that stays text in a table's cell, whatever a file is called.
fn code(text: &str) -> String {
    let text: String = text
        .chars()
        .take(LONGEST_CELL)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = (
        "`".repeat(longest_run + 1),
        if longest_run > 0 { " " } else { "" },
    );
    format!("{fence}{pad}{}{pad}{fence}", text.replace('|', "\\|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_selection_shares_jobs_without_mixing_boards() {
        let entry = |n: usize| Selected {
            name: format!("//:{n}"),
            resources: vec![format!("board-{}", n % 3)],
            ..Selected::default()
        };
        let entries: Vec<_> = (0..1000).map(entry).collect();
        let jobs = jobs(&entries);
        assert!((200..=MOST_JOBS).contains(&jobs.len()));
        assert_eq!(
            BTreeSet::from_iter(jobs.iter().flatten().map(|entry| &entry.name)).len(),
            1000
        );
        assert!(
            jobs.iter()
                .all(|job| job.iter().all(|entry| entry.resources == job[0].resources))
        );
    }

    #[test]
    fn a_file_name_cannot_leave_its_cell() {
        assert_eq!(code("a|b`\n<img>"), "`` a\\|b` <img> ``");
    }
}
