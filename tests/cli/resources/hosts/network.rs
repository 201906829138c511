//! Hosts in network namespaces of their own, on a bridge that reaches nothing else.
//!
//! A user who is not root makes them inside a user namespace.

use super::super::Running;
use super::{Hosts, program};
use rustix::process::{getegid, geteuid};
use std::process::Command;

/// A namespace lasts as long as its process, which ends with its input.
pub(super) struct Network {
    hub: Running,
    namespaces: Vec<Running>,
    servers: Vec<Running>,
}

/// Of host N, or of one of the clients there.
pub(super) fn address(number: usize) -> String {
    format!("192.0.2.{}", number + 1)
}

impl Network {
    /// Each host's name is its [`address`].
    pub(super) fn new(hosts: &Hosts, count: usize) -> Self {
        let start = |mut unshare: Command| {
            unshare.args(["-n", "sh", "-c", "echo made; exec cat"]);
            Running::new(unshare).until("made")
        };
        let mut unshare = Command::new("unshare");
        unshare.args((!geteuid().is_root()).then_some("--map-root-user"));
        let mut network = Self {
            hub: start(unshare),
            namespaces: Vec::new(),
            servers: Vec::new(),
        };
        ip(&network.hub, "link add name hub up type bridge");
        for host in 0..count {
            let mut unshare = enter(&network.hub, Command::new("nsenter"));
            unshare.arg("unshare");
            network.namespaces.push(start(unshare));
            let (id, address) = (network.namespaces[host].child.id(), address(host));
            let cable = format!("master hub type veth peer name wire netns {id}");
            ip(
                &network.hub,
                &format!("link add name port{host} up {cable}"),
            );
            network.ip(host, &format!("address add {address}/24 dev wire"));
            network.ip(host, "link set wire up");
            let mut sshd = network.log_in(host, Command::new("nsenter"));
            sshd.arg(program("sshd"))
                .args(["-De", "-oLogLevel=INFO", "-f"]);
            sshd.arg(hosts.path(&address).join("sshd"));
            (network.servers).push(Running::new(sshd).until("Server listening"));
        }
        network
    }

    /// Gives `nsenter` the arguments that start a program on a host, as the present user.
    pub(super) fn log_in(&self, host: usize, nsenter: Command) -> Command {
        let mut command = enter(&self.namespaces[host], nsenter);
        if !geteuid().is_root() {
            command.arg("unshare");
            command.arg(format!("--map-user={}", geteuid().as_raw()));
            command.arg(format!("--map-group={}", getegid().as_raw()));
        }
        command
    }

    pub(super) fn ip(&self, host: usize, arguments: &str) {
        ip(&self.namespaces[host], arguments);
    }

    /// No packet passes, and neither end is told.
    pub(super) fn unplug(&self, host: usize) {
        ip(&self.hub, &format!("link set port{host} nomaster"));
    }
}

fn enter(namespace: &Running, mut nsenter: Command) -> Command {
    if !geteuid().is_root() {
        nsenter.args(["--user", "--preserve-credentials"]);
    }
    nsenter.args(["-n", "-t", &namespace.child.id().to_string()]);
    nsenter
}

fn ip(namespace: &Running, arguments: &str) {
    let mut ip = enter(namespace, Command::new("nsenter"));
    let status = ip.arg(program("ip")).args(arguments.split(' ')).status();
    assert!(status.unwrap().success(), "ip {arguments}");
}
