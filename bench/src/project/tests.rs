use super::*;
use crate::Benchmark;
use clap::Parser;
use std::fs;

/// Runs the cases on a C program, without a cache, and gives the first error.
fn measure(build: &str, cases: &[ProjectCase]) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("project");
    fs::create_dir(&project).unwrap();
    fs::write(project.join("main.c"), "int main(void) { return 0; }").unwrap();
    let line = [
        "graph-bench",
        "project",
        project.to_str().unwrap(),
        "--edit=main.c",
        "--label=//:app",
        "--configure=mkdir out",
        "--build",
        build,
    ];
    let Benchmark::Project(args) = Benchmark::parse_from(line) else {
        unreachable!()
    };
    let language = check(&args).unwrap();
    let mut builder = Builder::new(&args, Some(Peer::Plain), folder.path().join("home")).unwrap();
    cases
        .iter()
        .try_for_each(|&case| builder.measure(case, &Edit::new(language)).map(drop))
        .map_err(|error| error.to_string())
}

#[test]
fn unconfined_each_edit_reaches_the_program_and_only_fresh_checkouts_are_configured() {
    let cases = [
        ProjectCase::Cold,
        ProjectCase::Edit,
        ProjectCase::SamePath,
        ProjectCase::OtherPath,
    ];
    assert_eq!(
        measure("cc -O2 -Wall -Werror main.c -o out/app", &cases),
        Ok(())
    );
}

#[test]
fn unconfined_a_stale_result_is_an_error() {
    let build = "test -e out/app || cc main.c -o out/app";
    assert_eq!(measure(build, &[ProjectCase::Cold]), Ok(()));
    let error = measure(build, &[ProjectCase::Cold, ProjectCase::Edit]).unwrap_err();
    assert!(error.contains("the result is stale"), "{error}");
}

#[test]
fn unconfined_a_failed_build_is_an_error_with_its_output() {
    let error = measure("echo $((6 * 7))nd >&2; false", &[ProjectCase::Cold]).unwrap_err();
    assert!(error.contains("42nd"), "{error}");
}
