//! Serial lines that hold old output, come and go, are in use, or lie behind a terminal server.

use super::cable::{Cable, TerminalServer};
use crate::project::{Project, Ran};
use rustix::fs::FlockOperation;
use std::io::Read;
use std::process::{Child, Command, Stdio};

/// A test on a board that its resource resets. `LINE` in `body` is `line`.
fn on_board(project: &Project, line: &str, body: &str) -> Child {
    let paths = if line.contains("://") {
        String::new()
    } else {
        format!("paths {line:?};")
    };
    let limit = if body.contains("timeout \"") {
        ""
    } else {
        "timeout \"3m\""
    };
    project.write(
        "graph.kdl",
        format!("resource \"b\" {{ {paths} reset \"true\"; }}\ntest \"t\" {{\nneeds \"b\"; serial {line:?}\n{body}\n{limit}\n}}"),
    );
    start(project)
}

fn start(project: &Project) -> Child {
    let mut command = project.command("test t");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn ended(graph: Child) -> Ran {
    graph.wait_with_output().unwrap().into()
}

fn name(cable: &Cable) -> &str {
    cable.device.to_str().unwrap()
}

/// A shell command, and a function for the test. Each waits for the other.
fn meeting(project: &Project) -> (String, impl FnOnce()) {
    let fifo = project.outside.path().join("signal");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    let command = format!(": > {}", fifo.display());
    (command, move || drop(std::fs::read(fifo).unwrap()))
}

#[test]
fn output_from_before_the_reset_counts_for_nothing() {
    let script = r#"fail-on "panic"; script { send key="?"; expect regex="boot (?<n>.)"; }"#;
    for scheme in ["", "tcp", "rfc2217"] {
        let (project, cable) = (Project::empty(), Cable::new());
        cable.print("boot 1\r\npanic\r\n");
        let server = (!scheme.is_empty()).then(|| TerminalServer::new(scheme, &cable.device));
        let graph = on_board(
            &project,
            server.as_ref().map_or(name(&cable), |it| &it.address),
            script,
        );
        cable.hear("?");
        cable.print("boot 2\r\n");
        ended(graph).exits(0);
        assert_eq!(
            project.read("graph-out/t/console.log"),
            "boot 2\n",
            "{scheme}"
        );
    }
}

#[test]
fn output_counts_only_after_a_run_files_reset_command() {
    let cable = Cable::new();
    let project = Project::new(
        r#"test "t" { serial config="b.toml"; sandbox #false; fail-on "panic"; timeout "3m"; script { send key="?"; expect regex="boot (?<n>.)"; }; }"#,
    );
    let (wait, reset_may_end) = meeting(&project);
    let device = name(&cable);
    let reset = format!("echo resetting > {device}; {wait}");
    project.write(
        "b.toml",
        format!("serial = {device:?}\nboard_reset_cmd = {reset:?}\nfail_regex = ['panic']"),
    );
    let graph = start(&project);
    cable.hear("resetting");
    cable.print("boot 1\r\npanic\r\n");
    reset_may_end();
    cable.hear("?");
    cable.print("boot 2\r\n");
    ended(graph).exits(0);
    assert!(project.read("graph-out/t/results.json").contains(r#""2""#));
}

#[test]
fn a_step_fails_if_output_has_passed_its_fail_regex_unsearched() {
    let (project, cable) = (Project::empty(), Cable::new());
    let (wait, host_may_end) = meeting(&project);
    let script = format!(r#"script {{ send key="?"; host "sh" "-c" {wait:?}; }}"#);
    project.write(
        "graph.kdl",
        format!(
            r#"test "t" {{ serial config="b.toml"; sandbox #false; timeout "3m"; {script}; }}"#
        ),
    );
    let step = "[[shell_check_steps]]\nsuccess_regex = ['done']\nfail_regex = ['panic']";
    project.write("b.toml", format!("serial = {:?}\n{step}", name(&cable)));
    let graph = start(&project);
    cable.hear("?");
    let noise = format!("{}\n", "x".repeat(1023)).repeat(17 << 10);
    cable.print(&format!("panic\n{noise}done\n"));
    host_may_end();
    ended(graph).exits(1).says("too much to search");
}

#[test]
fn a_port_may_appear_late_and_drop_until_the_board_is_heard() {
    let project = Project::empty();
    let link = project.outside.path().join("ttyUSB0");
    let (started, wait_for_start) = meeting(&project);
    let script = format!(
        r#"sandbox #false; script {{ host "sh" "-c" {started:?}; send key="1"; expect "login:"; send key="2"; sleep "1h"; }}"#
    );
    let graph = on_board(&project, link.to_str().unwrap(), &script);
    wait_for_start();
    let first = Cable::plugged_in_at(&link);
    first.hear("1");
    let second = Cable::plugged_in_at(&link);
    drop(first);
    second.print("login: ");
    second.hear("2");
    // From here on it is a crash, though the port is back at once.
    let _third = Cable::plugged_in_at(&link);
    drop(second);
    ended(graph)
        .exits(1)
        .says("serial was disconnected")
        .says(r#"sleep "1h""#);
}

#[test]
fn a_script_may_expect_the_port_to_drop_and_use_it_again() {
    let project = Project::empty();
    let link = project.outside.path().join("ttyACM0");
    let first = Cable::plugged_in_at(&link);
    let script = r#"script { send key="1"; expect "up"; send key="2"; expect-exit; send key="3"; expect regex="boot (?<n>.)"; }"#;
    let graph = on_board(&project, link.to_str().unwrap(), script);
    first.hear("1");
    first.print("up, boot 1\r\n");
    first.hear("2");
    let second = Cable::plugged_in_at(&link);
    drop(first);
    second.hear("3");
    second.print("boot 2\r\n");
    ended(graph).exits(0);
    assert!(project.read("graph-out/t/results.json").contains(r#""2""#));
}

#[test]
fn a_port_that_never_comes_is_the_hosts_fault() {
    let project = Project::empty();
    let absent = project.outside.path().join("ttyUSB0");
    let absent = absent.to_str().unwrap();
    for body in [
        r#"timeout "200ms"; script { expect "up"; }"#,
        r#"script { sleep "1ms"; }"#,
    ] {
        ended(on_board(&project, absent, body))
            .exits(3)
            .says("cannot open the serial line")
            .says("No such file");
    }
    // Without a reset, nothing would make it appear.
    project.write(
        "graph.kdl",
        format!(r#"test "t" {{ serial {absent:?}; script {{ expect "up"; }}; }}"#),
    );
    project.graph("test t").exits(3).says("No such file");
}

#[test]
fn a_port_is_for_one_program_at_a_time() {
    let (project, cable) = (Project::empty(), Cable::new());
    let script = r#"script { send key="?"; expect "up"; }"#;
    let lock = |operation| rustix::fs::flock(&cable.host, operation);

    lock(FlockOperation::LockExclusive).unwrap();
    let holder = format!("(process {}) has locked it", std::process::id());
    ended(on_board(&project, name(&cable), script))
        .exits(3)
        .says(&holder);
    lock(FlockOperation::Unlock).unwrap();

    rustix::termios::ioctl_tiocexcl(&cable.host).unwrap();
    ended(start(&project))
        .exits(3)
        .says("another program has taken it");
    rustix::termios::ioctl_tiocnxcl(&cable.host).unwrap();

    let mut reader = Command::new("cat")
        .stdin(cable.host.try_clone().unwrap())
        .spawn()
        .unwrap();
    let ran = ended(on_board(
        &project,
        name(&cable),
        &format!("sandbox #false; {script}"),
    ));
    reader.kill().unwrap();
    reader.wait().unwrap();
    ran.exits(3)
        .says(&format!("`cat` (process {}) has it open", reader.id()));

    let graph = on_board(&project, name(&cable), script);
    cable.hear("?");
    assert_eq!(
        lock(FlockOperation::NonBlockingLockExclusive),
        Err(rustix::io::Errno::WOULDBLOCK)
    );
    cable.print("up");
    ended(graph).exits(0);
}

#[test]
fn a_killed_run_leaves_the_port_usable() {
    let (project, cable) = (Project::empty(), Cable::new());
    let kill = r#"script { send key="?"; host "sh" "-c" "kill -9 $PPID"; }"#;
    ended(on_board(&project, name(&cable), kill)).says("signal 9");
    ended(on_board(
        &project,
        name(&cable),
        r#"script { send key="?"; }"#,
    ))
    .exits(0);
}

#[test]
fn a_terminal_server_sets_the_speed_and_may_be_busy_or_die() {
    for scheme in ["tcp", "rfc2217"] {
        let (project, cable) = (Project::empty(), Cable::new());
        let server = TerminalServer::new(scheme, &cable.device);
        let script = r#"script { send key="1"; expect "up"; send key="2"; sleep "1h"; }"#;
        let graph = on_board(&project, &server.address, script);
        cable.hear("1");
        let speed = rustix::termios::tcgetattr(&cable.host)
            .unwrap()
            .output_speed();
        assert_eq!(speed, if scheme == "tcp" { 9600 } else { 115_200 });

        let second = format!(
            r#"test "t" {{ serial {:?}; script {{ expect "up"; }}; }}"#,
            server.address
        );
        Project::new(&second)
            .graph("test t")
            .exits(3)
            .says("Port already in use");

        cable.print("up");
        cable.hear("2");
        drop(server);
        ended(graph).exits(1).says("serial was disconnected");
    }
}

#[test]
fn a_server_that_refuses_rfc_2217_is_named() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("rfc2217://{}", server.local_addr().unwrap());
    let project = Project::empty();
    let graph = on_board(&project, &address, r#"script { expect "up"; }"#);
    let (mut client, _) = server.accept().unwrap();
    // Telnet's "don't", for the option of serial ports.
    std::io::Write::write_all(&mut client, &[255, 254, 44]).unwrap();
    let _ = client.read_to_end(&mut Vec::new());
    ended(graph).exits(3).says("use tcp://");
}

#[test]
fn a_test_of_a_serial_line_is_not_cached() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&format!(
        r#"test "t" {{ serial "tcp://{}"; script {{ send key="?"; expect "ok"; }}; }}"#,
        listener.local_addr().unwrap()
    ));
    let graph = start(&project);
    let mut line = listener.accept().unwrap().0;
    line.read_exact(&mut [0]).unwrap();
    std::io::Write::write_all(&mut line, b"ok\n").unwrap();
    ended(graph).exits(0);
    project
        .graph("test -n")
        .says("a serial line is cached only with");
}
