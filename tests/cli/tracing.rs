//! Ordinary programs under the tracer.

use crate::project::Project;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[test]
fn each_action_has_a_tmp_of_its_own() {
    let project = Project::new(
        r#"build "it" {
            sh """
            echo mine > /tmp/a.part
            mkdir -p $TMPDIR/made/deep
            cat /tmp/*.part > {{out}}/seen
            ls /tmp >> {{out}}/seen
            """
        }"#,
    );
    project.build("");
    assert_eq!(project.read("graph-out/it/seen"), "mine\na.part\nmade\n");
}

#[test]
fn a_source_keeps_its_mode_and_its_time() {
    for change in ["chmod 600 source", "touch -d 2001-01-01 source"] {
        let project = Project::new(&format!("build it {{ inputs source; sh {change:?}; }}"));
        let state = || {
            let source = fs::metadata(project.path("source")).unwrap();
            (source.permissions(), source.modified().unwrap())
        };
        project.write("source", "");
        let before = state();
        project.graph("build").exits(1).says("writable-inputs");
        assert_eq!(state(), before);
    }
}

#[test]
fn restored_outputs_have_the_modes_that_they_were_made_with() {
    let project = Project::new(
        r#"build "it" { sh "cd {{out}}; mkdir -m 1777 tmp; touch shadow; chmod 600 shadow"; }"#,
    );
    project.build("");
    project.graph("clean").exits(0);
    assert_eq!(project.build(""), 0);
    let mode = |name| {
        fs::metadata(project.path("graph-out/it").join(name))
            .unwrap()
            .permissions()
            .mode()
            & 0o7777
    };
    assert_eq!(["tmp", "shadow"].map(mode), [0o1777, 0o600]);
}

#[test]
fn a_program_that_uses_ptrace_gives_its_verdict_and_rests_on_every_input() {
    let project = Project::new(
        r#"test "it" { inputs "t.c" "unread"; sh "cc t.c -o {{out}}/t; {{out}}/t"; }"#,
    );
    let source = "#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0) + CODE; }";
    project.write("t.c", source.replace("CODE", "0"));
    assert_eq!(project.write("unread", "a").build("it"), 1);
    assert_eq!(project.build("it"), 0);
    assert_eq!(project.write("unread", "b").build("it"), 1);
    project.write("t.c", source.replace("CODE", "4"));
    project.graph("test").exits(1).says("exited with 4");
}

#[test]
fn an_action_that_passes_without_an_undeclared_file_says_so() {
    for setting in ["", "writable-inputs;"] {
        let project = Project::new(&format!(
            r#"build "it" {{ {setting} sh "cat settings || true"; }}"#
        ));
        project.write("settings", "");
        project
            .graph("build")
            .exits(0)
            .says(r#"add `inputs "settings"`"#);
    }
}

#[test]
fn a_source_that_becomes_private_runs_its_readers_again() {
    let project = Project::new(r#"build "it" { inputs "key"; sh "cp -a key {{out}}"; }"#);
    project.write("key", "").build("");
    fs::set_permissions(project.path("key"), fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(project.build(""), 1);
}

/// Its programs get the preloaded library.
fn with_many_inputs(script: &str) -> Project {
    let project = Project::new(&format!(
        r#"build "it" {{ inputs "many/*.txt"; sh "({script}) > {{{{out}}}}/result"; }}"#
    ));
    for number in 0..500 {
        project.write(format!("many/{number}.txt"), format!("{number}\n"));
    }
    project.write("many/hidden", "hidden");
    project
}

#[test]
fn an_action_with_many_inputs_is_keyed_by_those_that_it_reads() {
    for script in [
        "sha1sum many/1*.txt",
        "cat many/1*.txt",
        "cd many; tar c --mtime=@0 1*.txt",
        "grep -rh --include=1* . many | sort",
    ] {
        let project = with_many_inputs(script);
        assert_eq!(project.build(""), 1);
        let first = project.read("graph-out/it/result");
        assert_eq!(
            project.write("many/200.txt", "new").build(""),
            0,
            "{script}"
        );
        assert_eq!(
            project.write("many/100.txt", "new").build(""),
            1,
            "{script}"
        );
        assert_ne!(project.read("graph-out/it/result"), first);
    }
}

#[test]
fn an_action_with_many_inputs_finds_no_other_file() {
    let project =
        with_many_inputs("tar c many | tar t; sha1sum many/hidden || cat many/hidden || true");
    project.build("");
    let result = project.read("graph-out/it/result");
    assert_eq!((result.lines().count(), result.find("hidden")), (501, None));
}

#[test]
fn a_program_that_adds_a_seccomp_filter_runs_without_the_library() {
    let asks = "perl -e 'syscall(PRCTL, 22, 2, 0); open M, q(/proc/self/maps); print grep /library.so/, <M>'";
    let count = |number: libc::c_long| {
        let project = with_many_inputs(&asks.replace("PRCTL", &number.to_string()));
        project.build("");
        project.read("graph-out/it/result").lines().count()
    };
    assert!(count(libc::SYS_getpid) > 0);
    assert_eq!(count(libc::SYS_prctl), 0);
}

#[test]
fn an_action_is_traced_again_once_it_can_be() {
    let project = Project::new(r#"build "it" { inputs "script"; run "sh" "script"; }"#);
    project
        .write("script", "strace -o /dev/null true")
        .build("");
    project.write("script", "touch /tmp/mine").build("");
}

#[test]
fn a_command_has_all_cores_however_soon_it_asks() {
    let asks = [
        r#"run "nproc" stdout="cores""#,
        r#"run "grep" "Cpus_allowed_list" "/proc/self/status" stdout="cores""#,
        r#"sh "nproc | cat > {{out}}/cores""#,
    ];
    for (ask, outside) in
        asks.into_iter()
            .zip(["nproc", "grep Cpus_allowed_list /proc/self/status", "nproc"])
    {
        let project = Project::new(&format!(r#"build "it" {{ {ask}; }}"#));
        project.build("it");
        project.shell(&format!("{outside} | cmp graph-out/it/cores"));
    }
}
