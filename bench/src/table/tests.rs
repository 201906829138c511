//! ninja and make stand in for `graph`, which this crate does not build.

use super::*;
use crate::Benchmark;
use clap::Parser;
use std::fs;

fn parse(options: &str) -> TableArgs {
    let line = ["graph-bench", "table"]
        .into_iter()
        .chain(options.split_whitespace());
    match Benchmark::parse_from(line) {
        Benchmark::Table(args) => args,
        Benchmark::Project(_) => unreachable!(),
    }
}

fn table(tools: &[BuildTool], options: &str) -> Result<String, String> {
    let mut out = Vec::new();
    print(&parse(options), tools, &mut out).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn unconfined_the_table_has_each_shape_and_the_growth() {
    let options = "--sizes 2,12 --megabytes 1 --seconds 0 --cases edit,touch";
    let text = table(&[BuildTool::Ninja, BuildTool::Make], options).unwrap();
    for start in [
        "| 12 actions | One source edited | ",
        "| 2 targets in one file | Every source touched † | ",
        "| One action with 12 inputs | One source edited | ",
        "| Four outputs of 1 MB | One source edited | ",
        "† ",
        "| Growth from 2 actions to 12 actions | ",
    ] {
        assert!(
            text.lines().any(|line| line.starts_with(start)),
            "no {start} in\n{text}"
        );
    }
    for table in text.split("\n\n") {
        let mut widths = table.lines().map(|line| line.matches('|').count());
        let first = widths.next().unwrap();
        assert!(widths.all(|width| width == first), "{table}");
    }
}

#[test]
fn unconfined_outputs_that_differ_are_an_error() {
    let args = parse("--shapes flat --sizes 1");
    let mut part = parts::chosen(&args).unwrap().remove(0);
    let folder = tempfile::tempdir().unwrap();
    let mut both = checkouts(
        &args,
        &[BuildTool::Ninja, BuildTool::Make],
        folder.path(),
        &*part.work,
    )
    .unwrap();
    fs::write(both[1].root().join("src/p0/f0.txt"), "other").unwrap();
    part.cases = vec![Case::Nothing];
    let error = measure::part(&args, &mut part, &mut both, |_| Ok(())).unwrap_err();
    assert_eq!(
        error.to_string(),
        "ninja and make disagree after the case `cold`"
    );
}

#[test]
fn unconfined_an_edit_to_a_header_must_reach_the_archive() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "a b.c",
            "#include \"used.h\"\n#include \"used.h\"\nconst char *a = A;",
        ),
        ("broken.c", "#error"),
        ("used.h", ""),
        ("unused.h", ""),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let edit = |header: &str| {
        let options = format!(
            r#"--shapes c --runs 1 --c-project {} --c-sources *.c --c-sources !broken.c --c-flags -DA="$a's" --c-header {header}"#,
            folder.path().display()
        );
        table(&[BuildTool::Ninja], &options)
    };
    let text = edit("used.h").unwrap();
    assert!(
        text.contains("| A C project of 1 sources | One header edited | "),
        "{text}"
    );
    let error = edit("unused.h").unwrap_err();
    assert!(error.contains("no source includes that file"), "{error}");
    let error = edit("../used.h").unwrap_err();
    assert!(
        error.contains("--c-header needs a file's path inside"),
        "{error}"
    );
}
