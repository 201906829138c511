//! Watched programs that end badly, and systems that refuse the watching.

use super::{APP, Crates, PRINTS_VALUE, USES_DEP};
use crate::project::Ran;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use std::io::{self, Read};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Makes a system call fail for a command and all that it starts, as a container may.
fn refuse(command: &mut Command, call: c_long) {
    let step = |code: u32, k: u32, jf: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let refusal = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1),
        step(BPF_RET | BPF_K, refusal, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        let mode = libc::SECCOMP_MODE_FILTER as usize;
        // SAFETY: the kernel only copies `program` and `filter`.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: it makes two system calls and does not allocate.
    unsafe { command.pre_exec(install) };
}

#[test]
fn a_system_that_refuses_the_watching_gives_no_stale_result() {
    for call in [
        libc::SYS_seccomp,
        libc::SYS_ptrace,
        libc::SYS_process_vm_readv,
    ] {
        let project = Crates::new(APP);
        project
            .app("", PRINTS_VALUE)
            .script("crates/app", r#"fs::read_to_string("text").unwrap()"#)
            .write("crates/app/text", "a");
        let printed = || {
            let mut graph = project.command("build app");
            refuse(&mut graph, call);
            Ran::from(graph.output().unwrap()).exits(0);
            project.output_of("graph-out/app/app")
        };
        assert_eq!(printed(), "a");
        project.swap("crates/app/text", "a", "b");
        project.swap("crates/app/src/main.rs", "{}", "<{}>");
        assert_eq!(printed(), "<b>", "system call {call}");
    }
}

#[test]
fn killing_graph_ends_what_it_watches_and_the_next_build_is_right() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let reads = format!(
        r#"let text = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/text")).unwrap();
        if text == "wait" {{
            let _test = std::net::TcpStream::connect("{}").unwrap();
            loop {{ std::thread::park() }}
        }}
        text"#,
        listener.local_addr().unwrap()
    );
    let project = Crates::new(&APP.replace("cargo", "network; cargo"));
    let expands = format!(
        r#"use proc_macro::*;
        #[proc_macro] pub fn read(_: TokenStream) -> TokenStream {{
            TokenTree::from(Literal::string(&{{ {reads} }})).into()
        }}"#
    );
    project
        .dep("[lib]\nproc-macro = true", &expands)
        .app(
            USES_DEP,
            r#"fn main() { print!("{}{}", env!("VALUE"), dep::read!()) }"#,
        )
        .script("crates/app", &reads)
        .write("crates/app/text", "a")
        .write("crates/dep/text", "a");
    for (text, expected) in [("crates/app/text", "ba"), ("crates/dep/text", "bb")] {
        project.swap(text, "a", "wait");
        let mut graph = project.command("build app");
        graph.env("CARGO_HOME", project.outside.path().join("cargo"));
        let mut graph = graph.stderr(Stdio::null()).spawn().unwrap();
        let (mut waiting, _) = listener.accept().unwrap();
        graph.kill().unwrap();
        graph.wait().unwrap();
        assert_eq!(waiting.read(&mut [0]).unwrap(), 0);
        project.swap(text, "wait", "b");
        assert_eq!(project.printed(""), expected);
    }
}

#[test]
fn a_build_script_that_a_signal_ends_says_so() {
    let project = Crates::new(APP);
    let aborts = "std::thread::spawn(|| process::abort()).join().is_ok()";
    project.app("", PRINTS_VALUE).script("crates/app", aborts);
    project.with(&[], "build app").exits(1).says("SIGABRT");
}
