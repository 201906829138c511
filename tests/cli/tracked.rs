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
fn no_kind_of_old_product_stands_in_for_a_new_one() {
    let ninja = "rule copy\n command = cp $in $out\n restat = 1\nbuild made: copy $word";
    for (inputs, set_up, makefile) in [
        (
            "lib",
            "true",
            "made: dir\n\tcp dir/it $@\ndir: in\n\trm -rf $@; mkdir $@; cp $(WORD) $@/it",
        ),
        (
            "lib",
            "true",
            "made: link\n\tcp link $@\nlink: in\n\tln -sf $(WORD) $@",
        ),
        (
            "lib",
            "true",
            "made: it | link\n\tcp link $@\nit: in\n\tcp $(WORD) $@\nlink:\n\tln -s it $@",
        ),
        (
            "lib/*",
            "ln -s it lib/link",
            "made: it\n\tcp link $@\nit: in\n\tcp $(WORD) $@",
        ),
        ("lib", "true", "all:\n\tninja"),
    ] {
        let project = Project::new(&format!(
            r#"build "it" {{ inputs "{inputs}"; writable-inputs
                sh "make -C lib WORD=new; cp lib/made {{{{out}}}}"
            }}"#
        ));
        project
            .write(".gitignore", "it\nmade")
            .write("lib/Makefile", makefile)
            .write("lib/build.ninja", ninja.replace("$word", "in\n"))
            .write("lib/in", "old")
            .write("lib/new", "new");
        project.shell(&format!(
            "git init -q; {set_up}; git add lib; make -C lib WORD=in"
        ));
        project.write("lib/in", "new ").build("it");
        let expected = if makefile.contains("WORD") {
            "new"
        } else {
            "new "
        };
        assert_eq!(project.read("graph-out/it/made"), expected, "{makefile}");
    }
}

#[test]
fn a_placed_symlink_is_the_untracked_file_that_it_leads_to() {
    let project = Project::new(
        r#"build "it" { inputs "lib/link" at=".config"; sh "cp .config {{out}}/it"; }"#,
    );
    project.shell("git init -q; mkdir lib; ln -s local lib/link; git add lib");
    for text in ["a", "b"] {
        project.write("lib/local", text).build("it");
        assert_eq!(project.read("graph-out/it/it"), text);
    }
}

#[test]
fn a_wildcard_goes_by_the_rules_where_its_folder_really_is() {
    for (root, folder, set_up, listed) in [
        ("os", "../lib", "true", "a.c"),
        (".", "link", "ln -s lib link", "a.c"),
        (".", "lib", "git init -q lib", "a.c a.o"),
        (
            ".",
            "lib",
            "echo '*.o' >lib/.gitignore; git add -f lib/a.o; git init -q lib",
            "a.c a.o",
        ),
    ] {
        let project = Project::new("");
        let kdl = LIST.replace("lib/*", &format!("{folder}/a.*"));
        project
            .write(format!("{root}/graph.kdl"), kdl)
            .write(".gitignore", "/lib/a.o");
        project.shell(&format!(
            "git init -q; mkdir lib; touch lib/a.c lib/a.o; {set_up}"
        ));
        project.build(&format!("-C {root} //:list"));
        let list = project.read(format!("{root}/graph-out/list/list"));
        assert_eq!(
            list.replace(&format!("{folder}/"), "").trim(),
            listed,
            "{set_up}"
        );
    }
}

#[test]
fn a_wildcard_takes_what_an_inner_repository_tracks() {
    let project = Project::new(LIST);
    project.write("lib/.gitignore", "*.bin\n.gitignore");
    project.shell("git init -q; git init -q lib; touch lib/a.bin lib/b.bin lib/c");
    for (name, listed) in [
        ("a", "lib/a.bin lib/c\n"),
        ("b", "lib/a.bin lib/b.bin lib/c\n"),
    ] {
        project.shell(&format!("git -C lib add -f {name}.bin"));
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

#[test]
fn a_folder_becomes_an_old_product_with_its_last_tracked_file() {
    let project = Project::new(
        r#"build "it" { inputs "lib"; writable-inputs; sh "make -C lib; cp lib/dir/made {{out}}"; }"#,
    );
    project
        .write("lib/Makefile", "dir: in\n\tcp in dir/made")
        .write("lib/in", "new")
        .write("lib/dir/.gitkeep", "");
    project.shell("git init -q; git add lib; printf old >lib/dir/made");
    for (change, made) in [("true", "old"), ("git rm -qf lib/dir/.gitkeep", "new")] {
        project.shell(change);
        project.build("");
        assert_eq!(project.read("graph-out/it/made"), made);
    }
}

#[test]
fn a_new_repository_above_the_root_is_noticed() {
    let project = Project::new("");
    project.write("os/graph.kdl", LIST).write(".gitignore", "b");
    project.shell("mkdir os/lib; touch os/lib/a os/lib/b");
    for (change, listed) in [("true", "lib/a lib/b\n"), ("git init -q", "lib/a\n")] {
        project.shell(change);
        // The second build finds every stamp old enough to trust.
        for _ in 0..2 {
            project.build("-C os list");
            assert_eq!(project.read("os/graph-out/list/list"), listed);
        }
    }
}

#[test]
fn the_index_is_copied_once_it_is_an_input() {
    let project = Project::new("");
    project.shell("git init -q; git add graph.kdl");
    for (inputs, listed) in [("", ""), ("", ""), (r#"".git""#, "graph.kdl\n")] {
        let kdl = format!(
            r#"build "it" {{ inputs "graph.kdl" {inputs}; writable-inputs; sh "git ls-files >{{{{out}}}}/it || true"; }}"#
        );
        project.write("graph.kdl", kdl).build("");
        assert_eq!(project.read("graph-out/it/it"), listed);
    }
}
