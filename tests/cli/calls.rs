//! The compilers, linkers and configure steps inside a wrapped build.

use crate::project::{Project, Ran};
use fastrand::Rng;
use std::fs;

const WRAPPED: &str = r#"let flags "-O1"
    build "app" {
        inputs "src"
        writable-inputs
        sh "make -s -j2 -C src CFLAGS={{flags}}; cp src/app {{out}}"
    }"#;
const MAKEFILE: &str = "app: main.o liba.a; cc -o $@ $^\nliba.a: a.o b.o; ar rcD $@ $^\n";
const MAIN: &str = r#"#include <stdio.h>
    int a(void), b(void);
    int main(void) { printf("%d %d", a(), b()); }"#;

/// Two checkouts of one project, which share a cache.
fn checkouts(graph_kdl: &str) -> Project {
    let project = Project::empty();
    for at in ["one", "other/deeper"] {
        let write = |path: &str, text: &str| project.write(format!("{at}/{path}"), text);
        write("graph.kdl", graph_kdl);
        write("src/Makefile", MAKEFILE);
        write("src/main.c", MAIN);
        write("src/a.h", "#define A 1");
        write("src/a.c", "#include \"a.h\"\nint a(void) { return A; }");
        write("src/b.c", "int b(void) { return 2; }");
    }
    project
}

#[track_caller]
fn build(project: &Project, at: &str) -> Ran {
    project.graph(&format!("build --json -C {at}")).exits(0)
}

fn output_of(project: &Project, script: &str) -> String {
    let output = project.program("sh").args(["-ec", script]).output();
    Ran::from(output.unwrap()).exits(0).stdout
}

#[test]
fn an_edit_runs_only_the_calls_that_it_reaches_in_any_checkout() {
    let project = checkouts(WRAPPED);
    assert_eq!(build(&project, "one").calls(), [5, 0]);
    project.write("other/deeper/src/a.h", "#define A 3");
    assert_eq!(build(&project, "other/deeper").calls(), [3, 2]);
    assert_eq!(output_of(&project, "other/deeper/graph-out/app/app"), "3 2");
    let why = project.graph("why -C other/deeper app");
    why.says("cc src/a.c: src/a.h changed");

    project.write("one/src/a.h", "#define A 1 // The same object file.");
    assert_eq!(build(&project, "one").calls(), [1, 4]);
}

#[test]
fn a_failed_action_keeps_the_calls_that_passed_with_their_warnings() {
    let project = checkouts(&WRAPPED.replace("-j2", "-k"));
    project.write("one/src/a.h", "#warning careful\n#define A 1");
    project.write("one/src/b.c", "broken");
    project.graph("build -C one").exits(1);
    project.write("one/src/b.c", "int b(void) { return 2; }");
    assert_eq!(
        build(&project, "one").says("#warning careful").calls(),
        [3, 2]
    );
}

#[test]
fn a_killed_call_stores_nothing_and_a_damaged_one_is_a_miss() {
    let project = checkouts(
        r#"build "app" {
            inputs "src"
            sh "ulimit -f 0; cc -c src/b.c -o {{out}}/b.o 2>/dev/null || true"
        }"#,
    );
    build(&project, "one");
    let whole =
        r#"build "app" { inputs "src"; sh "cc -c src/b.c -o {{out}}/b.o 2>/dev/null; : ROUND"; }"#;
    let round = |name| {
        project.write("one/graph.kdl", whole.replace("ROUND", name));
        let calls = build(&project, "one").calls();
        (
            calls,
            fs::read(project.path("one/graph-out/app/b.o")).unwrap(),
        )
    };
    let (calls, object) = round("first");
    assert_eq!(calls, [1, 0]);
    assert_eq!(round("second"), ([0, 1], object.clone()));
    let damage = "-type f -size +0 -exec truncate -s -1 {} +";
    output_of(
        &project,
        &format!("find {:?} {damage}", project.cache().join("store-v2")),
    );
    assert_eq!(round("third"), ([1, 0], object));
}

#[test]
fn a_configure_step_whose_probe_was_ended_is_not_kept() {
    for (probe, timeout) in [
        ("kill -KILL $$", "1h"),
        ("kill -TERM $$", "1h"),
        ("exec sleep 600", "1s"),
    ] {
        let project = Project::new("");
        let script = format!("#!/bin/sh\ntrap : TERM\nsh -c '{probe}' || echo probe $$");
        project.write_program("configure", &script);
        let probed = |round| {
            let kdl = format!(
                r#"build "it" {{
                    inputs "configure"; writable-inputs; timeout "{timeout}"
                    sh "trap : TERM; ./configure; : {round}"
                }}"#
            );
            project.write("graph.kdl", kdl);
            project.graph("build");
            let log = project.graph("log it").stdout;
            let line = log.lines().find(|it| it.starts_with("probe"));
            line.unwrap().to_owned()
        };
        assert_ne!(probed("first"), probed("second"), "{probe}");
    }
}

#[test]
fn a_configure_step_follows_what_it_reads_but_not_the_sources() {
    let project = checkouts(&WRAPPED.replace(
        "make -s",
        "(cd src; ./configure); cp src/found {{out}}; make -s",
    ));
    let script = "#!/bin/sh\ntest -f main.c\necho $$ $(stat -c %s blob) > found";
    project.write_program("one/src/configure", script);
    let found = || {
        build(&project, "one");
        project.read("one/graph-out/app/found")
    };
    project.write("one/src/blob", "1");
    let first = found();
    project.write("one/src/main.c", format!("{MAIN} // Edited."));
    assert_eq!(found(), first);
    project.write("one/src/blob", "123");
    assert!(found().ends_with(" 3\n"));
}

#[test]
fn the_compilation_database_leads_to_the_real_sources() {
    let project = checkouts(WRAPPED);
    build(&project, "one");
    let entries = project.graph("compdb -C one").exits(0).json();
    let place = |it: &serde_json::Value| {
        format!(
            "{}/{}",
            it["directory"].as_str().unwrap(),
            it["file"].as_str().unwrap()
        )
    };
    let mut files = Vec::from_iter(entries.as_array().unwrap().iter().map(place));
    files.sort();
    let real = |name| project.path("one/src").join(name).display().to_string();
    assert_eq!(files, ["a.c", "b.c", "main.c"].map(real));
}

#[test]
fn a_program_with_a_compilers_name_gets_its_own_arguments() {
    let project = Project::new(
        r#"build "it" { inputs "my-gcc" "cc"; sh "./my-gcc a > {{out}}/said; ./cc b >> {{out}}/said"; }"#,
    );
    project.write_program("my-gcc", "#!/bin/sh\necho \"$@\"");
    output_of(&project, "cp /bin/echo cc");
    project.build("");
    assert_eq!(project.read("graph-out/it/said"), "a\nb\n");
}

#[test]
fn an_archiver_with_a_one_word_prefix_is_a_call() {
    let project = Project::new(
        r#"build "it" { inputs "a"; tools "avr-ar"; run "avr-ar" "rcD" "{{out}}/a.a" "a"; }"#,
    );
    project.write("a", "");
    project.shell("mkdir ../bin; cp $(command -v ar) ../bin/avr-ar");
    let path = format!("{}/bin:/usr/bin:/bin", project.outside.path().display());
    let built = project.command("build --json").env("PATH", path).output();
    assert_eq!(Ran::from(built.unwrap()).exits(0).calls(), [1, 0]);
}

#[test]
fn no_checkout_gets_the_path_of_another() {
    let project =
        checkouts(r#"build "app" { inputs "m.c"; sh "cc -O2 $PWD/m.c -o {{out}}/app"; }"#);
    let source = "#include <stdio.h>\nint main(void) { char name[] = __FILE__; puts(name); }";
    for at in ["one", "other/deeper"] {
        project.write(format!("{at}/m.c"), source);
        build(&project, at);
    }
    assert!(!output_of(&project, "other/deeper/graph-out/app/app").contains("/one/"));
}

#[test]
fn make_takes_no_old_product_for_up_to_date() {
    for set_up in ["true", "git init -q; git add src/*.[ch] src/Makefile"] {
        let project = checkouts(WRAPPED);
        output_of(
            &project,
            &format!(
                "cd one; {set_up}; touch -d '2 hours ago' src/*; make -s -C src; touch -d '1 hour ago' src/*.o src/liba.a src/app"
            ),
        );
        project.write("one/src/b.c", "int b(void) { return 7; }");
        build(&project, "one");
        assert_eq!(output_of(&project, "one/graph-out/app/app"), "1 7");
    }
}

#[test]
fn random_edits_in_two_checkouts_give_what_make_gives_from_clean() {
    let (project, mut random) = (checkouts(WRAPPED), Rng::with_seed(5));
    for step in 0..14 {
        let (at, number) = (
            random.choice(["one", "other/deeper"]).unwrap(),
            random.u8(..3),
        );
        let edits = [
            ("a.h", format!("#define A {number}")),
            (
                "b.c",
                format!("#ifndef B\n#define B {number}\n#endif\nint b(void) {{ return B; }}"),
            ),
            (
                "Makefile",
                format!("{MAKEFILE}b.o: CPPFLAGS = -DB={number}0\n"),
            ),
            (
                "Makefile",
                format!("{MAKEFILE}export CPATH = inc{number}\n"),
            ),
            (
                "inc1/stdio.h",
                format!(
                    "#include_next <stdio.h>\n#define printf(f, a, b) printf(f, b, a + {number})"
                ),
            ),
        ];
        let (file, text) = random.choice(edits).unwrap();
        project.write(format!("{at}/src/{file}"), text);
        let flags = random.choice(["-O1", "-O1", "-O0"]).unwrap();
        build(&project, &format!("{at} flags={flags}"));
        let clean = format!(
            "rm -rf clean; cp -r {at}/src clean; make -s -C clean CFLAGS={flags}; cmp clean/app {at}/graph-out/app/app # {step}"
        );
        output_of(&project, &clean);
    }
}

#[test]
fn a_product_that_git_stops_tracking_is_made_again() {
    let submodule =
        "git init -q p; git -C p add .; git -C p -c user.name=a -c user.email=a commit -qm a
                     git submodule -q add ./p p; git submodule -q absorbgitdirs";
    for add in ["git add p", submodule] {
        let project = Project::new(
            r#"build "it" { inputs "p"; writable-inputs; sh "make -s -C p; cp p/made {{out}}"; }"#,
        );
        project
            .write("p/Makefile", "made: source; cp source made")
            .write("p/source", "new")
            .write("p/made", "old");
        for (git, made) in [
            (&*format!("git init -q; {add}"), "old"),
            ("git -C p rm -q --cached made", "new"),
        ] {
            output_of(&project, git);
            project.build("");
            assert_eq!(project.read("graph-out/it/made"), made);
        }
    }
}

/// What `script` prints in the second of two checkouts, after `change` has run in that one.
fn in_second_checkout(names: [&str; 2], script: &str, change: &str) -> String {
    let project = Project::empty();
    let kdl = format!(
        r#"build "it" {{ inputs "../common"; sh {:?}; }}"#,
        format!("({script}) > {{{{out}}}}/said")
    );
    for name in names {
        project.write(format!("{name}/root/graph.kdl"), &kdl);
        project.write(format!("{name}/common/deep/a"), "");
    }
    let build = |name: &str| {
        let root = project.path(format!("{name}/root"));
        Ran::from(project.command("build").current_dir(root).output().unwrap()).exits(0);
    };
    build(names[0]);
    output_of(&project, &format!("cd '{}'; {change}", names[1]));
    build(names[1]);
    project.read(format!("{}/root/graph-out/it/said", names[1]))
}

#[test]
fn no_checkout_gets_what_lies_beside_another() {
    let said = |script, change| in_second_checkout(["one", "two"], script, change);
    assert!(said("find ../common", "touch common/deep/new").contains("new"));
    assert!(said("realpath ../common/deep/a", "true").contains("/two/"));
    let in_a_call = "echo 'realpath ../common' > $TMPDIR/configure; sh $TMPDIR/configure";
    assert!(said(in_a_call, "true").contains("/two/"));
    let escaped = in_second_checkout(["a one", "a two"], "printf %q \"$PWD\"", "true");
    assert!(escaped.contains("two"));
}

#[test]
fn a_variable_that_no_compiler_reads_compiles_nothing() {
    let project = Project::new(
        r#"let level "1"
        build "it" { inputs "a.c"; env LEVEL="{{level}}"; sh "cc -c a.c -o {{out}}/a.o"; }"#,
    );
    project.write("a.c", "int a;").build("");
    let again = project.graph("build it level=2 --json");
    assert_eq!(again.exits(0).calls(), [0, 1]);
}
