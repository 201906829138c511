//! Clients that are killed or cut off, on a real network.
//!
//! `GRAPH_STRESS=9x1000` sets the number of clients and of acquisitions.

use super::super::stress::{JOB, size};
use super::super::{Running, child_of, pid};
use super::Hosts;
use super::network::{Network, address};
use crate::project::GRAPH;
use rustix::process::{Signal, kill_process};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Board N is plugged into host N modulo 3.
const BOARDS: [&str; 4] = ["a", "b", "c", "d"];
const HOSTS: usize = 3;

struct Lab {
    hosts: Hosts,
    network: Network,
}

impl Lab {
    fn new() -> Self {
        let names: Vec<_> = (0..HOSTS).map(address).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let hosts = Hosts::without_servers(&names, "", "");
        let project = &hosts.project;
        for (host, name) in names.iter().enumerate() {
            for (file, timeout) in [("lab", "1m"), ("hasty", "2s")] {
                let board = |(index, board)| {
                    let mut at =
                        format!("host \"{}\" timeout=\"{timeout}\";", names[index % HOSTS]);
                    at.retain(|_| index % HOSTS != host);
                    let on = project.path(format!("yard/{board}.on"));
                    format!("resource {board} {{ {at} pools any; release rm -rf {on:?}; }}\n")
                };
                let boards: String = BOARDS.into_iter().enumerate().map(board).collect();
                project.write(format!("../{name}/{file}.kdl"), boards);
            }
        }
        project.write_program("job", JOB).write("yard/journal", "");
        (BOARDS.iter()).for_each(|it| _ = project.write(format!("yard/{it}.alive"), ""));
        let network = Network::new(&hosts, HOSTS);
        Self { hosts, network }
    }

    /// `graph` on a host, with one of that host's lab files.
    fn graph(&self, host: usize, lab: &str, arguments: &str) -> Command {
        let nsenter = (self.network).log_in(host, self.hosts.project.program("nsenter"));
        let mut command = self.hosts.on(&address(host), nsenter);
        command.env("GRAPH_LAB", self.hosts.path(&address(host)).join(lab));
        command.arg(GRAPH).args(arguments.split(' '));
        command
    }

    /// A client has an address of its own, so that it alone can be cut off.
    fn set_address(&self, client: usize, action: &str) {
        let change = format!("address {action} {}/24 dev wire", address(HOSTS + client));
        self.network.ip(client % HOSTS, &change);
    }

    fn acquire(&self, client: usize, job: usize) {
        let (host, mut random) = (client % HOSTS, fastrand::Rng::with_seed(job as u64));
        let mut boards = BOARDS;
        random.shuffle(&mut boards);
        let fate = job.is_multiple_of(10).then_some(job / 10 % 4);
        let wanted = match (fate, random.u8(..4)) {
            (Some(_), 0) => &[BOARDS[(host + 1) % HOSTS], BOARDS[host]][..],
            (Some(_), _) => &[BOARDS[(host + 1) % HOSTS]],
            (None, 0) => &boards[..1],
            (None, 1) => &boards[..2],
            (None, _) => &["any"],
        };
        let arguments = format!("resources hold {} -- ./job {job}", wanted.join(" "));
        let is_hasty = matches!(fate, Some(0 | 1));
        let (mut running, graph) = loop {
            let lab = if is_hasty { "hasty.kdl" } else { "lab.kdl" };
            let mut command = self.graph(host, lab, &arguments);
            command.env("SSH_MORE", format!("-b {}", address(HOSTS + client)));
            let mut running = Running::new(command);
            match running.try_after("parent ") {
                Some(graph) => break (running, pid(&graph)),
                // On a busy machine, so short a timeout can pass by itself.
                None => assert!(
                    is_hasty && running.seen.contains("no answer"),
                    "{}",
                    running.seen
                ),
            }
        };
        match fate {
            None => return drop(running.exits(0)),
            Some(0) => {
                self.set_address(client, "del");
                // Every other one would succeed at once, if it did not ask its host first.
                if job.is_multiple_of(80) {
                    drop(running.child.stdin.take());
                }
                running.after("the hold on ");
                running.exits(3);
                return self.set_address(client, "add");
            }
            Some(1) => _ = child_of(graph, "boards").map(|it| kill_process(it, Signal::KILL)),
            Some(2) => running.signal(Signal::KILL),
            Some(_) => running.signal(Signal::TERM),
        }
        while running.next_line().is_some() {}
    }
}

#[test]
fn a_test_whose_cable_is_pulled_stops_before_the_board_is_freed() {
    let lab = Lab::new();
    let project = &lab.hosts.project;
    project.write(
        "graph.kdl",
        r#"task t { needs b; sh "exec 8< yard/b.alive; flock 8; echo running; sleep 600"; }"#,
    );
    let cut_off = loop {
        let mut running = Running::new(lab.graph(0, "hasty.kdl", "run t"));
        match running.try_after("running") {
            Some(_) => break running,
            None => assert!(running.seen.contains("no answer"), "{}", running.seen),
        }
    };
    lab.network.unplug(0);
    let next = lab.graph(
        2,
        "lab.kdl",
        "resources hold b -- flock -n yard/b.alive true",
    );
    Running::new(next).exits(0);
    let said = cut_off.exits(3);
    assert!(said.contains("lost 192.0.2.2: no answer for 1s"), "{said}");
}

#[test]
fn no_overlap_and_no_stuck_lock() {
    let lab = Lab::new();
    let ((clients, acquisitions), next) = (size("3x32"), AtomicUsize::new(0));
    thread::scope(|scope| {
        for client in 0..clients {
            lab.set_address(client, "add");
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let (jobs, lab) = (jobs.take_while(move |&job| job < acquisitions), &lab);
            scope.spawn(move || jobs.for_each(|job| lab.acquire(client, job)));
        }
    });
    Running::new(lab.graph(0, "lab.kdl", "resources hold a b c d -- true")).exits(0);
    let journal = lab.hosts.project.read("yard/journal");
    let got = journal
        .lines()
        .filter_map(|it| it.strip_prefix("got ")?.split(' ').next());
    let got = std::collections::BTreeSet::from_iter(got).len();
    let overlaps = journal.matches("overlap").count();
    assert_eq!((got, overlaps), (acquisitions, 0), "{journal}");
    println!("{got} acquisitions from {HOSTS} hosts, and no overlap");
}
