//! What a configure step asks and does, beside reading and writing files.

use super::follows;
use crate::project::Project;

#[test]
fn the_size_of_a_source_that_cmake_asks_for() {
    let lists = "echo 'project(p NONE)\nfile( size ${CMAKE_SOURCE_DIR}/a.c n)\nfile(WRITE n ${n})' | sed s/size/SIZE/ > CMakeLists.txt; echo 1 > a.c";
    follows(lists, "cmake -B $TMPDIR/b >&2; cat n", "echo 22 > a.c");
}

#[test]
fn the_ages_that_a_make_inside_configure_compares() {
    let files = "echo 'make -s out' > configure; echo 'out: in; cp in out' > Makefile
        echo new > in; echo old > out; touch -d 2021-01-01 in; touch -d 2022-01-01 out";
    follows(files, "sh configure; cat out", "touch -d 2023-01-01 in");
}

#[test]
fn the_size_of_a_header_that_a_configure_in_perl_asks_for() {
    let files =
        r#"echo 1 > a.h; printf '#!/usr/bin/perl\nprint -s "a.h"' > configure; chmod +x configure"#;
    follows(files, "./configure", "echo 22 > a.h");
}

#[test]
fn what_a_configure_step_does_beside_writing_files() {
    for (configure, before, after) in [
        ("install -d -m 700 a", "mkdir a", "stat -c %a a"),
        ("ln a b", "echo 1 > a", "echo 2 >> a; cat b"),
        ("cp -p a b", "echo 1 > a", "find b -newer a"),
        ("touch -d 2099-01-01 a", "true", "date -r a +%Y"),
    ] {
        let files = format!("echo '{configure}' > configure; echo 1 > round");
        let script = format!("cat round; {before}; sh configure; {after}");
        follows(&files, &script, "echo 2 > round");
    }
}

#[test]
fn the_order_of_the_times_of_a_configure_steps_outputs() {
    let files = r#"echo 'echo old > made; until [ source -nt made ]; do echo new > source; done' > configure
        echo 'made: source; cp source made' > Makefile; echo 1 > round"#;
    follows(
        files,
        "sh configure; make -s; cat made round",
        "echo 2 > round",
    );
}

#[test]
fn what_the_sandbox_allows_a_configure_step() {
    let kdl =
        r#"build "it" { inputs "configure"; SETTING; run "sh" "configure" stdout="result"; }"#;
    let project = Project::new(&kdl.replace("SETTING", "writable-inputs"));
    project
        .write("configure", "touch scratch && rm scratch")
        .build("");
    project.write("graph.kdl", kdl.replace("SETTING;", ""));
    project.graph("build").exits(1);
}

#[test]
fn a_size_that_a_configure_step_asks_for_when_it_is_no_call() {
    let before = "echo 1 > a.h
        printf 'project(a NONE)\\nfile(SIZE a.h n)\\nmessage(STATUS size=${n})' > CMakeLists.txt";
    follows(before, "echo y | cmake . | grep size=", "echo 22 > a.h");
}

#[test]
fn the_time_of_a_folder_that_a_configure_step_made() {
    let before = "echo 1 > note
        echo 'mkdir d; touch a; until [ d -nt a ]; do rm -f d/x; touch d/x; done' > configure";
    let script = "sh configure; test d -nt a; cat note";
    follows(before, script, "echo 2 > note");
}

#[test]
fn the_personality_and_the_limits_of_a_configure_step() {
    let before = "echo 'uname -m; ulimit -n; ulimit -i' > configure; : > first";
    for first in [
        "linux32",
        "prlimit --nofile=500",
        "prlimit --sigpending=500",
    ] {
        let change = format!("echo {first} > first");
        follows(before, "$(cat first) bash configure", &change);
    }
}

#[test]
fn a_script_of_cmakes_outside_the_root_that_asks_for_a_size() {
    let project = Project::new(
        r#"build "it" {
            inputs "CMakeLists.txt" "a.h" "../size.cmake"
            run "cmake" "-S." "-B" "{{out}}" stdout="result"
        }"#,
    );
    project
        .write("CMakeLists.txt", "project(a NONE)\ninclude(../size.cmake)")
        .write(
            "../size.cmake",
            "file(SIZE a.h n)\nmessage(STATUS size=${n})",
        );
    for text in ["1", "22"] {
        project.write("a.h", text).build("it");
        let size = format!("size={}", text.len());
        assert!(project.read("graph-out/it/result").contains(&size));
    }
}

#[test]
fn a_size_that_a_script_of_any_name_asks_for() {
    let before = "echo 1 > a.h; printf 'project(a NONE)\\ninclude(size.inc)' > CMakeLists.txt
        printf 'file(SIZE a.h n)\\nmessage(STATUS size=${n})' > size.inc";
    follows(before, "cmake . | grep size=", "echo 22 > a.h");
}

#[test]
fn the_ages_that_a_shell_compares() {
    let before = "echo 1 > a; echo 2 > b; git init -q ..; git add a";
    follows(before, "test a -nt b || echo alike", "git add b");
}

#[test]
fn a_size_that_cmake_asks_for_by_a_computed_name() {
    let before = "echo 1 > a.h; echo 'project(a NONE)\nset(op SIZE)
        file(${op} a.h n)\nmessage(STATUS size=${n})' > CMakeLists.txt";
    follows(before, "cmake . | grep size=", "echo 22 > a.h");
}

#[test]
fn the_ages_that_a_configure_script_compares() {
    let before = "echo 'if [ a -nt b ]; then echo a; fi' > configure
        touch -d 2021-01-01 a; touch -d 2022-01-01 b";
    follows(before, "sh configure", "touch -d 2023-01-01 a");
}

#[test]
fn a_folder_that_is_moved_over_another() {
    let before =
        "mkdir d; echo 1 > note; echo 'mkdir new; : > new/a; rm -r d; mv new d' > configure";
    follows(before, "sh configure; ls d; cat note", "echo 2 > note");
}

#[test]
fn a_log_that_is_both_printed_to_and_opened() {
    let before = "echo 1 > note; echo 'echo a >> log; echo b' > configure";
    follows(before, "sh configure >> log; cat log note", "echo 2 > note");
}

#[test]
fn the_ages_that_a_utility_compares() {
    let before = "echo 'cp -fu a b' > configure; echo a > a; echo b > b
        touch -d 2021-01-01 a; touch -d 2022-01-01 b";
    follows(before, "sh configure; cat b", "touch -d 2023-01-01 a");
}

#[test]
fn a_workflow_of_cmakes_runs_its_tests_again() {
    let project = Project::new(
        r#"test "it" { inputs "CMake*"; writable-inputs; sh "cmake --workflow --preset a; cp b/word {{out}}"; }"#,
    );
    let presets = r#"{"version": 6, "configurePresets": [{"name": "a", "binaryDir": "b"}],
        "testPresets": [{"name": "a", "configurePreset": "a"}],
        "workflowPresets": [{"name": "a", "steps": [
            {"type": "configure", "name": "a"}, {"type": "test", "name": "a"}]}]}"#;
    let lists = "project(a NONE)\nenable_testing()\nadd_test(t sh -c \"date +%s%N > word\")";
    project
        .write("CMakePresets.json", presets)
        .write("CMakeLists.txt", lists);
    let word = || {
        project.graph("test --rerun").exits(0);
        project.read("graph-out/it/word")
    };
    assert_ne!(word(), word());
}

#[test]
fn a_file_that_is_edited_after_a_failed_move_over_it() {
    let before =
        r#"echo 'perl -e "rename q(absent), q(a)"; sed -i s/x/y/ a' > configure; echo 1 > a"#;
    follows(before, "sh configure; cat a", "echo 2 > a");
}

#[test]
fn a_step_whose_reader_has_gone_is_not_kept_with_what_it_printed_so_far() {
    let before = "echo 'trap \"\" PIPE; seq 100000; true' > configure; echo head > reader";
    follows(
        before,
        "sh configure 2>/dev/null | $(cat reader) -n1 | cat; sh configure 2>/dev/null | tail -n1 | grep 100000",
        "echo tail > reader",
    );
}

#[test]
fn the_time_of_a_folder_in_which_a_step_had_a_temporary_file() {
    let before =
        "mkdir data; echo > data/a; echo 'echo > data/try; rm data/try' > configure; echo 1 > note";
    let script = "touch before; until touch now; [ now -nt before ]; do :; done
        sh configure; test data -nt before; cat note";
    follows(before, script, "echo 2 > note");
}
