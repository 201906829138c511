//! What git tracks decides which files a wildcard takes, and their ages in a private copy.

use crate::project::Project;

const LIST: &str = r#"build "list" { inputs "lib/*"; run "echo" "{{inputs}}" stdout="list"; }"#;

#[test]
fn old_products_are_made_again_wherever_their_sources_are_tracked() {
    for (root, folder, set_up) in [
        ("os", "../lib", "git add lib"),
        (
            ".",
            "link/lib",
            "mkdir real; mv lib real; ln -s real link; git add real link",
        ),
        (".", "lib", "git -C lib init -q; git -C lib add ."),
        (
            ".",
            "lib",
            "mv lib/in real; ln -s ../real lib/in; git add real lib/Makefile",
        ),
    ] {
        let project = Project::new("");
        let kdl = format!(
            r#"build "it" {{ inputs "{folder}"; writable-inputs
                sh "make -C {folder} WORD=new; cp {folder}/made {{{{out}}}}"
            }}"#
        );
        project
            .write(format!("{root}/graph.kdl"), kdl)
            .write("lib/Makefile", "made: in\n\techo $(WORD) >made\n")
            .write("lib/in", "");
        project.shell(&format!(
            "git init -q; {set_up}; cd {root}; make -C {folder} WORD=old"
        ));
        project.build(&format!("-C {root} it"));
        let made = project.read(format!("{root}/graph-out/it/made"));
        assert_eq!(made, "new\n", "{set_up}");
    }
}

#[test]
fn a_wildcard_takes_what_an_inner_repository_tracks() {
    let project = Project::new(LIST);
    project.write(".gitignore", "*.bin");
    project.shell("git init -q; git init -q lib; touch lib/a.bin lib/b.bin lib/c");
    for (name, listed) in [
        ("a", "lib/a.bin lib/c\n"),
        ("b", "lib/a.bin lib/b.bin lib/c\n"),
    ] {
        project.shell(&format!("git -C lib add {name}.bin"));
        project.build("");
        assert_eq!(project.read("graph-out/list/list"), listed);
    }
}

#[test]
fn nothing_is_built_on_a_guess_if_git_fails() {
    let copy = r#"build "copy" { inputs "lib"; writable-inputs; sh "true"; }"#;
    let project = Project::new(&format!("{LIST}\n{copy}"));
    project.write(".gitignore", "*.bin").write("lib/a.bin", "");
    project.shell("git init -q; git add -f lib; echo '[broken' >>.git/config");
    for target in ["list", "copy"] {
        let ran = project.graph(&format!("build {target}")).exits(3);
        ran.says("git does not say which files it tracks: fatal: bad config");
    }
}
