use crate::project::{GRAPH, Project, Ran, snapshot};

fn start(project: &Project, what: &str) {
    project.graph("init").exits(0).says(what);
    project.graph("fmt --check").exits(0);
    let checked = project.graph("check").exits(0).stderr;
    assert!(checked.ends_with("no errors\n"), "{checked}");
}

#[test]
fn an_empty_folder_gets_a_start_that_is_never_overwritten() {
    let project = Project::empty();
    start(&project, "a new project");
    project.graph("test").exits(0);
    project.write("graph.kdl", "// mine");
    project.graph("init").exits(2).says("already exists");
    assert_eq!(project.read("graph.kdl"), "// mine");
}

#[test]
fn a_lone_c_file_is_a_program() {
    let project = Project::empty();
    project.write(
        "hello.c",
        "#include <stdio.h>\nint main(void) { puts(\"hi\"); }\n",
    );
    start(&project, "a C project");
    project.graph("run hello").exits(0).says("hi");
}

#[test]
fn each_main_of_a_c_project_is_a_program_with_the_rest_as_its_library() {
    let project = Project::empty();
    let main = "#include <geo/area.h>\r\nint\r\nmain (void) { return area(2) - 4; }\r\n";
    project
        .write("api \"v2\"/geo/area.h", "int area(int);\n")
        .write("src/area.c", "int area(int side) { return side * side; }\n")
        .write("src/all.c", "#include \"area.c\"\n#include \"main.c\"\n")
        .write("src/main.c", main)
        .write("tools/{{odd}} [1]/main.c", main)
        .write("tools/area.c", main);
    start(&project, "a C project");
    for program in ["root", "tools", "area"] {
        project.graph(&format!("run {program}")).exits(0);
    }
}

#[test]
fn a_cargo_project_builds_and_passes() {
    let project = Project::empty();
    let manifest = "[package]\nname = \"tiny\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
    project
        .write("Cargo.toml", manifest)
        .write("src/main.rs", "fn main() {}\n");
    start(&project, "a Cargo project");
    project.graph("build fmt release").exits(0);
    assert!(project.path("graph-out/release/tiny").is_file());
    let owners = project
        .graph("query 'owners(Cargo.toml) ^ owners(src)'")
        .exits(0);
    owners.says("//crates/tiny:clippy");
    project.graph("-n").exits(0).says("//crates/tiny:build");
}

/// Starts a project whose build makes `hello` from `hello.c`, and runs that.
fn wraps(files: &[(&str, &str)], system: &str, program: &str) {
    let project = Project::empty();
    project.write(
        "hello.c",
        "int puts(const char *);\nint main(void) { puts(\"hi\"); }\n",
    );
    for (path, text) in files {
        project.write(path, text);
    }
    let sources = snapshot(&project.root);
    start(&project, &format!("a project that {system} builds"));
    project.build("");
    let program = project.path("graph-out/all").join(program);
    let ran = project.program(program.to_str().unwrap()).output();
    Ran::from(ran.unwrap()).exits(0).says("hi");
    assert!(!project.path("graph-out/all/CMakeFiles").exists());
    let mut left = snapshot(&project.root);
    left.retain(|path, _| !path.starts_with("graph-out") && path != "graph.kdl");
    assert!(left == sources);
}

#[test]
fn a_makefile_is_wrapped_even_if_its_products_are_lying_around() {
    let makefile =
        "bin/hello: hello.c\n\tmkdir -p bin; python3 -V; gcc -o $@ $<\nclean:\n\trm bin/hello\n";
    wraps(
        &[("Makefile", makefile), ("bin/hello", "old")],
        "make",
        "bin/hello",
    );
}

#[test]
fn cmake_is_wrapped_rather_than_the_makefile_beside_it() {
    let lists =
        "cmake_minimum_required(VERSION 3.16)\nproject(hello C)\nadd_executable(hello hello.c)";
    wraps(
        &[("CMakeLists.txt", lists), ("Makefile", "all:; false")],
        "CMake",
        "hello",
    );
}

#[test]
fn meson_is_wrapped() {
    let build = "project('hello', 'c')\nexecutable('hello', 'hello.c')";
    wraps(&[("meson.build", build)], "Meson", "hello");
}

#[test]
fn autoconf_is_wrapped() {
    let configure = "AC_INIT([hello], [1])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    wraps(
        &[("configure.ac", configure), ("Makefile.in", "hello:")],
        "configure",
        "hello",
    );
}

#[test]
fn a_file_that_cannot_be_written_whole_is_not_left_behind() {
    let project = Project::empty();
    let mut shell = project.program("sh");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$0\" init", GRAPH]);
    Ran::from(shell.output().unwrap())
        .exits(3)
        .says("cannot create `graph.kdl`");
    assert!(snapshot(&project.root).is_empty());
    start(&project, "a new project");
}
