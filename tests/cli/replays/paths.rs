//! A result that rests on the path of a checkout or of an output folder stays there.

use crate::project::{Project, Ran};
use std::fs;

#[test]
fn a_path_that_leads_out_of_the_output_folder() {
    let project = Project::new("");
    for name in ["a", "b"] {
        let targets = r#"build "source" { sh "echo NAME > {{out}}/a.c"; }
            build "it" { inputs "{{//a:source}}" "{{//b:source}}"; sh "cd {{out}}; cc -E -P ../source/a.c -o result"; }"#;
        project.write(format!("targets/{name}.kdl"), targets.replace("NAME", name));
    }
    for name in ["a", "b"] {
        project.build(&format!("//{name}:it"));
        assert_eq!(
            project.read(format!("graph-out/{name}/it/result")).trim(),
            name
        );
    }
}

#[test]
fn a_path_in_an_output_is_that_of_a_clean_build() {
    for script in [
        "ld -r -b binary $PWD/data -o a.o; nm a.o",
        "cpp -P data | cksum",
        "pwd",
        "pwd | cut -c2- | sed s,/,%2F,g",
    ] {
        let project = Project::empty();
        let target = format!(
            r#"build "it" {{ inputs "data" "round"; writable-inputs; sh "cat round; ({script}) > {{{{out}}}}/result"; }}"#
        );
        let result = |at: &str, arguments: &str| {
            project.write(format!("{at}/graph.kdl"), &target);
            // A script with no call is to be found as a whole action.
            project.write(
                format!("{at}/round"),
                if script.starts_with("pwd") { "" } else { at },
            );
            project.write(format!("{at}/data"), format!("{:?}", project.path("one")));
            project.build(&format!("-C {at} {arguments}"));
            project.read(format!("{at}/graph-out/it/result"))
        };
        result("one", "");
        assert_eq!(result("two", ""), result("two", "-B"), "{script}");
    }
}

#[test]
fn a_call_that_names_its_output_folder_in_its_own_way_is_for_one_target() {
    for script in [
        "echo 'int main() { char own[] = __FILE__; }' > {{out}}/a.c; cc -c {{out}}/a.c -o {{out}}/a.o; cksum < {{out}}/a.o > {{out}}/result",
        "ar rcT {{out}}/a.o graph.kdl; cp {{out}}/a.o {{out}}/result",
    ] {
        let target = format!(r#"build "it" {{ inputs "graph.kdl"; sh "{script}"; }}"#);
        let project = Project::new(&target);
        project.write("targets/deeper.kdl", target);
        project.build("//:it");
        let result = |arguments: &str| {
            project.build(&format!("//deeper:it {arguments}"));
            project.read("graph-out/deeper/it/result")
        };
        assert_eq!(result(""), result("-B"), "{script}");
    }
}

#[test]
fn a_path_that_a_compiler_hides_does_not_reach_another_checkout() {
    for (compile, differs) in [
        (r#"cc -Wp,-DP=$(printf '\"%s\"' $PWD)"#, true),
        (
            "cc -DP=__FILE__ -fprofile-generate=/profiles -frandom-seed=1",
            true,
        ),
        ("CPATH=$PWD cc -DP=__FILE__ -DAGAIN", true),
        ("cc -DP=__FILE__ -g -flto -frandom-seed=1", true),
        (
            r#"cp $(command -v gcc) $TMPDIR; $TMPDIR/gcc -B$(cc -print-file-name=) -DP=$(printf '\"%s\"' $PWD)"#,
            true,
        ),
    ] {
        let project = Project::empty();
        let source = "#ifdef AGAIN\n#undef AGAIN\n#include <a.c>\n#else\nint main() { char own[] = P; }\n#endif";
        let target =
            format!(r#"build "it" {{ inputs "a.c"; sh "{compile} -c a.c -o {{{{out}}}}/a.o"; }}"#);
        let result = |at: &str, arguments: &str| {
            project.write(format!("{at}/graph.kdl"), &target);
            project.write(format!("{at}/a.c"), source);
            project.build(&format!("-C {at} {arguments}"));
            fs::read(project.path(format!("{at}/graph-out/it/a.o"))).unwrap()
        };
        let first = result("one", "");
        let (cached, clean) = (result("two", ""), result("two", "-B"));
        assert!(cached == clean && (clean != first) == differs, "{compile}");
    }
}

#[test]
fn an_output_that_leads_through_the_tools_folder() {
    let project = Project::new(
        r#"build "it" { tools "cat" "other"; sh "ln -s $(command -v cat) {{out}}/cat"; }"#,
    );
    for prefix in ["one", "two"] {
        project.write_program(format!("../{prefix}/bin/other"), "#!/bin/sh\n");
        let folder = project.outside.path().join(prefix).join("bin");
        let path = format!("{}:/usr/bin:/bin", folder.display());
        project.shell("rm -rf graph-out");
        Ran::from(project.command("build").env("PATH", path).output().unwrap()).exits(0);
        assert!(project.path("graph-out/it/cat").exists());
    }
}

#[test]
fn the_name_of_a_target_in_a_form_that_no_search_finds() {
    let functions = (0..60).map(|it| format!("int a_function_with_a_long_name_{it}() {{}}\n"));
    let source = String::from_iter(functions);
    for script in [
        "sh configure {{out}}",
        "cc -fprofile-generate=/var/prof -c a.c -o {{out}}/result",
        "cp a.c {{out}}; cd {{out}}; cc -g -Wa,--compress-debug-sections -c a.c -o result",
    ] {
        let project = Project::new(&format!(
            r#"build "{{{{name}}}}" {{
                matrix {{ name "one" "two"; }}
                inputs "a.c" "configure"
                sh "{script}"
            }}"#
        ));
        project.write("a.c", &source);
        project.write("configure", "basename $1 > $1/result");
        let [one, two] = ["one", "two"].map(|name| {
            project.build(name);
            fs::read(project.path(format!("graph-out/{name}/result"))).unwrap()
        });
        assert!(one != two, "{script}");
    }
}

#[test]
fn a_folder_whose_name_starts_with_the_checkouts_keeps_its_path() {
    let project = Project::empty();
    let root = project.path("").canonicalize().unwrap();
    let (root, header) = (root.display(), format!("{}-deps/a.h", root.display()));
    project
        .write(&header, "int a;")
        .write("a.c", "#include <a.h>");
    project.write(
        "graph.kdl",
        format!(
            r#"build "it" {{ inputs "a.c" "{header}"; run "cc" "-g" "-S" "-o-" "-I{root}-deps" "a.c" stdout="result"; }}"#
        ),
    );
    project.build("it");
    assert!(project.read("graph-out/it/result").contains(&header));
}

#[test]
fn a_file_name_that_a_header_cuts_keeps_its_folder() {
    let script = "echo \"#define NAME (&__FILE__[${#PWD} + 1])\" > a.h
        cc $PWD/a.c -o a; ./a; cat note";
    let project = Project::new(&format!(
        r#"build "it" {{ inputs "a.c" "note"; writable-inputs; run "sh" "-c" {script:?} stdout="result"; }}"#
    ));
    project.write(
        "a.c",
        "#include \"a.h\"\nint puts(const char *); int main() { puts(NAME); }",
    );
    for note in ["1", "2"] {
        project.write("note", note).build("");
        assert_eq!(project.read("graph-out/it/result"), format!("a.c\n{note}"));
    }
}

#[test]
fn a_program_gets_the_file_name_that_it_gets_in_a_shell() {
    let project = Project::empty();
    let target = r#"build "it" {
        inputs "a.c"
        sh "cc -w -O2 $PWD/a.c -o $TMPDIR/a; $TMPDIR/a > {{out}}/result"
    }"#;
    for at in ["one", "three"] {
        project.write(format!("{at}/graph.kdl"), target).write(
            format!("{at}/a.c"),
            r#"int printf(); int main() { printf("%d", (int) sizeof __FILE__); }"#,
        );
        project.build(&format!("-C {at}"));
        let source = project.path(format!("{at}/a.c")).canonicalize().unwrap();
        let size = source.as_os_str().len() + 1;
        assert_eq!(
            project.read(format!("{at}/graph-out/it/result")),
            size.to_string()
        );
    }
}

#[test]
fn a_compile_by_absolute_paths_is_shared_unless_its_object_may_hold_them() {
    let asserts = "#include <assert.h>\nvoid f(int a) { assert(a); }";
    for (options, source, is_shared) in [
        ("-g", "#include <stdio.h>\nint a;", true),
        ("-DNDEBUG", asserts, true),
        ("", asserts, false),
        ("-ffile-prefix-map=$PWD=.", "int a = sizeof __FILE__;", true),
        ("", "int a = sizeof __FILE__;", false),
    ] {
        let project = Project::empty();
        let calls = |at: &str| {
            let compile = format!("cc {options} -c $PWD/a.c -o {{{{out}}}}/a.o; echo {at}");
            let target = format!(r#"build "it" {{ inputs "a.c"; sh "{compile}"; }}"#);
            project.write(format!("{at}/graph.kdl"), target);
            project.write(format!("{at}/a.c"), source);
            project
                .graph(&format!("-C {at} build --json"))
                .exits(0)
                .calls()
        };
        calls("one");
        assert_eq!(calls("two") == [0, 1], is_shared, "{options} {source}");
    }
}

#[test]
fn a_prefix_map_that_takes_only_the_second_checkout() {
    let project = Project::empty();
    let above = project.path("").canonicalize().unwrap().join("mapped");
    let compile = format!("cc -g -fdebug-prefix-map={}=/x", above.display());
    let target =
        format!(r#"build "it" {{ inputs "a.c"; sh "{compile} -c a.c -o {{{{out}}}}/a.o"; }}"#);
    let result = |at: &str, arguments: &str| {
        project.write(format!("{at}/graph.kdl"), &target);
        project.write(format!("{at}/a.c"), "int a;");
        project.build(&format!("-C {at} {arguments}"));
        fs::read(project.path(format!("{at}/graph-out/it/a.o"))).unwrap()
    };
    result("one", "");
    assert!(result("mapped/two", "") == result("mapped/two", "-B"));
}

#[test]
fn a_path_in_a_generated_source() {
    for script in [
        r##"echo "#include \"$PWD/a.c\"" > $TMPDIR/all.c"##,
        r##"echo "int a = sizeof \"$PWD\";" > $TMPDIR/all.c"##,
    ] {
        let project = Project::empty();
        let target = r#"build "it" { inputs "a.c" "script"; run "sh" "script" "{{out}}"; }"#;
        let result = |at: &str, arguments: &str| {
            project.write(format!("{at}/graph.kdl"), target);
            project.write(
                format!("{at}/script"),
                format!("{script}; cc -c $TMPDIR/all.c -o $1/a.o"),
            );
            project.write(format!("{at}/a.c"), "int a = sizeof __FILE__;");
            project.build(&format!("-C {at} {arguments}"));
            fs::read(project.path(format!("{at}/graph-out/it/a.o"))).unwrap()
        };
        result("one", "");
        assert!(result("three", "") == result("three", "-B"), "{script}");
    }
}

#[test]
fn a_source_in_the_temporary_folder_gets_the_path_of_each_run() {
    let project = Project::new(
        r#"build "it" {
            inputs "a.c" "note"
            sh "cp a.c note $TMPDIR; cc -O2 $TMPDIR/a.c -o $TMPDIR/a; test $($TMPDIR/a) = $TMPDIR/a.c"
        }"#,
    );
    let source = "#include <stdio.h>\n#include <string.h>
        int main() { char own[512]; strcpy(own, __FILE__); puts(own); }";
    project.write("a.c", source);
    for note in ["1", "2"] {
        assert_eq!(project.write("note", note).build("it"), 1);
    }
}

#[test]
fn what_lies_above_a_private_copy_is_in_the_keys_of_an_action_and_its_compiles() {
    let project = Project::new(
        r#"build "plain" { inputs "a.c" "usual" "../own"; sh "cc -I../own -Iusual -P -E a.c -o $TMPDIR/it; cp $TMPDIR/it {{out}}"; }
        build "copy" {
            inputs "a.c" "usual"; inputs "../own" optional=#true; writable-inputs
            sh "sed -i s/own/patched/ ../own/a.h || true; cc -I../own -Iusual -P -E a.c -o $TMPDIR/it; cp $TMPDIR/it {{out}}"
        }"#,
    );
    let made = |target: &str| {
        project.build(target);
        project.read(format!("graph-out/{target}/it"))
    };
    project
        .write("a.c", "#include <a.h>")
        .write("usual/a.h", "usual");
    assert_eq!(made("copy"), "usual\n");
    project.write("../own/a.h", "own");
    assert_eq!(made("plain"), "own\n");
    assert_eq!(made("copy"), "patched\n");
}
