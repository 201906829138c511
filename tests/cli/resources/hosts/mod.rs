//! Boards on other machines, through the real `ssh` and `sshd`.
//!
//! `sshd` changes users and roots, which Landlock refuses, so every test here is `unconfined`.

mod network;
mod unconfined_console;
mod unconfined_consoles;
mod unconfined_locks;
mod unconfined_namespace;

use super::{Running, lab};
use crate::project::{GRAPH, Project};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

/// A project whose `ssh` knows some hosts. Each has a lock folder, a lab file and a home of its own.
struct Hosts {
    project: Project,
}

impl Hosts {
    /// Each host is a port on loopback, where the test starts `sshd` as inetd would.
    fn new(names: &[&str], lab_kdl: &str, graph_kdl: &str) -> Self {
        let hosts = Self::without_servers(names, lab_kdl, graph_kdl);
        let mut config = String::new();
        for name in names {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let port = listener.local_addr().unwrap().port();
            config += &format!("Host {name}\n HostName 127.0.0.1\n Port {port}\n");
            let settings = hosts.path(name).join("sshd");
            thread::spawn(move || {
                for socket in listener.incoming().flatten().map(OwnedFd::from) {
                    let mut sshd = Command::new(program("sshd"));
                    sshd.arg("-if").arg(&settings).stderr(Stdio::null());
                    sshd.stdin(socket.try_clone().unwrap()).stdout(socket);
                    let mut session = sshd.spawn().unwrap();
                    thread::spawn(move || session.wait());
                }
            });
        }
        config += &hosts.project.read("../keys/config");
        hosts.project.write("../keys/config", config);
        hosts
    }

    fn without_servers(names: &[&str], lab_kdl: &str, graph_kdl: &str) -> Self {
        let hosts = Self {
            project: lab(lab_kdl, graph_kdl),
        };
        let (project, keys) = (&hosts.project, hosts.path("keys"));
        let outside = project.root.parent().unwrap().display();
        fs::create_dir(&keys).unwrap();
        for key in ["host", "user"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-qt", "ed25519", "-N", "", "-f"])
                .arg(keys.join(key));
            assert!(keygen.status().unwrap().success());
        }
        if rustix::process::geteuid().is_root() {
            // The service makes it when it starts, and `sshd` as root does not run without it.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let host_key = project.read("../keys/host.pub");
        project.write("../keys/known", format!("lab {host_key}"));
        project.write(
            "../keys/config",
            format!(
                "Host *\n IdentityFile {outside}/keys/user\n \
                 IdentityAgent none\n HostKeyAlias lab\n UserKnownHostsFile {outside}/keys/known\n \
                 Port 2222\n KexAlgorithms curve25519-sha256\n"
            ),
        );
        let ssh = program("ssh").display().to_string();
        let wrapper = format!("#!/bin/sh\nexec {ssh} -F {outside}/keys/config $SSH_MORE \"$@\"\n");
        project.write_program("../bin/ssh", &wrapper);
        symlink(GRAPH, hosts.path("bin/graph")).unwrap();
        for name in names {
            let home = format!("{outside}/{name}");
            project.write(format!("../{name}/lab.kdl"), "").write(
                format!("../{name}/sshd"),
                format!(
                    "HostKey {outside}/keys/host\nAuthorizedKeysFile {outside}/keys/user.pub\n\
                     StrictModes no\nPidFile none\nPort 2222\nLogLevel ERROR\nMaxStartups 100\n\
                     SetEnv HOME={home} PATH={outside}/bin:/usr/bin:/bin \
                     RUNNER_LOCK_DIR={home}/locks GRAPH_LAB={home}/lab.kdl\n"
                ),
            );
        }
        hosts
    }

    /// Beside the project's root.
    fn path(&self, path: &str) -> PathBuf {
        self.project.root.with_file_name(path)
    }

    fn with_ssh(&self, mut command: Command) -> Command {
        let path = env::var("PATH").unwrap();
        command.env("PATH", format!("{}:{path}", self.path("bin").display()));
        command
    }

    fn start(&self, arguments: &str) -> Running {
        Running::new(self.with_ssh(self.project.command(arguments)))
    }

    /// Makes a command that of a user who is logged in to a host.
    fn on(&self, host: &str, mut command: Command) -> Command {
        let home = self.path(host);
        command.env("RUNNER_LOCK_DIR", home.join("locks"));
        command.env("GRAPH_LAB", home.join("lab.kdl"));
        self.with_ssh(command)
    }

    /// The `flock` command on a host, as a runner's hook uses it. It holds until its input ends.
    fn flock(&self, host: &str, board: &str) -> Running {
        let locks = self.path(host).join("locks");
        fs::create_dir_all(&locks).unwrap();
        let mut flock = self.project.program("flock");
        flock.arg(locks.join(format!("{board}.lock")));
        flock.args(["sh", "-c", "echo locked; cat"]);
        Running::new(flock)
    }
}

/// `sshd` must be started by its full path, and is not on every user's `PATH`.
fn program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let folders = env::split_paths(&path).chain([Path::new("/usr/sbin").to_owned()]);
    let found = folders.map(|it| it.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("these tests need `{name}`, which ./x installs"))
}
