//! `graph shell`, and `graph run --gdb`.

use crate::project::{Project, Ran};
use crate::terminal::Terminal;

const APP: &str = r#"
    build "dep" { run "echo" "made" stdout="text"; }
    build "app" { inputs "declared"; env COLOUR="red"; run "cat" "{{:dep/text}}" stdout="copy"; }
    group "all" { deps ":app"; }
"#;

fn app() -> Project {
    let project = Project::new(APP);
    project
        .write("declared", "yes\n")
        .write("undeclared", "no\n");
    project
}

#[test]
fn a_command_has_the_action_s_dependencies_variables_and_sandbox() {
    let project = app();
    let script = "cat declared graph-out/dep/text; echo $COLOUR $STRAY; touch $TMPDIR/a graph-out/app/b && exit 7";
    let mut command = project.command(&format!("shell app -- sh -c '{script}'"));
    let ran = Ran::from(command.env("STRAY", "stray").output().unwrap()).exits(7);
    assert_eq!(
        ran.says("//:app $ cat graph-out/dep/text > graph-out/app/copy")
            .stdout,
        "yes\nmade\nred\n"
    );
    project.graph("shell app -- cat undeclared").exits(1);
    project.graph("shell app -- tee declared").exits(1);
    project
        .graph("shell app -- absent")
        .exits(3)
        .says("`absent`");
    project.graph("shell all").exits(2).says("runs no command");
    for verbose in ["shell -v app -- true", "build -v app"] {
        project
            .graph(verbose)
            .exits(0)
            .says("//:app = env ")
            .says(" COLOUR=red HOME=");
    }
}

#[test]
fn nothing_that_a_shell_writes_becomes_a_result() {
    let project = app();
    for executed in [1, 0] {
        let forge = "shell app -- sh -c 'echo forged | tee graph-out/app/copy graph-out/app/stray'";
        project.graph(forge).exits(0);
        assert_eq!(project.build("app"), executed);
        assert_eq!(project.read("graph-out/app/copy"), "made\n");
        assert!(!project.path("graph-out/app/stray").exists());
    }
}

#[test]
fn a_shell_sees_what_the_last_failure_left_beside_today_s_inputs() {
    let project = Project::new(
        r#"build "a" {
            inputs "in"; writable-inputs
            sh "mkdir sub; cp in sub/config.log; cp in {{out}}/half; grep -q good in; rm {{out}}/half"
        }"#,
    );
    let look = "shell a -- cat sub/config.log graph-out/a/half in";
    project.write("in", "bad\n").graph("build").exits(1);
    assert!(!project.path("graph-out/a/half").exists());
    project.write("in", "good\n");
    assert_eq!(project.graph(look).exits(0).stdout, "bad\nbad\ngood\n");
    project.build("");
    assert_eq!(project.graph(look).exits(1).stdout, "good\n");
}

#[test]
fn a_shell_sees_what_was_written_in_place_of_a_missing_output() {
    let project = Project::new(r#"build "a" { outputs "right"; sh "touch {{out}}/wrong"; }"#);
    project.graph("build").exits(1);
    assert_eq!(project.graph("shell a -- ls graph-out/a").stdout, "wrong\n");
}

#[test]
fn a_shell_holds_the_target_s_board() {
    let project = Project::new(
        r#"resource "board" { reset "touch" "was-reset"; }; test "a" { needs "board"; retries 2; sh "true"; }"#,
    );
    let ran = project.graph("shell a -- sh -c 'echo once; exit 1'");
    assert_eq!(ran.exits(1).stdout, "once\n");
    assert!(project.path("was-reset").exists());
}

#[test]
fn an_interactive_shell_has_job_control() {
    let project = app();
    let mut terminal = Terminal::start(project.command("shell app"), 100);
    terminal.until(&["(graph) $"]);
    terminal.press("sh -c 'echo $COLOUR-sleeps; exec sleep 600'\n");
    terminal.until(&["red-sleeps"]);
    terminal.press("\x1a");
    terminal.until(&["Stopped"]);
    terminal.press("exit 4\nexit 4\n");
    assert_eq!(terminal.exit_code(), Some(4));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn gdb_attaches_to_a_halted_guest_and_lets_it_go() {
    let project = Project::new(
        r#"
        test "boot" { qemu arch="x86_64" bios="rom"; timeout "1ms"; script { expect "never"; }; }
        test "plain" { sh "true"; }
        "#,
    );
    project
        .graph("run plain --gdb")
        .exits(2)
        .says("no `qemu` guest");
    // At the reset vector: mov dx, 0x3f8; mov al, '%'; out dx, al; out dx, al; jmp .
    let (mut rom, code) = (
        vec![0; 0x10000],
        [0xba, 0xf8, 0x03, 0xb0, b'%', 0xee, 0xee, 0xeb, 0xfe],
    );
    rom[0xfff0..][..code.len()].copy_from_slice(&code);
    project.write("rom", rom);
    let mut terminal = Terminal::start(project.command("run boot --gdb"), 300);
    let screen = terminal.until(&["target remote", "Ctrl-]"]);
    let printed = screen.lines().find(|line| line.contains("target remote"));
    let steps = "-nx -batch -ex 'p/x $pc' -ex stepi -ex 'p/x $dx' -ex detach";
    let mut gdb = project.program("sh");
    gdb.args(["-c", &format!("{} {steps}", printed.unwrap())]);
    Ran::from(gdb.output().unwrap())
        .exits(0)
        .says("$1 = 0xfff0")
        .says("$2 = 0x3f8");
    terminal.until(&["%%"]);
    terminal.press("\x1d");
    assert_eq!(terminal.exit_code(), Some(0));
}
