//! Boards on other machines, through the real `ssh` and `sshd`.
//!
//! `sshd` changes users and roots, which Landlock refuses, so every test here is `unconfined`.

mod network;
mod unconfined_locks;
mod unconfined_namespace;

use super::{Running, lab};
use crate::project::{GRAPH, Project};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A project whose `ssh` knows some hosts. Each has a lock folder, a lab file and a home of its own.
///
/// ssh starts a host's `sshd` as its `ProxyCommand`, so no port is opened and any user can do it.
struct Hosts {
    project: Project,
}

impl Hosts {
    fn new(names: &[&str], lab_kdl: &str, graph_kdl: &str) -> Self {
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
        let proxy = format!("{} -i -e -f {outside}/%h/sshd", program("sshd").display());
        project.write(
            "../keys/config",
            format!(
                "Host {}\n ProxyCommand {proxy}\nHost *\n IdentityFile {outside}/keys/user\n \
                 IdentityAgent none\n HostKeyAlias lab\n UserKnownHostsFile {outside}/keys/known\n \
                 Port 2222\n KexAlgorithms curve25519-sha256\n",
                names.join(" ")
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
