//! The settings that name files.

use crate::project::Project;
use std::fs;

#[test]
fn an_optional_input_may_come_and_go() {
    let project = Project::new(
        r#"build "a" {
            each "*.in"
            inputs ".config" "{{stem}}.args" optional=#true
            run "cat" "{{file}}" "{{inputs}}" stdout="{{stem}}"
        }"#,
    );
    project.write("x.in", "x").write(".gitignore", ".config");
    let built = || (project.build(""), project.read("graph-out/a/x"));
    assert_eq!(built(), (1, "x".into()));
    project.write(".config", "c").write("x.args", "a");
    assert_eq!(built(), (1, "xca".into()));
    fs::remove_file(project.path(".config")).unwrap();
    assert_eq!(built(), (1, "xa".into()));
    project.graph("check").exits(0).says("no errors\n");
}

#[test]
fn each_takes_lists_and_gives_some_files_their_own_values() {
    let project = Project::new(
        r#"
        let sources "main.c" "lib/*.c"
        build "a" {
            each "{{sources}}" "arch/*.S" "!lib/table.c"
            inputs "lib/table.c"
            let program "echo"
            let program "cat" for="arch/*"
            let words "{{file}}"
            let words "{{words}}" "lib/table.c" for="**/*.S"
            let words "unused" for="lob/*"
            run "{{program}}" "{{words}}" stdout="{{stem}}"
        }
        build "all" { run "cat" "{{:a/*}}" stdout="all"; }
        "#,
    );
    for file in [
        "main.c",
        "other.c",
        "lib/list.c",
        "lib/table.c",
        "arch/boot.S",
    ] {
        project.write(file, format!("[{file}]"));
    }
    assert_eq!(project.build(""), 4);
    assert_eq!(
        project.read("graph-out/all/all"),
        "[arch/boot.S][lib/table.c]lib/list.c\nmain.c\n"
    );
    let checked = project.graph("check").exits(0);
    checked.says("\"lob/*\"` matches no file").says("1 warning");
}
