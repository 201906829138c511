//! Files that `graph` did not make, in places where it writes or removes.

use crate::project::{GRAPH, Project, Ran, snapshot};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

fn with_a_package() -> Project {
    let project = Project::new(r#"build "top" { sh "touch {{out}}/a"; }"#);
    project.write(
        "targets/images.kdl",
        r#"build "a" { sh "touch {{out}}/a"; }"#,
    );
    project
}

fn files(folder: &Path) -> String {
    let files = snapshot(folder).into_iter().filter(|it| it.1.0 != "folder");
    Vec::from_iter(files.map(|it| it.0.display().to_string())).join(" ")
}

fn link_out(project: &Project) -> PathBuf {
    let folder = project.outside.path().join("big");
    fs::create_dir(&folder).unwrap();
    symlink(&folder, project.path("graph-out")).unwrap();
    folder
}

#[test]
fn a_graph_out_that_had_files_keeps_them() {
    let project = with_a_package();
    for file in [".gitignore", "images", "top/plot.svg"] {
        project.write(format!("graph-out/{file}"), "precious");
    }
    project.graph("clean").exits(0);
    let ran = project.graph("build -k //...").exits(3);
    ran.says("made `graph-out/images`")
        .says("made `graph-out/top`");
    project.graph("clean").exits(0);
    assert_eq!(
        files(&project.path("graph-out")),
        ".gitignore images top/plot.svg"
    );
    assert_eq!(project.read("graph-out/.gitignore"), "precious");
}

#[test]
fn a_linked_graph_out_keeps_what_was_put_among_the_outputs() {
    let project = with_a_package();
    let folder = link_out(&project);
    for _ in 0..2 {
        project.build("//...");
        project
            .write("graph-out/images/golden", "")
            .write("graph-out/notes", "");
        project.graph("clean").exits(0);
        assert_eq!(files(&folder), "images/golden notes");
    }
}

#[test]
fn unconfined_namespace_a_mounted_graph_out_keeps_other_files() {
    let project = with_a_package();
    let volume = project.outside.path().join("volume");
    fs::create_dir(&volume).unwrap();
    let mut mounted = project.program("bwrap");
    mounted.args(["--dev-bind", "/", "/", "--bind"]);
    mounted.args([&volume, &project.path("graph-out")]);
    let script = "$0 build //...; touch graph-out/notes; $0 clean";
    Ran::from(mounted.args(["sh", "-ec", script, GRAPH]).output().unwrap()).exits(0);
    assert_eq!(files(&volume), "notes");
}

#[test]
fn the_graph_out_of_the_first_release_is_cleaned() {
    for is_linked in [false, true] {
        let project = with_a_package();
        let linked = is_linked.then(|| link_out(&project));
        project.write("graph-out/.gitignore", "*\n");
        for file in [".graph/lock", "top/a", "images/a/a"] {
            project.write(format!("graph-out/{file}"), "");
        }
        project.graph("clean").exits(0);
        match linked {
            Some(folder) => assert!(snapshot(&folder).is_empty()),
            None => assert!(!project.path("graph-out").exists()),
        }
    }
}

#[test]
fn a_graph_out_that_has_lost_its_state_is_still_known() {
    let project = with_a_package();
    project.build("//...");
    fs::remove_dir_all(project.path("graph-out/.graph")).unwrap();
    project.build("//...");
    project.graph("clean").exits(0);
    assert!(!project.path("graph-out").exists());
}

#[test]
fn an_option_overwrites_only_what_it_wrote_before() {
    let project = with_a_package();
    project.write("release", "precious");
    for command in [
        "build --profile",
        "build --report",
        "build --junit",
        "compdb -o",
    ] {
        let ran = project.graph(&format!("{command} release"));
        ran.exits(2).says("would overwrite `release`");
        assert_eq!(project.read("release"), "precious");
        for _ in 0..2 {
            project.graph(&format!("{command} new")).exits(0);
        }
        fs::remove_file(project.path("new")).unwrap();
    }
}

#[test]
fn outside_the_sandbox_stdout_follows_no_link() {
    for (kind, command, setting) in [("task", "run", ""), ("build", "build", "sandbox #false;")] {
        for (link, file, code) in [
            ("ln -s $PWD/etc/version", "version", 0),
            ("ln etc/version", "version", 0),
            ("ln -s $PWD/etc", "etc/version", 1),
        ] {
            let steps = format!(r#"sh "{link} {{{{out}}}}"; run "echo" "1.2" stdout="{file}""#);
            let project = Project::new(&format!("{kind} t {{ {setting} {steps}; }}"));
            project.write("etc/version", "precious");
            project.graph(&format!("{command} t")).exits(code);
            assert_eq!(project.read("etc/version"), "precious");
        }
    }
}
