//! A task gets one signal and time to clean up, and a second signal ends it.

use crate::project::{GRAPH, Project};
use crate::terminal::Terminal;
use crate::waiting::{Job, appears, eventually};
use rustix::process::{Signal, kill_process, kill_process_group};

/// It notes each signal, and cleans up once it may. Its wrapper ends at the first signal.
fn cleaning_up(body: &str) -> Project {
    let project = Project::new(&format!(r#"task "vm" {{ {body}; }}"#));
    project.write(
        "job.py",
        "import os, signal, time
def note(*_): print('signal', file=open('events', 'a'))
for number in signal.SIGINT, signal.SIGTERM: signal.signal(number, note)
print('started', file=open('started', 'w'))
while not os.path.exists('go'): time.sleep(0.01)
print('cleaned', file=open('events', 'a'))
exit(1)",
    );
    project
}

const WRAPPED: &str = r#"sh "sleep 600 & python3 job.py; true""#;
const DIRECT: &str = r#"run "python3" "job.py""#;

#[test]
fn a_signal_reaches_a_task_once_whether_it_was_sent_to_graph_or_to_its_group() {
    for (send, signal) in [
        (kill_process as fn(_, _) -> _, Signal::TERM),
        (kill_process, Signal::INT),
        (kill_process_group, Signal::TERM),
    ] {
        let project = cleaning_up(WRAPPED);
        let graph = Job::start(project.command("run vm"));
        appears(&project, "started");
        send(graph.pid(), signal).unwrap();
        graph.says("another signal kills it");
        appears(&project, "events");
        project.write("go", "");
        graph.end().exits(128 + signal.as_raw());
        assert_eq!(project.read("events"), "signal\ncleaned\n");
    }
}

#[test]
fn a_second_signal_kills_a_task() {
    let project = cleaning_up(WRAPPED);
    let graph = Job::start(project.command("run vm"));
    appears(&project, "started");
    kill_process(graph.pid(), Signal::TERM).unwrap();
    graph.says("another signal kills it");
    appears(&project, "events");
    kill_process(graph.pid(), Signal::TERM).unwrap();
    graph.end().exits(143);
    assert!(!project.read("events").contains("cleaned"));
}

#[test]
fn ctrl_c_is_left_to_a_task_once() {
    for insists in [false, true] {
        let project = cleaning_up(DIRECT);
        let mut terminal = Terminal::start(project.command("run vm"), 80);
        appears(&project, "started");
        terminal.press("\x03");
        appears(&project, "events");
        if insists {
            eventually("it is killed", || {
                terminal.press("\x03");
                terminal.graph.try_wait().unwrap().is_some()
            });
            assert_eq!(terminal.exit_code(), Some(130));
        } else {
            project.write("go", "");
            assert_eq!(terminal.exit_code(), Some(1));
            assert_eq!(project.read("events"), "signal\ncleaned\n");
        }
    }
}

#[test]
fn a_task_is_suspended_and_resumed_with_its_job() {
    let project = Project::new(
        r#"task "ask" { secret-env "TOKEN"; sh "echo $$ > pid; echo asks; read it; echo got-$it-$TOKEN"; }"#,
    );
    let mut bash = project.program("bash");
    bash.arg("--norc")
        .env("HISTFILE", "")
        .env("TOKEN", "hunter2")
        .env("GRAPH", GRAPH);
    let mut terminal = Terminal::start(bash, 80);
    terminal.press("\"$GRAPH\" run ask\n");
    terminal.until(&["asks"]);
    terminal.press("\x1a");
    terminal.until(&["Stopped"]);
    // Until it has stopped too, it could take the line that is meant for the shell.
    let stat = format!("/proc/{}/stat", project.read("pid").trim());
    eventually("the task stops", || project.read(&stat).contains(") T "));
    terminal.press("echo going-$((1+1)); fg; exit\n");
    terminal.until(&["going-2"]);
    terminal.press("yes\n");
    terminal.until(&["got-yes-***"]);
    assert_eq!(terminal.exit_code(), Some(0));
}

#[test]
fn a_debugger_at_its_prompt_takes_any_number_of_ctrl_c() {
    let project = Project::new(r#"task "debug" { run "gdb" "-q" "-nx"; }"#);
    let mut terminal = Terminal::start(project.command("run debug"), 80);
    terminal.until(&["(gdb)"]);
    for number in 1..=3 {
        terminal.press("\x03");
        terminal.until_shown("Quit", number);
        // Signals that come closer together than this would count as one.
        std::thread::sleep(std::time::Duration::from_millis(150));
        terminal.press(&format!("\nprint {number}00 + 1\n"));
        terminal.until(&[&format!("= {number}01")]);
    }
    terminal.press("quit\n");
    assert_eq!(terminal.exit_code(), Some(0));
}
