//! After a change that is easy to miss, the cache must give what a build without one gives.

mod configure;
mod paths;

use crate::project::{Project, Ran};
use std::fs;
use std::process::Stdio;

/// `script` runs in a private copy of `src`, and what it prints is the result. `before` and
/// `change` run in the real `src`.
#[track_caller]
fn follows(before: &str, script: &str, change: &str) {
    let project = Project::new(
        r#"build "it" { inputs "src"; writable-inputs; cwd "src"; run "sh" "../script" stdout="result"; inputs "script"; }"#,
    );
    project.write("script", format!("set -e\n{script}"));
    project.write("src/kept", "");
    let shell = |script: &str| project.shell(&format!("cd src; {script}"));
    let result = |arguments: &str| {
        project.graph(&format!("build it {arguments}"));
        fs::read_to_string(project.path("graph-out/it/result")).ok()
    };
    shell(before);
    let first = result("");
    shell(change);
    let (cached, clean) = (result(""), result("-B"));
    assert!(first.is_some() && first != clean, "{first:?}");
    assert_eq!(cached, clean);
}

#[test]
fn a_compilers_standard_input() {
    for script in [
        "cpp -P < a",
        "cat a | cpp -P",
        "cc -E -P -x c /dev/stdin < a",
    ] {
        follows("echo 1 > a", script, "echo 2 > a");
    }
}

#[test]
fn a_symlink_that_becomes_a_file_in_a_listing() {
    follows("ln -s nowhere a", "find . -type f | sort", "rm a; touch a");
}

#[test]
fn the_folder_of_a_new_file() {
    follows(
        "mkdir made; touch made/kept",
        "echo 1 > made/a",
        "rm -r made",
    );
}

#[test]
fn a_linker_at_the_end_of_path() {
    let linkers = r#"echo 'int main() {}' > a.c; echo 1 > choice
        for n in 1 2; do
            mkdir $n; printf '#!/bin/sh\nexec ld "$@" --defsym=by_%s=1' $n > $n/ld.lld; chmod +x $n/ld.lld
        done"#;
    let link = "PATH=$PATH:$PWD/$(cat choice) cc -fuse-ld=lld a.c; nm a.out | grep by_";
    follows(linkers, link, "echo 2 > choice");
}

#[test]
fn a_header_that_comes_before_another() {
    let sources =
        "mkdir early late; touch early/kept; echo 1 > late/a.h; echo '#include <a.h>' > a.c";
    for folder in ["early", "$PWD/early", "late/../early"] {
        let script = format!("cc -E -P -I{folder} -Ilate a.c");
        follows(sources, &script, "echo 2 > early/a.h");
    }
}

#[test]
fn a_second_name_of_a_file_that_a_call_writes() {
    let script = "touch out other; if [ -e linked ]; then ln -f out other; fi; cc -E -P a.c -o out; cat other";
    follows("echo 1 > a.c", script, "touch linked");
}

#[test]
fn a_symlink_leads_a_compiler_to_nothing_that_is_undeclared() {
    let project = Project::new(
        r#"build "it" {
            inputs "a.c" "early/kept" "late"
            sh "ln -s $PWD/early {{out}}/link; cc -E -P -I{{out}}/link -Ilate a.c -o {{out}}/result"
        }"#,
    );
    project
        .write("a.c", "#include <a.h>")
        .write("early/kept", "");
    project
        .write("early/a.h", "hidden")
        .write("late/a.h", "shown");
    assert_eq!(project.graph("build --json").exits(0).calls(), [1, 0]);
    assert_eq!(project.read("graph-out/it/result").trim(), "shown");
}

#[test]
fn a_tools_symlink_or_folder_that_is_swapped_after_its_reading_leaves_nothing_cached() {
    for swap in ["ln -sfn 2 current", "mv 1 old; mv 2 1"] {
        let project = Project::empty();
        let sdk = project.outside.path().canonicalize().unwrap().join("sdk");
        let run = |script: &str| {
            let mut shell = project.program("sh");
            Ran::from(
                shell
                    .args(["-ec", script])
                    .current_dir(&sdk)
                    .output()
                    .unwrap(),
            )
            .exits(0)
        };
        project.write_program("../sdk/bin/sdk-tool", "#!/bin/sh");
        run(
            "mkdir include; cd include; mkfifo wait; ln -s 1 current; for n in 1 2; do mkdir -p $n/in; echo $n > $n/in/a.h; done",
        );
        project.write("a.c", "#include <current/in/a.h>\n#include <wait>");
        let sdk = sdk.display();
        let compile = format!("cc -E -P -I{sdk}/include a.c -o {{{{out}}}}/result");
        let target = format!(
            r#"build "it" {{ tools "{sdk}/bin/sdk-tool"; inputs "a.c"; sh "{compile}"; }}"#
        );
        project.write("graph.kdl", target);
        let graph = project
            .command("build")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // This opens once the compiler is past the header.
        run(&format!("cd include; exec 3> wait; {swap}"));
        Ran::from(graph.wait_with_output().unwrap())
            .exits(0)
            .says("changed while it ran");
    }
}

#[test]
fn a_folder_that_is_listed_after_a_change_of_its_mode() {
    let files = "mkdir c; touch c/a; echo 'chmod u+w c; echo c/*' > configure";
    follows(files, "sh configure", "touch c/b");
}

#[test]
fn the_mode_of_a_file_that_a_call_copies() {
    let files = "touch a; echo 'cp a b' > configure";
    follows(files, "sh configure; stat -c %a b", "chmod 600 a");
}

#[test]
fn a_folder_on_the_way_that_becomes_a_symlink() {
    let files = "mkdir a b; echo 1 | tee a/h b/h; echo '#include \"a/h\"' > a.c";
    let project = Project::new(
        r#"build "it" { inputs "src"; writable-inputs; sh "cc -E -P src/a.c > {{out}}/result"; }"#,
    );
    project.write("src/kept", "");
    for (change, result) in [
        (files, "1"),
        ("rm -r a; ln -s b a", "1"),
        ("echo 2 > b/h", "2"),
    ] {
        project.shell(&format!("cd src; {change}"));
        project.build("");
        assert_eq!(project.read("graph-out/it/result").trim(), result);
    }
}

#[test]
fn a_call_that_writes_over_what_it_has_printed() {
    let files = r#"printf '#!/usr/bin/perl\nsyswrite STDOUT, "ab"; sysseek STDOUT, 0, 0; syswrite STDOUT, "c"' > configure
        chmod +x configure; echo 1 > round"#;
    follows(files, "./configure > a; cat a round", "echo 2 > round");
}

#[test]
fn the_mode_of_a_file_or_a_folder_that_a_call_changes() {
    for script in [
        "touch a.d; chmod $(cat mode) a.d; cc -MD -c a.c; stat -c %a a.d",
        "mkdir -m $(cat mode) a; sh configure; stat -c %a a",
    ] {
        let files = "touch a.c; echo 'chmod u+x a' > configure; echo 600 > mode";
        follows(files, script, "echo 664 > mode");
    }
}

#[test]
fn a_folder_that_a_move_replaces() {
    let script = "mkdir new; if mv -T new old; then echo moved; fi";
    follows("mkdir old", script, "touch old/file");
}

#[test]
fn a_compilers_soft_limits() {
    let script = "(ulimit -S -f $(cat limit); cc -c a.c) || echo failed";
    let before = "echo 'char a[100000] = {1};' > a.c; echo 9000 > limit";
    follows(before, script, "echo 10 > limit");
}

#[test]
fn a_call_that_writes_where_no_output_is_kept_runs_again() {
    let project = Project::empty();
    let (board, memory) = (project.outside.path().join("tftp"), "/dev/shm");
    fs::create_dir(&board).unwrap();
    let memory = tempfile::tempdir_in(memory).unwrap();
    project.write("a.c", "int a;");
    for (folder, settings) in [(&*board, "needs b"), (memory.path(), "network")] {
        for round in ["first", "second"] {
            let object = format!("{}/a.o", folder.display());
            let kdl = format!(
                r#"resource b {{ paths {board:?}; }}
                test t {{ {settings}; cache #true; inputs a.c; sh "cc -c a.c -o {object}; rm {object}; : {round}"; }}"#
            );
            project.write("graph.kdl", kdl).graph("test").exits(0);
        }
    }
}

#[test]
fn a_variable_of_a_tool_that_a_compiler_starts() {
    let project = Project::new(
        r#"let word "a"
        build "it" {
            inputs "a.c"; tools "wrap"; env WORD="{{word}}"
            run "cc" "-wrapper" "wrap" "-E" "a.c" stdout="result"
        }"#,
    );
    project.write("a.c", "");
    let source = r#"char *getenv(); int puts(); int main() { puts(getenv("WORD")); }"#;
    project.shell(&format!(
        "mkdir ../bin; echo '{source}' | cc -w -xc - -o ../bin/wrap"
    ));
    let path = format!("{}/bin:/usr/bin:/bin", project.outside.path().display());
    for word in ["a", "b"] {
        let mut build = project.command(&format!("build word={word}"));
        Ran::from(build.env("PATH", &path).output().unwrap()).exits(0);
        assert_eq!(project.read("graph-out/it/result").trim(), word);
    }
}

#[test]
fn a_file_that_the_parent_has_open() {
    let script = ": > made; (cpp -P a -o made 3<&-; cat note - <&3) 3< made";
    follows("echo a > a; echo 1 > note", script, "echo 2 > note");
}

#[test]
fn a_variable_that_gccs_specs_read() {
    let before = "echo 1 > value; echo V > a.c; printf '*cpp:\\n+ -DV=%%:getenv(V x)\\n' > specs";
    follows(
        before,
        "V=$(cat value) gcc -B./ -E -P a.c",
        "echo 2 > value",
    );
}

#[test]
fn what_another_process_puts_in_a_folder_that_a_call_made() {
    for (looks, puts) in [("cat d/a", "cp note d/a"), ("ls d", "touch d/$(cat note)")] {
        // Signals leave no trace. The first comes only if the script really runs.
        let before = format!(
            "echo 1 > note
            echo 'trap \"{looks}; exit\" USR1; mkdir d; kill -USR1 $PPID; while :; do :; done' > configure"
        );
        let script = format!("trap '{puts}; kill -USR1 $!' USR1; sh configure & wait || wait");
        follows(&before, &script, "echo 2 > note");
    }
}

#[test]
fn unconfined_namespace_another_processor() {
    let project = Project::new(
        r#"build "it" { inputs "a.c"; run "cc" "-march=native" "-c" "a.c" "-o" "{{out}}/a.o"; }"#,
    );
    project.write("a.c", "");
    let ran_on = |model: &str| {
        project.write("../cpuinfo", format!("model name : {model}\n"));
        let mut mounted = project.program("bwrap");
        mounted.args("--dev-bind / / --ro-bind ../cpuinfo /proc/cpuinfo".split(' '));
        mounted.args([env!("CARGO_BIN_EXE_graph"), "build", "--json", "it"]);
        Ran::from(mounted.output().unwrap()).exits(0).executed()
    };
    assert_eq!(["a", "a", "a", "b"].map(ran_on), [1, 0, 0, 1]);
}

#[test]
fn a_tool_that_moves_into_the_checkout_and_so_into_listings() {
    let project = Project::new(r#"build "it" { tools "tool"; run "ls" stdout="result"; }"#);
    for (folder, listed) in [("../sdk/bin", ""), ("sdk/bin", "sdk\n")] {
        project.write_program(format!("{folder}/tool"), "#!/bin/sh\n");
        let path = format!("{}:/usr/bin:/bin", project.path(folder).display());
        let mut build = project.command("build it");
        Ran::from(build.env("PATH", path).output().unwrap()).exits(0);
        assert_eq!(project.read("graph-out/it/result"), listed);
    }
}

#[test]
fn a_replayed_output_is_newer_than_what_came_before() {
    let script = "for i in 1 2 3 4 5 6 7 8 9; do
        rm -f a.i; : > stamp; cpp -P a.c -o a.i; test a.i -nt stamp; done; cat note";
    follows("echo 1 > a.c; echo 1 > note", script, "echo 2 > note");
}

#[test]
fn the_age_of_a_file_that_is_open() {
    let before = "echo > a; touch -d 2021-01-01 a; touch -d 2022-01-01 b";
    follows(before, "gzip < a | cksum", "touch -d 2023-01-01 a");
}

#[test]
fn a_variable_of_a_compiled_wrapper_with_a_compilers_name() {
    let project = Project::new(
        r#"let flag "-DV=1"
        build "it" { inputs "a.c"; env FLAG="{{flag}}"; run "my-gcc" stdout="result"; }"#,
    );
    let wrapper =
        r#"int main() { execlp("gcc", "gcc", getenv("FLAG"), "-E", "-P", "a.c", NULL); }"#;
    project.write("a.c", "V").write("../bin/a.c", wrapper);
    project.shell("cd ../bin; cc -include unistd.h -include stdlib.h a.c -o my-gcc");
    let path = format!("{}:/usr/bin:/bin", project.path("../bin").display());
    for value in ["1", "2"] {
        let mut build = project.command(&format!("build it flag=-DV={value}"));
        Ran::from(build.env("PATH", &path).output().unwrap()).exits(0);
        assert_eq!(project.read("graph-out/it/result").trim(), value);
    }
}
