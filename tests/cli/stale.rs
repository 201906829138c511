//! Every way in which an input can change, or seem to.

use crate::project::{GRAPH, Project};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

const COPY: &str = r#"build "copy" { inputs "in"; run "cp" "in" "{{out}}/out"; }"#;

#[test]
fn a_change_that_keeps_size_and_mtime_runs_again() {
    let project = Project::new(COPY);
    let date = |time| {
        File::open(project.path("in"))
            .unwrap()
            .set_modified(time)
            .unwrap()
    };
    let long_ago = SystemTime::now() - Duration::from_secs(9999);
    for (content, time) in [
        ("one", long_ago),
        ("two", long_ago),
        ("six", SystemTime::UNIX_EPOCH),
    ] {
        project.write("in", content);
        date(time);
        assert_eq!((project.build(""), project.build("")), (1, 0));
        assert_eq!(project.read("graph-out/copy/out"), content);
    }
}

#[test]
fn touching_or_returning_to_old_content_runs_nothing() {
    let project = Project::new(COPY);
    let build = |content| {
        let executed = project.write("in", content).build("");
        assert_eq!(project.read("graph-out/copy/out"), content);
        executed
    };
    assert_eq!(["main", "main", "branch", "main"].map(build), [1, 0, 1, 0]);
}

#[test]
fn a_glob_follows_its_files_their_modes_and_their_links() {
    let project = Project::new(
        r#"build "all" { each "src/*"; outputs "{{stem}}"; run "cp" "{{file}}" "{{out}}/{{stem}}"; }"#,
    );
    project
        .write("src/a", "a")
        .write("one", "1")
        .write("two", "2");
    assert_eq!(project.build(""), 1);
    symlink("../one", project.path("src/b")).unwrap();
    assert_eq!(project.build(""), 1);
    fs::remove_file(project.path("src/b")).unwrap();
    symlink("../two", project.path("src/b")).unwrap();
    assert_eq!(project.build(""), 1);
    assert_eq!(project.write("two", "3").build(""), 1);
    assert_eq!(project.read("graph-out/all/b"), "3");
    fs::set_permissions(project.path("src/a"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(project.build(""), 1);
    fs::remove_file(project.path("src/a")).unwrap();
    assert_eq!(project.build(""), 0);
    assert!(!project.path("graph-out/all/a").exists());
}

#[test]
fn wildcards_pass_over_exactly_what_git_ignores() {
    let project =
        Project::new(r#"build "list" { inputs "src/**"; run "echo" "{{inputs}}" stdout="list"; }"#);
    let listed = || {
        project.build("");
        project.read("graph-out/list/list")
    };
    let git = |arguments: &[&str]| {
        assert!(
            project
                .program("git")
                .args(arguments)
                .status()
                .unwrap()
                .success()
        )
    };
    git(&["init", "-q"]);
    project
        .write("src/a.c", "")
        .write("src/a.o", "")
        .write("src/gen/b.c", "")
        .write("src/gen/c.c", "");
    assert_eq!(listed(), "src/a.c src/a.o src/gen/b.c src/gen/c.c\n");
    project.write(".gitignore", "\u{feff}*.o\r\ngen/\r\n");
    assert_eq!(listed(), "src/a.c\n");
    git(&["add", "-f", "src/gen/b.c"]);
    assert_eq!(listed(), "src/a.c src/gen/b.c\n");
    project
        .write("src/.gitignore", "!a.o\n.gitignore")
        .write(".git/info/exclude", "a.c");
    assert_eq!(listed(), "src/a.o src/gen/b.c\n");
}

#[test]
fn only_declared_variables_get_in_and_each_is_in_the_key() {
    let project = Project::new(
        r#"
        let word "a"
        build "say" { env SET="{{word}}"; pass-env "PASSED"; sh "echo $SET ${PASSED-unset} $OTHER > {{out}}/said"; }
        "#,
    );
    let say = |arguments: &str, variables: &[(&str, &str)]| {
        let ran = crate::project::Ran::from(
            project
                .command(arguments)
                .envs(variables.iter().copied())
                .output()
                .unwrap(),
        );
        (ran.exits(0).executed(), project.read("graph-out/say/said"))
    };
    assert_eq!(
        say("build --json", &[("OTHER", "x")]),
        (1, "a unset\n".into())
    );
    assert_eq!(
        say("build --json", &[("OTHER", "y")]),
        (0, "a unset\n".into())
    );
    assert_eq!(say("build --json", &[("PASSED", "")]), (1, "a\n".into()));
    assert_eq!(
        say("build --json word=b", &[("PASSED", "p")]),
        (1, "b p\n".into())
    );
    assert_eq!(say("build --json", &[]), (0, "a unset\n".into()));
}

#[test]
fn a_tool_is_in_the_key_by_content_behind_a_symlink_too() {
    let project = Project::new(r#"build "say" { run "greet" stdout="said"; }"#);
    project
        .write_program("../real/one", "#!/bin/sh\necho 1\n")
        .write_program("../real/two", "#!/bin/sh\necho 2\n");
    fs::create_dir(project.path("../bin")).unwrap();
    let path = format!(
        "{0}/early:{0}/bin:/usr/bin:/bin",
        project.outside.path().display()
    );
    let say = || {
        assert!(
            project
                .command("build")
                .env("PATH", &path)
                .output()
                .unwrap()
                .status
                .success()
        );
        project.read("graph-out/say/said")
    };
    symlink("../real/one", project.path("../bin/greet")).unwrap();
    assert_eq!(say(), "1\n");
    project.write_program("../real/one", "#!/bin/sh\necho 3\n");
    assert_eq!(say(), "3\n");
    fs::remove_file(project.path("../bin/greet")).unwrap();
    symlink("../real/two", project.path("../bin/greet")).unwrap();
    assert_eq!(say(), "2\n");
    project.write_program("../early/greet", "#!/bin/sh\necho 4\n");
    assert_eq!(say(), "4\n");
}

#[test]
fn the_systems_name_is_in_every_key() {
    let project = Project::new(COPY);
    project.write("in", "");
    let build = |system| {
        project
            .write("graph.kdl", format!("system {system:?}\n{COPY}"))
            .build("")
    };
    assert_eq!(["image-1", "image-2", "image-1"].map(build), [1, 1, 0]);
}

fn with_depfile() -> Project {
    let project = Project::new(
        r#"build "text" {
            each "*.c"
            inputs "first/*" "second/*"
            outputs "{{stem}}.i"
            depfile "{{stem}}.d"
            run "cc" "-Ifirst" "-Isecond" "@second/flags.rsp" "-E" "-P" "-MD" "-MF" "{{out}}/{{stem}}.d" "{{file}}" stdout="{{stem}}.i"
        }"#,
    );
    project
        .write("a.c", "#include <x.h>\nFLAG\n")
        .write("second/x.h", "second\n")
        .write("second/flags.rsp", "-DFLAG=1");
    project
}

fn preprocessed(project: &Project) -> (u64, String) {
    (
        project.build(""),
        project
            .read("graph-out/text/a.i")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

#[test]
fn a_header_that_shadows_a_listed_one_or_is_deleted_runs_again() {
    let project = with_depfile();
    assert_eq!(preprocessed(&project), (1, "second 1".into()));
    project.write("first/x.h", "first\n");
    assert_eq!(preprocessed(&project), (1, "first 1".into()));
    fs::remove_file(project.path("first/x.h")).unwrap();
    assert_eq!(preprocessed(&project), (0, "second 1".into()));
    fs::remove_file(project.path("second/x.h")).unwrap();
    project.graph("build").exits(1).says("x.h: No such file");
}

#[test]
fn a_depfile_does_not_drop_what_a_compiler_never_lists() {
    let project = with_depfile();
    project.build("");
    project.write("second/flags.rsp", "-DFLAG=2");
    assert_eq!(preprocessed(&project), (1, "second 2".into()));
    project.write(
        "second/x.h",
        "#if __has_include(<maybe.h>)\nfound\n#endif\n",
    );
    assert_eq!(preprocessed(&project), (1, "2".into()));
    project.write("first/maybe.h", "");
    assert_eq!(preprocessed(&project), (1, "found 2".into()));
}

#[test]
fn a_clone_elsewhere_with_a_copy_of_the_cache_runs_nothing() {
    let (first, second) = (with_depfile(), with_depfile());
    first.build("");
    assert!(
        first
            .program("cp")
            .arg("-r")
            .args([first.cache(), second.cache()])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(preprocessed(&second), (0, "second 1".into()));
}

#[test]
fn the_checkouts_path_is_in_a_result_only_through_root() {
    let kdl = r#"
        build "direct" { inputs "a.c"; run "cc" "-g" "-c" "a.c" "-o" "{{out}}/a.o"; }
        build "scripted" { inputs "a.c"; tools "cc"; sh "cc -g -c a.c -o {{out}}/a.o; cd graph-out; cd scripted; cd ..; test -d scripted"; }
        build "tied" { run "echo" "{{root}}" stdout="root"; }
    "#;
    let mut project = Project::new(kdl);
    assert_eq!(project.write("a.c", "int a;").build(""), 3);
    for object in ["graph-out/direct/a.o", "graph-out/scripted/a.o"] {
        let object = fs::read(project.path(object)).unwrap();
        assert!(!String::from_utf8_lossy(&object).contains(project.root.to_str().unwrap()));
    }
    let moved = project.root.with_file_name("moved");
    fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    assert_eq!(project.build(""), 1);
    assert_eq!(
        project.read("graph-out/tied/root").trim(),
        project.root.to_str().unwrap()
    );
}

#[test]
fn a_wildcard_finds_no_undeclared_file() {
    let project =
        Project::new(r#"build "all" { inputs "src/**/*.txt"; sh "cat src/*/* > {{out}}/all"; }"#);
    (0..40).for_each(|number| _ = project.write(format!("src/{}/{number}.txt", number % 2), "x"));
    assert_eq!(project.build(""), 1);
    project
        .write("src/1/other.dat", "y")
        .write("src/0/0.txt", "z");
    assert_eq!(project.build(""), 1);
    assert_eq!(
        project.read("graph-out/all/all"),
        format!("z{}", "x".repeat(39))
    );
}

#[test]
fn a_dependencys_dependency_is_not_readable() {
    let project = Project::new(
        r#"
        build "a" { sh "echo a > {{out}}/a"; }
        build "b" { sh "cp {{:a/a}} {{out}}/b"; }
        build "c" { deps ":b"; sh "cat graph-out/b/b graph-out/a/a"; }
        "#,
    );
    project
        .graph("build c")
        .exits(1)
        .says(r#"add `deps "//:a"`"#);
}

#[test]
fn a_depfile_that_covers_only_the_last_of_several_sources_narrows_nothing() {
    let project = Project::new(
        r#"build "both" { inputs "*.c" "*.h"; depfile "d"; tools "cc"; sh "cc -E -P -MD -MF {{out}}/d a.c b.c > {{out}}/text"; }"#,
    );
    project.write("a.c", "#include \"a.h\"\n").write("b.c", "");
    for word in ["one", "two"] {
        assert_eq!(project.write("a.h", word).build(""), 1);
        assert_eq!(project.read("graph-out/both/text").trim(), word);
    }
}

#[test]
fn a_simple_utility_is_confined_like_any_program() {
    let project =
        Project::new(r#"build "copy" { inputs "a b"; sh "cp {{inputs}} hidden {{out}}"; }"#);
    project.write("a b", "1").write("hidden", "2");
    project
        .graph("build")
        .exits(1)
        .says(r#"add `inputs "hidden"`"#);
    project
        .write(
            "graph.kdl",
            project.read("graph.kdl").replace(" hidden", ""),
        )
        .build("");
    assert_eq!(project.read("graph-out/copy/a b"), "1");
}

#[test]
fn a_header_that_shadows_an_unlisted_one_in_a_system_folder_runs_again() {
    let project = Project::new(
        r#"build "text" { inputs "a.c" "inc/**"; depfile "d"; run "cc" "-Iinc" "-E" "-MMD" "-MF" "{{out}}/d" "a.c" stdout="text"; }"#,
    );
    project.write("a.c", "#include <sys/uio.h>\n").build("");
    assert_eq!(project.write("inc/sys/uio.h", "shadowed\n").build(""), 1);
    assert!(project.read("graph-out/text/text").contains("shadowed"));
}

#[test]
fn wildcards_pass_over_what_git_ignores_at_the_root_too() {
    let project =
        Project::new(r#"build "list" { inputs "**/*.c"; run "echo" "{{inputs}}" stdout="list"; }"#);
    for file in ["a.c", "scratch.c", "target/b.c"] {
        project.write(file, "");
    }
    project
        .write(".gitignore", "/scratch.c\ntarget/\n")
        .build("");
    assert_eq!(project.read("graph-out/list/list"), "a.c\n");
}

#[test]
fn an_archive_follows_the_modes_of_sources_and_of_their_folders() {
    let project = Project::new(
        r#"build "it" { inputs "tree"; sh "tar c tree | tar tv | cut -c-10 > {{out}}/modes"; }"#,
    );
    project.write("tree/tmp/a", "");
    for (change, modes) in [
        ("chmod -R u=rwX,go=rX tree", "drwxr-xr-x -rw-r--r--"),
        ("chmod 1777 tree/tmp", "drwxrwxrwt -rw-r--r--"),
        ("chmod 666 tree/tmp/a", "drwxrwxrwt -rw-rw-rw-"),
    ] {
        project.shell(change);
        assert_eq!(project.build(""), 1);
        let listed = project.read("graph-out/it/modes").replace('\n', " ");
        assert_eq!(listed, format!("drwxr-xr-x {modes} "));
    }
    project.shell("touch tree/tmp");
    assert_eq!(project.build(""), 0);
}

#[test]
fn checkouts_with_different_umasks_share_compiles_and_private_copies() {
    let project = Project::new(
        r#"build "object" { inputs "src"; run "cc" "-c" "src/a.c" "-o" "{{out}}/a.o"; }
        build "copy" { inputs "src"; writable-inputs; sh "stat -c %a . src src/a.c > {{out}}/modes"; }"#,
    );
    project.write("src/a.c", "int a;");
    project.shell("chmod -R g+w src");
    project.shell(&format!("umask 002; '{GRAPH}' build"));
    assert_eq!(project.read("graph-out/copy/modes"), "755\n755\n644\n");
    project.shell("chmod -R g-w src");
    assert_eq!(project.build(""), 0);
}

#[test]
fn hard_links_among_outputs_are_restored_and_are_in_their_readers_keys() {
    let project = Project::new(
        r#"build "tree" { inputs "how"; sh "echo 1 > {{out}}/a; $(cat how) {{out}}/a {{out}}/b"; }
        build "count" { inputs "round"; sh "cat round; stat -c %h {{:tree/b}} > {{out}}/links"; }"#,
    );
    for (how, round, ran, links) in [
        ("ln", "1", 2, "2\n"),
        ("cp", "1", 2, "1\n"),
        ("ln", "2", 1, "2\n"),
    ] {
        project.write("how", how).write("round", round);
        assert_eq!(project.build("count"), ran);
        assert_eq!(project.read("graph-out/count/links"), links);
    }
}

#[test]
fn a_copy_follows_the_mode_of_an_input_outside_the_root() {
    let project = Project::new(
        r#"build "it" { inputs "../shared/key"; sh "stat -c %a ../shared ../shared/key > {{out}}/modes"; }"#,
    );
    project.write("../shared/key", "");
    for (folder, file) in [(755, 644), (755, 664), (700, 664)] {
        project.shell(&format!(
            "chmod {folder} ../shared; chmod {file} ../shared/key"
        ));
        project.build("");
        assert_eq!(
            project.read("graph-out/it/modes"),
            format!("{folder}\n{file}\n")
        );
    }
}

#[test]
fn the_modes_of_the_folders_above_a_dependencys_file_are_in_the_key() {
    let project = Project::new(
        r#"
        let mode "755"
        build "a" { sh "install -dm {{mode}} {{out}}/etc; touch {{out}}/etc/file"; }
        build "b" { sh "cd $(dirname {{:a/etc/file}}); stat -c %a . .. ../.. > ../../b/modes"; }
        "#,
    );
    let modes = |first: &str, arguments: &str| {
        project.shell(&format!("{first}; {GRAPH} build b {arguments}"));
        project.read("graph-out/b/modes").replace('\n', " ")
    };
    assert_eq!(modes("umask 077", ""), "755 755 700 ");
    assert_eq!(modes("chmod 755 graph-out", ""), "755 755 755 ");
    assert_eq!(modes("true", "mode=777"), "777 755 755 ");
    assert_eq!(modes("chmod 700 graph-out/a", "mode=777 a"), "777 755 755 ");
    assert_eq!(project.shell("stat -c %a graph-out/a").stdout, "755\n");
}

#[test]
fn a_socket_that_was_absent_is_in_the_key() {
    let connect = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('server'))";
    let project = Project::new(&format!(
        r#"build "a" {{ run "python3" "-c" "{connect}" stdout="error"; }}"#
    ));
    assert_eq!([project.build(""), project.build("")], [1, 0]);
    let _server = std::os::unix::net::UnixListener::bind(project.path("server")).unwrap();
    assert_eq!(project.build(""), 1);
    assert_eq!(project.read("graph-out/a/error"), "0\n");
}

#[test]
fn the_callers_limit_on_the_size_of_files_is_in_the_key() {
    let project = Project::new(r#"build "a" { run "dash" "-c" "ulimit -f" stdout="limit"; }"#);
    for limit in ["1000000", "2000000"] {
        project.shell(&format!("dash -c 'ulimit -Sf {limit}; {GRAPH} build'"));
        assert_eq!(project.read("graph-out/a/limit").trim(), limit);
    }
}

#[test]
fn the_real_file_where_another_is_placed_is_hidden() {
    let project = Project::new(
        r#"build "it" { inputs "board" at="config"; sh "cat config {{root}}/config > {{out}}/all || true"; }"#,
    );
    project
        .write("board", "placed")
        .write("config", "real")
        .build("");
    assert_eq!(project.read("graph-out/it/all"), "placed");
}

#[test]
fn a_default_acl_does_not_replace_the_umask() {
    let project = Project::new(
        r#"build "it" { writable-inputs; sh "touch a {{out}}/a $TMPDIR/a; stat -c %a a {{out}}/a $TMPDIR/a >{{out}}/modes"; }"#,
    );
    // Its version, then a tag, permissions and no id for the owner, the group and the others.
    let entries = [1u8, 4, 32].map(|tag| [tag, 0, 7, 0, 255, 255, 255, 255]);
    let list = [&[2, 0, 0, 0], entries.as_flattened()].concat();
    let (name, flags) = ("system.posix_acl_default", rustix::fs::XattrFlags::empty());
    // Where the file system has no such lists, nothing can inherit one.
    _ = rustix::fs::setxattr(&project.root, name, &list, flags);
    let mut graph = project.command("build");
    let temp = project.write("temp/kept", "").path("temp");
    assert!(graph.env("TMPDIR", temp).status().unwrap().success());
    assert_eq!(project.read("graph-out/it/modes"), "644\n644\n644\n");
}

#[test]
fn a_path_in_one_users_home_is_the_same_path_for_another() {
    let project = Project::new("");
    let [first, second] = ["first", "second"].map(|it| project.root.with_file_name(it));
    let sought = first.join("sdk.h");
    let kdl = format!(r#"test "it" {{ sh "test ! -e {}"; }}"#, sought.display());
    project
        .write("graph.kdl", kdl)
        .shell("mkdir ../first ../second");
    let passes = |home| {
        project
            .command("test")
            .env("HOME", home)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(passes(&first));
    project.write(&sought, "");
    assert!(!passes(&second));
}
