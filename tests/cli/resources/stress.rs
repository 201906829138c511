//! Many processes of two users over four boards, a tenth of them cancelled or killed.
//!
//! `GRAPH_STRESS=32x2000` sets the number of processes and of acquisitions.

use super::{Running, child_of, lab, pid};
use crate::project::Project;
use rustix::process::{Signal, kill_process};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, thread};

const BOARDS: [&str; 4] = ["a", "b", "c", "d"];
/// The most later arrivals that may go first because they have no choice of board.
const MAX_OVERTAKE: usize = 16;

/// Notes an overlap if a process of an earlier holder is alive, or its `release` has not run.
pub(super) const JOB: &str = r#"#!/bin/sh
fd=7
for board in $GRAPH_RESOURCE; do
    fd=$((fd + 1))
    eval "exec $fd< yard/$board.alive"
    flock -n $fd && mkdir yard/$board.on || echo "overlap $1 $board" >> yard/journal
done
echo "got $1 $GRAPH_RESOURCE" >> yard/journal
setsid sleep 600 > /dev/null 2>&1 &
echo "parent $PPID"
read -r line || true
"#;

/// The numbers of processes and of acquisitions.
pub(super) fn size(default: &str) -> (usize, usize) {
    let size = env::var("GRAPH_STRESS").unwrap_or_else(|_| default.into());
    let (processes, acquisitions) = size.split_once('x').expect("PROCESSESxACQUISITIONS");
    (processes.parse().unwrap(), acquisitions.parse().unwrap())
}

fn acquire(project: &Project, job: usize, other_user: bool, journal: &File) {
    let mut random = fastrand::Rng::with_seed(job as u64);
    let mut boards = BOARDS;
    random.shuffle(&mut boards);
    let wanted = match random.u8(..4) {
        0 => &boards[..1],
        1 => &boards[..2],
        _ => &["any"][..],
    };
    let arguments = format!("resources hold {} -- ./job {job}", wanted.join(" "));
    let start = || match other_user {
        true => Running::new(project.as_another_user(&arguments)),
        false => project.start(&arguments),
    };
    if job % 20 == 5 {
        // Killed in the queue, or at the moment that it gets its boards.
        project
            .start(&format!("resources hold {} -- cat", wanted.join(" ")))
            .next_line();
    }
    let mut running = start();
    if running.next_line().unwrap().starts_with("waiting") {
        let line = format!("queued {job} {}\n", wanted.join(" "));
        (&*journal).write_all(line.as_bytes()).unwrap();
    }
    let graph = pid(&running.after("parent "));
    let input = running.child.stdin.take();
    match job % 30 {
        0 => running.signal(Signal::TERM),
        10 => running.signal(Signal::KILL),
        20 => kill_process(child_of(graph, "boards").unwrap(), Signal::KILL).unwrap(),
        _ => {
            drop(input);
            running.exits(0);
            return;
        }
    }
    while running.next_line().is_some() {}
}

/// The most acquisitions of a board that one job wanted while it stood in the queue.
fn most_ahead(journal: &[Vec<&str>]) -> usize {
    let queued = journal
        .iter()
        .enumerate()
        .filter(|(_, line)| line[0] == "queued");
    let ahead = queued.filter_map(|(start, queued)| {
        let later = &journal[start..];
        let end = later
            .iter()
            .position(|line| line[..2] == ["got", queued[1]])?;
        let is_wanted = |board: &&str| queued[2] == "any" || queued[2..].contains(board);
        let took_it = |line: &&Vec<&str>| line[0] == "got" && line[2..].iter().any(is_wanted);
        Some(later[..end].iter().filter(took_it).count())
    });
    ahead.max().expect("there are more processes than boards")
}

#[test]
fn no_overlap_no_stuck_lock_and_nobody_starves() {
    let (processes, acquisitions) = size("10x90");
    let board =
        |name| format!("resource {name} {{ pools any; release rm -rf \"yard/{name}.on\"; }}\n");
    let project = lab(&BOARDS.map(board).concat(), "");
    project.write_program("job", JOB);
    BOARDS
        .iter()
        .for_each(|name| _ = project.write(format!("yard/{name}.alive"), ""));
    let path = project.path("yard/journal");
    let journal = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    Running::new(project.as_another_user("resources")).exits(0);

    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for process in 0..processes {
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let (jobs, project, journal) = (
                jobs.take_while(|&job| job < acquisitions),
                &project,
                &journal,
            );
            scope.spawn(move || {
                jobs.for_each(|job| acquire(project, job, process % 2 == 1, journal))
            });
        }
    });

    project.start("resources hold a b c d -- true").exits(0);
    let text = project.read("yard/journal");
    let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split(' ').collect()).collect();
    let count = |word| lines.iter().filter(|line| line[0] == word).count();
    assert_eq!(
        (count("got"), count("overlap")),
        (acquisitions, 0),
        "{text}"
    );
    // Each other process may be before it in the queue, and may write its line sooner once served.
    let ahead = most_ahead(&lines);
    println!("{acquisitions} acquisitions; at most {ahead} went ahead of one waiter");
    assert!(
        ahead < 2 * processes + MAX_OVERTAKE,
        "{ahead} went ahead of one waiter"
    );
}
