//! A shared cache and remote execution, on a real `buildbox-casd`.

#[path = "../../cache/remote/tests/remote/casd.rs"]
mod casd;

use crate::project::{Project, Ran};
use crate::waiting::eventually;
use casd::Casd;
use std::fs;
use std::process::{Command, Stdio};

const CHAIN: &str = r#"
    default "//:count"
    let flag "-l"
    build "numbers" { run "seq" "300000" stdout="list"; }
    build "count" { run "wc" "{{flag}}" stdin="{{:numbers/list}}" stdout="n"; }
"#;

const C: &str = r#"
    default "//:app"
    build "objects" {
        each "*.c"
        inputs "*.h"
        outputs "{{stem}}.o"
        depfile "{{stem}}.d"
        tools "cc"
        sh "cc -I\"$(pwd -P)\" -MD -c {{file}} -o {{out}}/{{stem}}.o; echo compiled {{file}}"
    }
    build "app" { run "cc" "{{:objects/*.o}}" "-o" "{{out}}/app"; }
"#;

fn c_project() -> Project {
    let project = Project::new(C);
    project
        .write("code.h", "#define CODE 7\n")
        .write("unused.h", "")
        .write(
            "code.c",
            "#include <code.h>\nint code(void) { return CODE; }\n",
        )
        .write("main.c", "int code(void); int main() { return code(); }\n");
    project
}

fn exit_code_of_app(project: &Project) -> Option<i32> {
    let app = Command::new(project.path("graph-out/app/app")).status();
    app.unwrap().code()
}

/// `graph` with a server, and with patience for a busy machine.
fn command(project: &Project, url: &str, arguments: &str) -> Command {
    let mut command = project.command(&format!("{arguments} --json"));
    command.env("GRAPH_REMOTE", url);
    command.env("GRAPH_REMOTE_TIMEOUT", "2m");
    command
}

fn graph(project: &Project, casd: &Casd, arguments: &str) -> Ran {
    command(project, &casd.url(), arguments)
        .output()
        .unwrap()
        .into()
}

fn warnings(ran: &Ran) -> usize {
    ran.stderr.matches("the remote server").count()
}

/// A build that goes well. Returns how many actions ran.
#[track_caller]
fn build(project: &Project, casd: &Casd, arguments: &str) -> u64 {
    let ran = graph(project, casd, &format!("build {arguments}")).exits(0);
    assert_eq!(warnings(&ran), 0, "{}", ran.stderr);
    ran.executed()
}

fn local_blobs(project: &Project) -> u64 {
    let stats = project.graph("cache stats --json").json();
    stats["blobs"].as_u64().unwrap()
}

#[test]
fn only_a_writer_fills_the_cache_and_readers_take_only_what_they_need() {
    let casd = Casd::start(false);
    let [first, second, third] = [(); 3].map(|()| Project::new(CHAIN));
    assert_eq!(build(&first, &casd, ""), 2);
    assert_eq!(build(&second, &casd, ""), 2);
    assert_eq!(build(&first, &casd, "--remote-write"), 0);

    assert_eq!(build(&third, &casd, ""), 0);
    assert_eq!(third.read("graph-out/count/n"), "300000\n");
    assert_eq!(local_blobs(&third), 0);
    assert_eq!(build(&third, &casd, "flag=-w"), 1);
    assert_eq!(third.read("graph-out/count/n"), "300000\n");
    assert_eq!(local_blobs(&third), 1);
}

#[test]
fn narrowed_keys_and_logs_are_shared() {
    let casd = Casd::start(false);
    let (writer, reader) = (c_project(), c_project());
    assert_eq!(build(&writer, &casd, "--remote-write"), 3);
    reader.write("unused.h", "// differs\n");
    assert_eq!(build(&reader, &casd, ""), 0);
    reader.graph("log objects").exits(0).says("compiled main.c");
    reader.write("code.h", "#define CODE 8\n");
    assert_eq!(build(&reader, &casd, ""), 2);
    assert_eq!(exit_code_of_app(&reader), Some(8));
}

#[test]
fn calls_hit_through_the_server_in_another_checkout() {
    let casd = Casd::start(false);
    let [writer, reader] = [(); 2].map(|()| {
        let project = Project::new(r#"build "app" { cargo "build"; }"#);
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        project
            .write(
                "Cargo.toml",
                package("app") + "[dependencies]\ncode.path = 'code'",
            )
            .write(
                "src/main.rs",
                "fn main() { std::process::exit(code::CODE) }",
            )
            .write("code/Cargo.toml", package("code"))
            .write("code/src/lib.rs", "pub const CODE: i32 = 7;");
        project
    });
    let calls = |project, flags| {
        graph(project, &casd, &format!("build app {flags}"))
            .exits(0)
            .calls()
    };
    assert_eq!(calls(&writer, "--remote-write"), [2, 0]);
    reader.write(
        "src/main.rs",
        "fn main() { std::process::exit(code::CODE + 1) }",
    );
    assert_eq!(calls(&reader, ""), [1, 1]);
    assert_eq!(exit_code_of_app(&reader), Some(8));
}

#[test]
fn an_emptied_or_damaged_server_still_gives_a_right_build() {
    for damage in [false, true] {
        let casd = Casd::start(false);
        let [writer, reader] = [(); 2].map(|()| Project::new(CHAIN));
        build(&writer, &casd, "--remote-write");
        assert_eq!(build(&reader, &casd, ""), 0);
        match damage {
            true => casd.damage(writer.read("graph-out/numbers/list").as_bytes()),
            false => casd.blobs().iter().try_for_each(fs::remove_file).unwrap(),
        }
        let ran = graph(&reader, &casd, "build flag=-w").exits(0);
        assert_eq!((ran.executed(), warnings(&ran)), (2, usize::from(damage)));
        assert_eq!(reader.read("graph-out/count/n"), "300000\n");
    }
}

#[test]
fn unconfined_namespace_a_server_that_dies_in_mid_build_costs_one_warning() {
    for flags in ["--remote-write", "--remote-exec"] {
        let mut casd = Casd::start(true);
        let gate = casd::listener();
        let (ip, port) = gate.local_addr().map(|at| (at.ip(), at.port())).unwrap();
        let project = Project::new(&format!(
            r#"{CHAIN}
            build "gate" {{
                network
                deps ":count"
                run "bash" "-c" "cat </dev/tcp/{ip}/{port}"
            }}
            build "last" {{
                deps ":gate"
                run "tail" "-n1" "{{{{:numbers/list}}}}" stdout="n"
            }}"#
        ));
        let mut build = command(&project, &casd.url(), &format!("build last {flags}"));
        let build = build.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let waiting = gate.accept().unwrap();
        casd.process.kill().unwrap();
        casd.process.wait().unwrap();
        drop(waiting);
        let ran = Ran::from(build.unwrap().wait_with_output().unwrap()).exits(0);
        assert_eq!(warnings(&ran), 1, "{}", ran.stderr);
        assert_eq!(project.read("graph-out/last/n"), "300000\n");
    }
}

#[test]
fn a_silent_server_costs_one_warning_and_a_cached_build_nothing() {
    let hears = |flags: &str| {
        let listener = casd::listener();
        let url = format!("grpc://{}", listener.local_addr().unwrap());
        let project = Project::new(&format!("remote \"{url}\"\n{CHAIN}"));
        let graph = || {
            let mut command =
                project.command(&format!("build --json {}", flags.replace("URL", &url)));
            command.env("GRAPH_REMOTE_HEADERS", "x-token: s3cret");
            command.env("GRAPH_REMOTE_TIMEOUT", "200ms");
            Ran::from(command.output().unwrap()).exits(0)
        };
        let (first, again) = (graph(), graph());
        assert_eq!(
            (first.executed(), warnings(&first), warnings(&again)),
            (2, 1, 0)
        );
        assert!(!first.stderr.contains("s3cret"));
        first.stderr.contains("got no credentials")
    };
    assert!(hears(""));
    assert!(!hears("--remote URL"));
}

#[test]
fn a_wrong_request_runs_nothing() {
    let project = Project::new(CHAIN);
    project
        .graph("build --remote http://x")
        .exits(2)
        .says("grpc://HOST:PORT");
    project
        .graph("build --remote-exec")
        .exits(2)
        .says("need a server");
    assert!(!project.path("graph-out/count").exists());
}

#[test]
fn unconfined_namespace_workers_build_and_the_server_remembers_what_they_built() {
    let casd = Casd::start(true);
    let [first, second] = [(); 2].map(|()| Project::new(CHAIN));
    assert_eq!(build(&first, &casd, "--remote-exec"), 2);
    assert_eq!(first.read("graph-out/count/n"), "300000\n");
    assert_eq!(local_blobs(&first), 0);
    assert_eq!(build(&first, &casd, "--remote-exec"), 0);
    assert_eq!(build(&second, &casd, "--remote-exec"), 0);

    let url = casd.url();
    drop(casd);
    let ran = Ran::from(
        command(&first, &url, "build --remote-exec")
            .output()
            .unwrap(),
    );
    assert_eq!((warnings(&ran), ran.exits(0).executed()), (1, 0));
    // These workers see only /usr, so their system is another, and their results do not count here.
    assert_eq!(first.build(""), 2);
}

#[test]
fn unconfined_namespace_workers_compile_with_narrowed_keys() {
    let casd = Casd::start(true);
    let project = c_project();
    project.write(
        "graph.kdl",
        C.replace("\"cc\"", "\"gcc\"").replace("\"cc ", "\"gcc "),
    );
    assert_eq!(build(&project, &casd, "--remote-exec"), 3);
    project
        .graph("log objects")
        .exits(0)
        .says("compiled main.c");
    project.write("unused.h", "// differs\n");
    assert_eq!(build(&project, &casd, "--remote-exec"), 0);
    project.write("code.h", "#define CODE 8\n");
    assert_eq!(build(&project, &casd, "--remote-exec"), 2);
    assert_eq!(exit_code_of_app(&project), Some(8));
}

#[test]
fn unconfined_namespace_a_worker_gives_the_same_verdicts_and_outputs() {
    let casd = Casd::start(true);
    let project = Project::new(
        r#"
        test "fails" { sh "pwd; echo clue >{{out}}/left; exit 4"; }
        test "hangs" { timeout "200ms"; sh "pwd; sleep 600"; }
        build "forgets" { outputs "a"; sh "pwd"; }
        test "talks" {
            pty "sh" "-c" "pwd; read line; echo got $line"
            script { expect "/work"; send "it"; expect "got it"; }
        }
        build "odd" {
            inputs "in put" at="placed/here"
            sh "pwd >>placed/here; cp placed/here {{out}}/'a $b'; cd {{out}}; mkdir e; ln -s /no l"
        }
        build "secret" { secret-env "TOKEN"; run "pwd" stdout="where"; }
        build "tagged" { tags "local"; run "pwd" stdout="where"; }
        "#,
    );
    project.write("in put", "text\n");
    for (target, message) in [
        ("fails", "exited with 4"),
        ("fails", "exited with 4"),
        ("hangs", "timed out after 200ms"),
        ("forgets", "did not make its output `graph-out/forgets/a`"),
    ] {
        let ran = graph(&project, &casd, &format!("build --remote-exec {target}"));
        let ran = ran.exits(1).says(message);
        assert_eq!((ran.executed(), warnings(&ran)), (1, 0));
    }
    project.graph("log fails").says("/work\n");
    assert_eq!(project.read("graph-out/fails/left"), "clue\n");

    assert_eq!(
        build(&project, &casd, "--remote-exec talks odd secret tagged"),
        4
    );
    assert!(
        project
            .read("graph-out/odd/a $b")
            .starts_with("text\n/work/")
    );
    assert!(
        project.path("graph-out/odd/e").is_dir() && project.path("graph-out/odd/l").is_symlink()
    );
    for target in ["secret", "tagged"] {
        let place = project.read(format!("graph-out/{target}/where"));
        assert_eq!(place.trim_end(), project.root.to_str().unwrap());
    }
}

#[test]
fn unconfined_namespace_an_interrupt_stops_the_worker_too() {
    let casd = Casd::start(true);
    let mark = format!("600.{}", fastrand::u64(..));
    let project = Project::new(&format!(r#"build "slow" {{ run "sleep" "{mark}"; }}"#));
    let is_sleeping = || {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        let line = format!("sleep\0{mark}\0");
        processes.any(|process| {
            fs::read(process.path().join("cmdline")).is_ok_and(|its| its == line.as_bytes())
        })
    };
    let mut build = command(&project, &casd.url(), "build slow --remote-exec");
    let build = build
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it starts", is_sleeping);
    let pid = rustix::process::Pid::from_child(&build);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    let ran = Ran::from(build.wait_with_output().unwrap()).exits(130);
    assert_eq!(
        (ran.status("//:slow"), warnings(&ran)),
        ("cancelled".into(), 0)
    );
    eventually("it ends", || !is_sleeping());
}

#[test]
fn a_failure_under_rerun_leaves_no_pass_to_be_served() {
    // With `cache #true` the key holds no secret's value, so this decides the verdict unseen.
    let flaky = r#"test "a" { secret-env "VERDICT"; cache #true; sh "$VERDICT"; }"#;
    let casd = Casd::start(false);
    let [writer, reader, newcomer] = [(); 3].map(|()| Project::new(flaky));
    let test = |project: &Project, verdict: &str, options: &str| {
        let mut graph = command(project, &casd.url(), &format!("test {options}"));
        Ran::from(graph.env("VERDICT", verdict).output().unwrap())
    };
    test(&writer, "true", "--remote-write").exits(0);
    assert_eq!(test(&reader, "false", "").exits(0).executed(), 0);
    // One that may not write cannot take the server's pass away, but must not trust it again.
    test(&reader, "false", "--rerun").exits(1);
    test(&reader, "false", "").exits(1);
    test(&writer, "false", "--rerun --remote-write").exits(1);
    test(&writer, "false", "").exits(1);
    test(&newcomer, "false", "").exits(1);
}

#[test]
fn unconfined_namespace_what_only_a_worker_would_make_is_not_served_here() {
    let casd = Casd::start(true);
    let project = Project::new(
        r#"
        build "tool" { run "sed" "--version" stdout="o"; }
        build "path" { run "pwd" stdout="o"; }
        build "modes" { inputs "in"; run "stat" "-c%a" "in" "in/deep" stdout="o"; }
        "#,
    );
    project
        .write("in/deep/file", "")
        .write_program("../bin/sed", "#!/bin/sh\necho mine\n")
        .shell("chmod 755 in in/deep");
    let path = format!("{}:/usr/bin:/bin", project.path("../bin").display());
    let build = |options: &str| {
        let mut graph = command(&project, &casd.url(), &format!("build //... {options}"));
        Ran::from(graph.env("PATH", &path).output().unwrap()).exits(0);
        ["tool", "path", "modes"].map(|it| project.read(format!("graph-out/{it}/o")))
    };
    assert_eq!(build("--remote-exec")[1..], ["/work\n", "755\n755\n"]);
    let root = format!("{}\n", project.root.display());
    assert_eq!(build("")[..2], ["mine\n", &root]);
}

#[test]
fn unconfined_namespace_a_test_that_failed_here_is_not_passed_from_the_servers_memory() {
    let casd = Casd::start(true);
    let project = Project::new(r#"test "a" { sh "[ $(pwd) = /work ]"; }"#);
    assert_eq!(build(&project, &casd, "a --remote-exec"), 1);
    project.graph("test --rerun").exits(1);
    fs::remove_dir_all(project.cache()).unwrap();
    assert_eq!(build(&project, &casd, "a --remote-exec"), 1);
}
