//! The texts of errors, and `graph check`.

use crate::project::Project;
use insta::assert_snapshot;

/// What each command prints as it exits with 2.
#[track_caller]
fn refusals(project: &Project, commands: &[&str]) -> String {
    let refusal = |command: &&str| {
        let stderr = project.graph(command).exits(2).stderr;
        let stderr = stderr.replace(project.outside.path().to_str().unwrap(), "");
        format!("$ graph {command}\n{stderr}")
    };
    commands.iter().map(refusal).collect::<Vec<_>>().join("\n")
}

#[test]
fn settings() {
    let project = Project::new(
        r#"build "app" {
    input "main.c"
    timeout "1s"
    timeout "2s"
    run "cc" "{{cflag}}"
}
let cflags "-O2"
build "lib" { run "cat"; }
test "lib" { run "cat"; }
"#,
    );
    let old_habit = Project::new("build \"app\" { network true; }");
    assert_snapshot!(
        [project, old_habit]
            .map(|it| refusals(&it, &["build"]))
            .join("\n")
    );
}

#[test]
fn labels_and_cycles() {
    let project = Project::new(
        r#"build "a" { deps ":b"; run "cat"; }
build "b" { run "cat" "{{//lib:core}}"; }
build "lost" { deps "//lib:cor" "//lob:core"; run "cat" "{{:core/x}}"; }
"#,
    );
    project.write(
        "targets/lib.kdl",
        "build \"core\" {\n    deps \"//:a\"\n    run \"cat\"\n}\n",
    );
    assert_snapshot!(refusals(&project, &["build a", "build lost"]));
}

#[test]
fn files_and_folders() {
    let project = Project::new(
        r#"build "missing" { inputs "src/mian.c" "src/[a.c"; run "cat"; }
build "clash" { each "**/*.c"; run "cat" "{{file}}" stdout="{{stem}}.o"; }
build "late" { run "cat" "{{:lib/[}}"; }
build "lib" { run "cat"; }
"#,
    );
    project.write("src/main.c", "").write("tools/main.c", "");
    let mut transcript = refusals(&project, &["missing", "clash", "late"]);
    project.write("targets/lib.kdl", "build \"core\" { run \"cat\"; }\n");
    transcript += &refusals(&project, &["//:lib"]);
    assert_snapshot!(transcript);
}

#[test]
fn outputs_that_clash_only_once_they_exist_fail_the_target() {
    let project = Project::new(
        r#"
        build "made" { sh "cd {{out}}; mkdir a b; touch a/x b/x"; }
        build "clash" { each "{{:made/*/x}}"; run "cat" "{{file}}" stdout="{{stem}}"; }
        "#,
    );
    project.graph("clash").exits(1).says("would both write `x`");
}

#[test]
fn command_lines() {
    let project = Project::new("let cflags \"-O2\" \"-g\"\nbuild \"app\" { run \"cat\"; }\n");
    project.write("targets/a.kdl", "test \"unit\" { run \"cat\"; }");
    project.write("targets/b.kdl", "test \"unit\" { run \"cat\"; }");
    let commands = [
        "build cflag=-O0",
        "build \"cflags='open\"",
        "build a:unit",
        "build //c/...",
        "build //:ap",
        "ap",
        "test unit",
        "biuld",
        "tset --rerun",
        "qurey 'deps(app)'",
    ];
    assert_snapshot!(refusals(&project, &commands));
}

#[test]
fn the_caret_is_right_however_a_file_is_saved() {
    let text = "build \"内核\" { about \"é\"; bad 1\n\trun \"cat\"\n\ttags \"😀\";\tworse\n}\n";
    let report = |text: &str| refusals(&Project::new(text), &["build"]);
    let clean = report(text);
    for saved in [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{text}"),
    ] {
        assert_eq!(report(&saved), clean);
    }
    assert_snapshot!(clean);
    let project = Project::empty();
    project.write("graph.kdl", b"// caf\xe9 \x1b[2J\n");
    let stderr = project.graph("check").exits(2).says("graph.kdl:1:7").stderr;
    assert!(stderr.contains("not UTF-8") && !stderr.contains('\x1b'));
}

#[test]
fn a_root_whose_path_is_not_text_is_refused() {
    use std::os::unix::ffi::OsStrExt;
    let mut project = Project::empty();
    project.root.push(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    project.write("graph.kdl", r#"build "a" { run "true"; }"#);
    project.graph("build a").exits(2).says("is not UTF-8");
}

#[test]
fn colour_is_for_those_who_ask() {
    let project = Project::new("bad");
    let coloured = project
        .command("check")
        .env("CLICOLOR_FORCE", "1")
        .env_remove("NO_COLOR")
        .output();
    assert!(coloured.unwrap().stderr.contains(&0x1b));
    assert!(!project.graph("check").stderr.contains('\x1b'));
}

#[test]
fn long_lines_and_many_errors_are_bounded() {
    for length in [5_000, 2_000_000] {
        let text = format!(
            "build a {{ about \"{}\"; bad; run cat; }}",
            "x".repeat(length)
        );
        let stderr = Project::new(&text).graph("check").exits(2).stderr;
        let place = format!("graph.kdl:1:{}", length + 21);
        assert!(stderr.contains(&place) && stderr.len() < 2_000, "{stderr}");
    }
    let targets = (0..2_000).map(|at| format!("build t{at} {{ inputs no{at}; run cat; }}\n"));
    let ran = Project::new(&targets.collect::<String>())
        .graph("check")
        .exits(2);
    assert_eq!(ran.stderr.matches("error:").count(), 100);
    ran.says("and 1900 more").says("2000 errors");
}

#[test]
fn check_finds_every_kind_of_mistake_in_one_go() {
    let project = Project::new(
        r#"default "//:ap" "//broken:app"
affected {
    ignore "docs/[a"
    rule "board" { paths "bsp/**"; select "//:flush"; }
}
build "app" { inputs "main.c"; deps "//broken:lib" ":gone"; run "cat"; }
test "flash" { inputs "*.img"; needs "board"; run "no-such-flasher"; }
group "egg" { deps ":hen"; }
group "hen" { deps ":egg"; }
"#,
    );
    project.write("targets/broken.kdl", "build \"lib\" { rum \"cat\"; }\n");
    project.write("targets/unclosed.kdl", "build \"lib\" {\n");
    project.write("../lab.kdl", "resource \"board\" slot=2\n");
    assert_snapshot!(refusals(&project, &["check"]));
}

#[test]
fn check_reads_other_files_when_the_settings_are_wrong() {
    let project = Project::new("default\n");
    project.write("targets/a.kdl", "build \"lib\" {\n");
    project
        .graph("check")
        .exits(2)
        .says("graph.kdl:1")
        .says("targets/a.kdl:1");
}

#[test]
fn what_only_this_host_lacks_is_a_warning() {
    let project = Project::new(r#"test "flash" { needs "board"; run "no-such-flasher"; }"#);
    let ran = project.graph("check").exits(0);
    ran.says("no resource or pool `board`")
        .says("1 target, no errors, 2 warnings");
}

#[test]
fn a_script_that_cannot_start_for_how_it_was_saved_names_the_cause() {
    let project = Project::new(
        r#"
        test "crlf" { run "./crlf.sh"; }
        test "console" { pty "./crlf.sh"; }
        test "marked" { run "./marked.sh"; }
        "#,
    );
    project.write_program("crlf.sh", "#!/bin/sh\r\ntrue\r\n");
    project.write_program("marked.sh", "\u{feff}#!/bin/sh\ntrue\n");
    project.graph("test crlf").exits(1).says("CRLF");
    project.graph("test console").exits(1).says("CRLF");
    project
        .graph("test marked")
        .exits(1)
        .says("byte order mark");
}

#[test]
fn a_missing_file_that_a_run_file_names_gets_the_line_to_add() {
    let project = Project::new(r#"test "boot" { qemu arch="riscv64" config="./run.toml"; }"#);
    let no_run_file = project.graph("check").exits(2);
    no_run_file.says("paths are relative");
    project.write(
        "run.toml",
        r#"args = ["-drive", "file=${workspace}/tmp/disk.img"]"#,
    );
    project
        .graph("test")
        .exits(2)
        .says(r#"add `inputs "{{:TARGET/disk.img}}" at="tmp/disk.img"`"#);
}
