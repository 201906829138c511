use crate::project::{Project, Ran};
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

const UNTIDY: &str = "// Why\nbuild   \"a\" {\n\tsh \"\"\"\n  true\n  \"\"\"  /* kept */\n\n\n}";

#[test]
fn check_names_the_files_that_fmt_then_lays_out() {
    let project = Project::new(UNTIDY);
    project
        .write("targets/tidy.kdl", "let a 1\n")
        .write("targets/a/b.kdl", "  unknown  1");
    let changed = "graph.kdl\ntargets/a/b.kdl\n";
    assert_eq!(project.graph("fmt --check").exits(1).stdout, changed);
    assert_eq!(project.read("graph.kdl"), UNTIDY);
    assert_eq!(project.graph("-C targets fmt").exits(0).stdout, changed);
    assert!(
        project
            .read("graph.kdl")
            .starts_with("// Why\nbuild \"a\" {\n    sh")
    );
    assert!(project.read("graph.kdl").contains("/* kept */"));
    project.graph("fmt --check").exits(0);
}

#[test]
fn line_endings_links_and_permissions_stay() {
    let project = Project::new(UNTIDY);
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project
        .write("shared/real.kdl", as_on_windows(UNTIDY))
        .write("targets/.keep", "");
    let real = project.path("shared/real.kdl");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    symlink(&real, project.path("targets/linked.kdl")).unwrap();
    project.graph("fmt").exits(0);
    assert_eq!(
        project.read(&real),
        as_on_windows(&project.read("graph.kdl"))
    );
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o664);
    assert!(project.path("targets/linked.kdl").is_symlink());
    assert_eq!(fs::read_dir(project.path("shared")).unwrap().count(), 1);
    project.graph("fmt --check").exits(0);
}

#[test]
fn a_file_with_a_mistake_is_left_alone_and_the_rest_are_not() {
    let project = Project::new("build   {");
    project.write("targets/a.kdl", "let   a 1");
    project.graph("fmt").exits(2).says("graph.kdl:1");
    assert_eq!(project.read("graph.kdl"), "build   {");
    assert_eq!(project.read("targets/a.kdl"), "let a 1\n");
    project
        .graph("fmt absent.kdl")
        .exits(2)
        .says("no file `absent.kdl`");
}

#[test]
fn an_editor_can_use_it_as_a_filter() {
    let project = Project::empty();
    let filter = |text: &str| -> Ran {
        let input = File::open(project.write("buffer", text).path("buffer")).unwrap();
        project
            .command("fmt -")
            .stdin(input)
            .output()
            .unwrap()
            .into()
    };
    assert_eq!(filter("let   a 1").exits(0).stdout, "let a 1\n");
    assert_eq!(filter("let a {").exits(2).says("1 | let a {").stdout, "");
}
