//! Outputs and state that are damaged, odd, missing or shared.

use crate::project::{Project, Ran, snapshot};
use std::fs;
use std::process::Stdio;

const CHAIN: &str = r#"
    build "first" { inputs "in"; sh "mkdir {{out}}/sub; cp in {{out}}/sub/one"; }
    build "second" { inputs "extra"; sh "cat {{:first}}/sub/* extra > {{out}}/two"; }
"#;

fn chain() -> Project {
    let project = Project::new(CHAIN);
    project.write("in", "1").write("extra", "a");
    assert_eq!(project.build("second"), 2);
    project
}

#[test]
fn an_output_is_put_right_before_anything_uses_it() {
    let project = chain();
    let harms: [fn(&Project, &str); 4] = [
        |project, path| _ = project.write(path, "X"),
        |project, path| fs::remove_file(project.path(path)).unwrap(),
        |project, path| _ = project.write(format!("{path}-stray"), "X"),
        |project, path| {
            fs::remove_file(project.path(path)).unwrap();
            project.write(format!("{path}/inside"), "X");
        },
    ];
    for (round, harm) in harms.into_iter().enumerate() {
        harm(&project, "graph-out/first/sub/one");
        assert_eq!(project.write("extra", round.to_string()).build("second"), 1);
        assert_eq!(project.read("graph-out/second/two"), format!("1{round}"));
        let right = snapshot(&project.path("graph-out/second"));
        for _ in 0..2 {
            assert_eq!(project.build("second"), 0);
        }
        harm(&project, "graph-out/second/two");
        assert_eq!(project.build("second"), 0);
        assert_eq!(snapshot(&project.path("graph-out/second")), right);
    }
}

#[test]
fn an_output_that_is_neither_on_disk_nor_stored_is_made_again() {
    let project = chain();
    fs::remove_dir_all(project.cache()).unwrap();
    fs::remove_dir_all(project.path("graph-out/first")).unwrap();
    assert_eq!(project.build("second"), 0);
    assert_eq!(project.write("extra", "b").build("second"), 2);
    assert_eq!(project.read("graph-out/second/two"), "1b");
}

#[test]
fn damage_that_only_a_dependent_meets_is_a_miss_with_one_warning() {
    let project = chain();
    assert_eq!(project.build("second"), 0);
    let path = project.path("graph-out/.graph/database");
    let mut database = fs::read(&path).unwrap();
    let reason = b"it has not run in this checkout";
    let first = database.windows(reason.len()).position(|it| it == reason);
    database[first.unwrap()] ^= 1;
    fs::write(&path, database).unwrap();
    let ran = project
        .write("extra", "b")
        .graph("build --json second")
        .exits(0);
    assert_eq!(
        (ran.executed(), ran.stderr.matches("warning").count()),
        (1, 1)
    );
    assert_eq!(project.read("graph-out/second/two"), "1b");
}

#[test]
fn a_large_graph_is_right_whether_or_not_its_targets_are_those_of_last_time() {
    let declare = |numbers: std::ops::Range<u32>, word: &str| -> String {
        let target = |n| {
            format!(
                "build t{n} {{ inputs \"in{}\"; sh \"cat {{{{inputs}}}} > {{{{out}}}}/{word}\"; }}\n",
                n % 50
            )
        };
        numbers.map(target).collect::<String>() + "group a { deps t10; }\ngroup b { deps t11; }\n"
    };
    let project = Project::new(&declare(0..150, "x"));
    (0..50).for_each(|n| _ = project.write(format!("in{n}"), "old"));
    assert_eq!((project.build(""), project.build("")), (150, 0));
    assert_eq!(project.write("in7", "new").build(""), 3);

    project
        .write("graph.kdl", declare(5..152, "x"))
        .write("in8", "new");
    fs::remove_file(project.path("graph-out/t20/x")).unwrap();
    assert_eq!(project.build(""), 2 + 3);
    assert_eq!(
        project.read("graph-out/t108/x") + &project.read("graph-out/t20/x"),
        "newold"
    );
    assert_eq!(
        project.write("graph.kdl", declare(5..152, "y")).build(""),
        147
    );
}

#[test]
fn damaged_state_is_a_miss_with_one_warning() {
    let project = chain();
    let damage = |path: &std::path::Path| {
        fs::write(path, vec![7; fs::metadata(path).unwrap().len() as usize]).unwrap()
    };
    damage(&project.path("graph-out/.graph/database"));
    let ran = project.graph("build --json second").exits(0);
    assert_eq!(
        (ran.executed(), ran.stderr.matches("warning").count()),
        (0, 1)
    );
    project.graph("clean").exits(0);
    let stored = snapshot(&project.cache());
    stored
        .keys()
        .map(|path| project.cache().join(path))
        .filter(|path| path.is_file() && path.file_name().unwrap().len() > 30)
        .for_each(|path| damage(&path));
    let ran = project.graph("build --json second").exits(0);
    assert_eq!(
        (ran.executed(), ran.stderr.matches("warning").count()),
        (2, 1)
    );
    assert!(
        !project
            .graph("build second")
            .exits(0)
            .stderr
            .contains("warning")
    );
}

#[test]
fn odd_outputs_come_back_from_the_cache_the_same() {
    let project = Project::new(
        r##"
        build "odd" {
            sh #"""
                cd {{out}}
                mkdir -p empty 'a b/$c' locked
                printf x > "$(printf 'line\nbreak')"; printf y > 'a b/$c/文件'; printf z > locked/file
                printf '#!/bin/sh' > program; chmod +x program; chmod 555 locked
                ln -s nowhere dangling; ln -s 'a b' folder-link; ln -s /etc/passwd absolute
                head -c 100000 /dev/urandom > large
                """#
        }
        "##,
    );
    assert_eq!(project.build(""), 1);
    let made = snapshot(&project.path("graph-out/odd"));
    assert_eq!(project.build(""), 0);
    project.graph("clean").exits(0);
    assert_eq!(project.build(""), 0);
    assert_eq!(snapshot(&project.path("graph-out/odd")), made);
}

#[test]
fn any_file_name_reaches_a_command_as_text() {
    let project = Project::new(
        r#"build "all" { each "*.in"; outputs "{{stem}}"; sh "cat {{file}} \"{{file}}\" '{{file}}' > {{out}}/{{stem}}"; }"#,
    );
    let names = [
        "-n",
        "a b",
        "$(false)",
        "it's",
        "q\"",
        "[x]*",
        "line\nbreak",
        "文件",
        "back\\slash",
    ];
    names
        .iter()
        .for_each(|name| _ = project.write(format!("{name}.in"), "x"));
    assert_eq!(project.build(""), names.len() as u64);
    names
        .iter()
        .for_each(|name| assert_eq!(project.read(format!("graph-out/all/{name}")), "xxx"));
}

#[test]
fn a_failure_leaves_no_output_that_looks_finished() {
    let project = Project::new(
        r#"
        build "forgets" { outputs "a" "sub/b"; sh "touch {{out}}/a"; }
        build "fails" { sh "touch {{out}}/a; false | true"; }
        build "hangs" { timeout "200ms"; sh "touch {{out}}/a; sleep 600"; }
        "#,
    );
    for (name, message) in [
        ("forgets", "graph-out/forgets/sub/b"),
        ("fails", "exited with 1"),
        ("hangs", "timed out after 200ms"),
    ] {
        for _ in 0..2 {
            assert_eq!(
                project
                    .graph(&format!("build --json {name}"))
                    .exits(1)
                    .says(message)
                    .executed(),
                1
            );
            assert!(!project.path(format!("graph-out/{name}/a")).exists());
        }
    }
}

#[test]
fn a_dry_run_records_nothing() {
    let project = Project::new(CHAIN);
    project.write("in", "1").write("extra", "a");
    project
        .graph("build -n")
        .exits(0)
        .says("cp in graph-out/first/sub/one")
        .says("//:second");
    assert!(!project.path("graph-out").exists() && !project.cache().exists());
    project.build("");
    let before = snapshot(project.outside.path());
    project
        .write("in", "2")
        .graph("build -n")
        .exits(0)
        .says("in changed");
    project.write("in", "1");
    assert_eq!(snapshot(project.outside.path()), before);
}

#[test]
fn builds_at_once_in_one_checkout_or_over_one_cache_are_all_right() {
    let projects = [Project::new(CHAIN), Project::new(CHAIN)];
    for round in 0..5 {
        let start = |project: &Project, arguments| {
            let mut command = project.command(arguments);
            command
                .env("GRAPH_CACHE_DIR", projects[0].cache())
                .env("GRAPH_CACHE_SIZE", "1KB");
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let content = (round % 2).to_string().repeat(50_000);
        projects.iter().for_each(|project| {
            _ = project
                .write("in", &content)
                .write("extra", round.to_string())
        });
        let running = [0, 0, 1, 1].map(|which| start(&projects[which], "build second"));
        running
            .into_iter()
            .for_each(|child| _ = Ran::from(child.wait_with_output().unwrap()).exits(0));
        projects.iter().for_each(|project| {
            assert_eq!(
                project.read("graph-out/second/two"),
                format!("{content}{round}")
            )
        });
    }
}

#[test]
fn a_log_that_is_huge_or_not_text_stays_usable_and_can_be_read_again() {
    let project = Project::new(
        r##"build "noisy" { sh #"printf 'first\377\n'; head -c 80000000 /dev/zero; echo last"#; }"##,
    );
    project.graph("build").exits(0);
    project.graph("clean").exits(0);
    assert_eq!(project.build(""), 0);
    let log = project.command("log noisy").output().unwrap().stdout;
    assert!(log.starts_with(b"first\xff\n") && log.ends_with(b"last\n") && log.len() < 80_000_000);
}

#[test]
fn a_target_that_a_task_outdates_is_made_again_although_its_dependency_is_lost() {
    let project = Project::new(
        r#"
        build "first" { sh "printf first > {{out}}/text"; }
        build "joined" { inputs "in"; sh "cat {{:first/text}} in > {{out}}/text"; }
        task "spoil" { deps "joined"; sh "printf 2 > in; rm -r $GRAPH_CACHE_DIR graph-out/first"; }
        build "last" { deps "spoil"; sh "cp {{:joined/text}} {{out}}"; }
        "#,
    );
    project.write("in", "1").build("last");
    assert_eq!(project.read("graph-out/last/text"), "first2");
}

#[test]
fn outputs_are_as_a_first_build_leaves_them_whatever_was_there() {
    let project = Project::new(
        r#"let how "cp"
        build "a" { sh "cd {{out}}; chmod 700 .; echo 1 > x; {{how}} x y"; }"#,
    );
    for how in ["cp", "ln", "cp"] {
        project.build(&format!("how={how}"));
    }
    project.shell("cd graph-out/a; ! test x -ef y && test $(stat -c %a .) = 755");
}

/// Builds `each` over three files, and returns what its folder then holds.
fn made_by_each(settings: &str, arguments: &str) -> Option<String> {
    let project = Project::new(&format!(r#"build "it" {{ each "s/*"; {settings}; }}"#));
    for name in ["a", "b", "c"] {
        project.write(format!("s/{name}"), name);
    }
    let built = project.command(&format!("build {arguments}")).output();
    built.unwrap().status.success().then(|| {
        project.shell("cd graph-out/it; find . -type f | sort | xargs cat > ../../made");
        project.read("made")
    })
}

#[test]
fn the_actions_of_an_each_keep_out_of_each_others_way() {
    let copies =
        r#"outputs "{{stem}}" optional=#true; writable-inputs; sh "pwd > {{out}}/{{stem}}""#;
    let folders = made_by_each(copies, "").unwrap();
    assert_eq!(
        std::collections::BTreeSet::from_iter(folders.lines()).len(),
        3
    );
    for (script, made) in [
        ("chmod 700 {{out}}/d", Some("abc")),
        (
            "echo new > {{out}}/d/a; cp {{file}} {{out}}/d/{{stem}}",
            Some("abc"),
        ),
        ("cat {{file}} >> {{out}}/all", None),
    ] {
        let copy = r#"outputs "d/{{stem}}"; run "cp" "{{file}}" "{{out}}/d/{{stem}}""#;
        let settings = format!("{copy}; sh {script:?}");
        assert_eq!(made_by_each(&settings, "-j1").as_deref(), made, "{script}");
    }
}

#[test]
fn two_files_of_an_each_may_not_share_a_folder() {
    let project = Project::new(
        r#"build "gen" { sh "touch {{out}}/x"; }
        test "t" { each "gen/*" "{{:gen/*}}"; sh "true"; }"#,
    );
    let tested = project.write("gen/x", "").graph("test");
    tested.exits(1).says("would share `graph-out/t/gen/x`");
}

#[test]
fn the_output_folder_is_the_same_in_a_private_copy() {
    for setting in ["", "writable-inputs;"] {
        let project = Project::new(&format!(
            r#"build "all" {{ inputs "a"; {setting} sh "cp -r * {{{{out}}}}; touch {{{{out}}}}/b; find {{{{out}}}} -name b -delete"; }}
            build "again" {{ {setting} sh "rm -rf {{{{out}}}}; mkdir -p {{{{out}}}}; touch {{{{out}}}}/a"; }}
            build "parent" {{ {setting} sh "mv graph-out old; mkdir -p {{{{out}}}}; touch {{{{out}}}}/a"; }}"#
        ));
        project.write("a", "").build("all");
        assert_eq!(
            project.shell("ls -A graph-out/all").stdout,
            "a\n",
            "{setting}"
        );
        project.graph("build again").exits(1);
        project.graph("build parent").exits(1);
    }
}
