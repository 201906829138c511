//! Symlinks in awkward places. Nothing outside `graph-out` is ever removed or overwritten.

use crate::project::{Project, Ran};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

/// A folder outside the workspace, with a file that must survive.
fn precious(project: &Project, file: &str) -> PathBuf {
    let folder = project.outside.path().join("precious");
    project.write(folder.join(file), "precious");
    folder
}

#[test]
fn a_private_copy_puts_nothing_behind_a_copied_link() {
    let project = Project::new(
        r#"
        build "through" { inputs "*" "vendor/lib.h"; writable-inputs; sh "cp vendor/lib.h {{out}}"; }
        build "placed" { inputs "*"; inputs "other" at="vendor/lib.h"; sh "cp vendor/lib.h {{out}}"; }
        "#,
    );
    symlink(precious(&project, "lib.h"), project.path("vendor")).unwrap();
    assert_eq!(project.write("other", "other").build(""), 2);
    assert_eq!(project.read("graph-out/through/lib.h"), "precious");
    assert_eq!(project.read("graph-out/placed/lib.h"), "other");
    assert_eq!(project.read("vendor/lib.h"), "precious");
}

#[test]
fn graph_out_may_link_to_an_empty_folder_and_to_no_other() {
    let project = Project::new(r#"build "notes" { sh "echo new > {{out}}/new"; }"#);
    let folder = precious(&project, "notes/old");
    symlink(&folder, project.path("graph-out")).unwrap();
    for command in ["build", "clean"] {
        project.graph(command).exits(3).says("an empty one");
        assert_eq!(project.read("graph-out/notes/old"), "precious");
    }
    fs::remove_dir_all(folder.join("notes")).unwrap();
    assert_eq!(project.build(""), 1);
    project.graph("clean").exits(0);
    assert_eq!(project.build(""), 0);
    assert_eq!(project.read(folder.join("notes/new")), "new\n");
}

#[test]
fn what_a_removed_target_left_is_no_way_out_and_no_obstacle() {
    let project =
        Project::new(r#"build "a" { sh "ln -s ../../src {{out}}/link; touch {{out}}/file"; }"#);
    project.write("src/b/keep", "precious").build("");
    let target = r#"build "b" { sh "touch {{out}}/made"; }"#;
    project
        .write("graph.kdl", "")
        .write("targets/a/link.kdl", target)
        .write("targets/a/file.kdl", target);
    assert_eq!(project.build("//..."), 2);
    assert_eq!(project.read("src/b/keep"), "precious");
}

#[test]
fn graph_follows_no_link_that_an_action_made() {
    let project = Project::new(
        r#"
        build "cleared" { each "src/*"; outputs "sub/{{stem}}"; sh "rmdir {{out}}/sub; ln -s ../../src {{out}}/sub; false"; }
        build "written" { sh "ln -s ../../src/keep {{out}}/text"; run "echo" "new" stdout="text"; }
        build "links" { sh "cd {{out}}; echo own > file; ln -s file near; ln -s ../../src/keep far"; }
        build "far" { run "cat" stdin="{{:links/far}}"; }
        build "near" { run "cat" stdin="{{:links/near}}" stdout="text"; }
        "#,
    );
    let ran = project
        .write("src/keep", "precious")
        .graph("build -k --json");
    let ran = ran.exits(1).says("`src/keep` is not among its inputs");
    for label in ["//:cleared", "//:written", "//:far"] {
        assert_eq!(ran.status(label), "failed");
    }
    assert_eq!(project.read("graph-out/near/text"), "own\n");
    assert_eq!(project.read("src/keep"), "precious");
}

#[test]
fn each_over_a_linked_output_reads_what_it_leads_to() {
    let project = Project::new(
        r#"
        build "lib" { inputs "in"; sh "cp in {{out}}/a.so.1; ln -s a.so.1 {{out}}/a.so"; }
        build "copy" { each "{{:lib/*.so}}"; run "cat" "{{file}}" stdout="{{stem}}"; }
        "#,
    );
    for text in ["one", "two"] {
        assert_eq!(project.write("in", text).build("copy"), 2);
        assert_eq!(project.read("graph-out/copy/a"), text);
    }
}

#[test]
fn a_cached_link_to_a_dependency_does_not_dangle() {
    let project = Project::new(
        r#"
        build "real" { sh "echo real > {{out}}/file"; }
        build "near" { sh "ln -s ../../{{:real/file}} {{out}}"; }
        build "far" { sh "ln -s ../../{{:near}} {{out}}/near"; }
        "#,
    );
    project.build("far");
    project.graph("clean").exits(0);
    assert_eq!(project.build("far"), 0);
    assert_eq!(project.read("graph-out/far/near/file"), "real\n");
}

#[test]
fn what_a_link_leads_to_is_put_right_however_it_is_named() {
    let project = Project::new(
        r#"
        build "real" { sh "echo real > {{out}}/file"; }
        build "relative" { sh "ln -s ../../{{:real/file}} {{out}}"; }
        build "absolute" { sh "ln -s $PWD/{{:real/file}} {{out}}"; }
        build "indirect" { sh "cp -P {{:relative}}/file {{out}}"; }
        "#,
    );
    for name in ["relative", "absolute", "indirect"] {
        let link = format!("graph-out/{name}/file");
        project.build(name);
        project.graph("clean").exits(0);
        // The later ones find the link's own folder vouched for.
        for _ in 0..4 {
            assert_eq!(project.build(name), 0);
            assert_eq!(project.read(&link), "real\n");
            project.write("graph-out/real/file", "edited");
        }
    }
}

#[test]
fn an_output_that_names_a_linked_graph_out_is_given_to_no_other() {
    let project = Project::new(r#"build "where" { sh "cd {{out}}; pwd -P > text"; }"#);
    // Neither folder exists yet, as after a scratch area was emptied.
    for scratch in ["first", "second"] {
        symlink(
            project.root.with_file_name(scratch),
            project.path("graph-out"),
        )
        .unwrap();
        project.build("");
        let text = project.read("graph-out/where/text");
        assert!(text.ends_with(&format!("/{scratch}/where\n")), "{text}");
        project.graph("clean").exits(0);
        assert_eq!(project.build(""), 0);
        fs::remove_file(project.path("graph-out")).unwrap();
    }
}

#[test]
fn a_way_back_into_one_checkout_is_no_way_into_a_copy() {
    for target in ["$PWD/real", "../one/real"] {
        let project = Project::empty();
        let kdl = r#"build "it" { inputs "link" "real"; run "cpp" "-P" "link" stdout="result"; }"#;
        project.write("one/graph.kdl", kdl).write("one/real", "old");
        project.shell(&format!("cd one; ln -s {target} link; cp -a . ../two"));
        project.build("-C one");
        project.write("one/real", "new").build("-C two");
        assert_eq!(project.read("two/graph-out/it/result").trim(), "new");
    }
}

#[test]
fn a_cwd_that_becomes_a_symlink_is_refused_as_from_clean() {
    let project = Project::new(r#"build "it" { inputs "sub/a"; cwd "sub"; run "cat" "a"; }"#);
    project.write("sub/a", "").build("it");
    project.shell("mv sub real; ln -s real sub");
    let ran = project.graph("build it").exits(1);
    assert!(ran.stderr.contains("behind a symlink"), "{}", ran.stderr);
}

#[test]
fn a_folder_that_is_moved_and_linked_back_is_followed() {
    let project = Project::new(
        r#"build "it" { inputs "lib/inc/a"; sh "realpath --relative-to=. lib/inc/a > {{out}}/result"; }"#,
    );
    project.write("lib/inc/a", "").build("it");
    project.build("it");
    project.shell("mv lib real; ln -s real lib");
    project.build("it");
    assert_eq!(project.read("graph-out/it/result"), "real/inc/a\n");
}

#[test]
fn a_source_symlink_to_an_output_shows_only_what_a_dependency_has_made() {
    for (setting, link) in [
        ("", "../graph-out/app/app"),
        ("writable-inputs;", "../graph-out/app/app"),
        ("writable-inputs;", "$PWD/graph-out/app/app"),
    ] {
        let project = Project::new(&format!(
            r#"build "app" {{ inputs "src"; sh "cp src {{{{out}}}}/app"; }}
            build "image" {{ inputs "root/app"; deps ":app"; {setting} sh "cat root/app >{{{{out}}}}/it"; }}
            build "stray" {{ inputs "root"; {setting} sh "cat root/app"; }}
            build "behind" {{ inputs "folder/app"; {setting} sh "cat folder/app"; }}"#
        ));
        project.shell(&format!(
            "mkdir root; ln -s {link} root/app; ln -s graph-out/app folder"
        ));
        for text in ["1", "1", "1", "2"] {
            if !project.path("src").exists() || project.read("src") != text {
                project.write("src", text);
            }
            project.build("image");
            assert_eq!(project.read("graph-out/image/it"), text, "{setting}");
        }
        project.graph("build stray").exits(1).says("root/app");
        let behind = project.graph("build behind").exits(2);
        behind.says("there is no file `folder/app`");
    }
}

#[test]
fn an_output_is_no_tool() {
    let project = Project::new(
        r#"build "made" { sh "printf '#!/bin/sh\\necho made' >{{out}}/it; chmod +x {{out}}/it"; }
        build "user" { deps ":made"; tools "it"; sh "it >{{out}}/said"; }"#,
    );
    project.write_program("../bin/it", "#!/bin/sh\necho installed");
    project.build("made");
    project.shell("mkdir ../links; ln -s $PWD/graph-out/made/it ../links");
    let folders = ["graph-out/made", "../links", "../bin"];
    let path = folders.map(|it| project.path(it).display().to_string());
    let mut graph = project.command("build user");
    Ran::from(graph.env("PATH", path.join(":")).output().unwrap()).exits(0);
    assert_eq!(project.read("graph-out/user/said"), "installed\n");

    let named = format!(r#"tools "{}/it""#, path[1]);
    let kdl = project.read("graph.kdl").replace(r#"tools "it""#, &named);
    let ran = project.write("graph.kdl", kdl).graph("build user");
    ran.exits(3).says("leads to an output");
}

#[test]
fn an_output_chooses_no_tool() {
    let project = Project::new(
        r#"build "made" { sh "printf '#!/usr/bin/env it' >{{out}}/script; chmod +x {{out}}/script"; }
        test "script" { deps ":made"; run "./link"; }
        test "pinned" { deps ":made"; run "pinned"; }"#,
    );
    project
        .write_program("../pyenv/shims/it", "#!/bin/sh")
        .write_program("../pyenv/shims/pinned", "#!/bin/sh")
        .write_program("../pyenv/bin/pyenv", "#!/bin/sh\necho /bin/true")
        .shell("ln -s graph-out/made/script link");
    let test = |name: &str| {
        let search = format!("{}:/usr/bin:/bin", project.path("../pyenv/shims").display());
        let mut graph = project.command(&format!("test {name}"));
        Ran::from(graph.env("PATH", search).output().unwrap())
    };
    test("script").exits(1).says(r#"add `tools "it"`"#);
    project.shell("ln -s graph-out/made/script .python-version");
    test("pinned")
        .exits(3)
        .says(".python-version leads to an output");
}
