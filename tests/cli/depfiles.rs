//! Depfiles whose paths are not those of the inputs that they stand for.

use crate::project::Project;
use std::fs;
use std::os::unix::fs::symlink;

const PREPROCESS: &str = "cc -E -P -MD -MF {{out}}/a.d -o {{out}}/a.i";

/// A target that preprocesses `a.c` with this script and these settings, beside `others`.
fn project(settings: &str, script: &str, others: &str) -> Project {
    let project = Project::new(&format!(
        r#"build "text" {{
            each "**/a.c"; outputs "a.i"; depfile "a.d"; tools "cc"
            {settings}
            sh "{script}"
        }}
        {others}"#
    ));
    project.write("src/a.c", "#include \"config.h\"\n");
    project
}

/// Each new content of `file` must reach the output.
#[track_caller]
fn assert_follows(project: &Project, file: &str) {
    for text in ["1", "2"] {
        project.write(file, text).build("text");
        assert_eq!(project.read("graph-out/text/a.i").trim(), text);
    }
}

/// A header that nothing includes must be left out of the key.
#[track_caller]
fn assert_narrows(project: &Project) {
    project.write("src/unused.h", "1").build("text");
    assert_eq!(project.write("src/unused.h", "2").build("text"), 0);
}

#[test]
fn a_header_counts_that_is_listed_from_another_folder() {
    let script = "cd src; cc -E -P -MD -MF ../{{out}}/a.d -o ../{{out}}/a.i a.c";
    assert_follows(&project(r#"inputs "src/*.h""#, script, ""), "src/config.h");
}

#[test]
fn a_header_counts_that_the_action_copied_first() {
    for folder in ["$TMPDIR", "{{out}}"] {
        let script = format!("cp x86.h {folder}/config.h; {PREPROCESS} -I{folder} src/a.c");
        assert_follows(&project(r#"inputs "*.h""#, &script, ""), "x86.h");
    }
}

#[test]
fn a_header_counts_that_is_placed_under_another_name() {
    let settings = r#"inputs "src/*.h"; inputs "x86.h" at="src/config.h""#;
    let project = project(settings, &format!("{PREPROCESS} src/a.c"), "");
    assert_follows(&project, "x86.h");
    assert_narrows(&project);
}

#[test]
fn a_generated_header_counts_behind_a_symlink() {
    let project = project(
        r#"inputs "src/*.h""#,
        &[PREPROCESS, " -I{{:headers}} src/a.c"].concat(),
        r#"build "headers" { inputs "value"; sh "cp value {{out}}/x86.h; ln -s x86.h {{out}}/config.h"; }"#,
    );
    assert_follows(&project, "value");
    assert_narrows(&project);
}

#[test]
fn a_generated_link_to_a_folder_of_headers_counts() {
    let project = project(
        "",
        &[PREPROCESS, " -I{{:headers}}/arch.h src/a.c"].concat(),
        r#"build "headers" {
            inputs "arch"
            sh "for n in 1 2; do mkdir {{out}}/$n; echo $n > {{out}}/$n/config.h; done; ln -s $(cat arch) {{out}}/arch.h"
        }"#,
    );
    assert_follows(&project, "arch");
}

#[test]
fn a_header_with_no_extension_drops_no_other_such_file() {
    let script = format!("{PREPROCESS} -Iinclude -DVERSION=$(cat meta/VERSION) src/a.c");
    let project = project(r#"inputs "meta/*" "include/*""#, &script, "");
    project
        .write("src/a.c", "#include <vector>\nVERSION\n")
        .write("include/vector", "");
    assert_follows(&project, "meta/VERSION");
}

#[test]
fn a_header_counts_in_a_private_copy_behind_a_linked_graph_out() {
    let script = format!("{PREPROCESS} -I$(pwd -P)/include src/a.c");
    let project = project(r#"inputs "include/*.h"; writable-inputs"#, &script, "");
    let scratch = project.outside.path().join("scratch");
    fs::create_dir(&scratch).unwrap();
    symlink(scratch, project.path("graph-out")).unwrap();
    assert_follows(&project, "include/config.h");
}

#[test]
fn a_test_that_fails_when_it_is_run_again_loses_its_pass() {
    let project = Project::new(
        r#"test "check" {
            inputs "a.h"; depfile "a.d"; secret-env "VERDICT"; cache #true
            sh "echo 'a: a.h' > {{out}}/a.d; $VERDICT"
        }"#,
    );
    project.write("a.h", "");
    for (arguments, verdict, code) in [
        ("test", "true", 0),
        ("test --rerun", "false", 1),
        ("test", "false", 1),
    ] {
        let status = project
            .command(arguments)
            .env("VERDICT", verdict)
            .output()
            .unwrap()
            .status;
        assert_eq!(status.code(), Some(code), "{arguments} with {verdict}");
    }
}
