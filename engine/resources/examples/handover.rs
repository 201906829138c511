//! Measures how soon a freed board reaches its next waiter.
//!
//! `cargo run -p graph-resources --example handover -- target/release/graph`

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

const ROUNDS: usize = 200;
/// Long enough for a waiter to fall asleep after it has said that it waits.
const SETTLE: Duration = Duration::from_millis(20);

/// `graph resources hold`, with a command that says that it runs and then waits for its input.
struct Hold(Child, BufReader<PipeReader>);

impl Hold {
    fn start(graph: &Path, folder: &Path) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let child = Command::new(graph)
            .args([
                "resources",
                "hold",
                "board",
                "--",
                "sh",
                "-c",
                "echo running; read x",
            ])
            .current_dir(folder)
            .env("RUNNER_LOCK_DIR", folder)
            .env("GRAPH_LAB", folder.join("lab.kdl"))
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        Ok(Self(child, BufReader::new(output)))
    }

    fn until(&mut self, word: &str) -> io::Result<()> {
        let mut lines = (&mut self.1).lines().map_while(Result::ok);
        let found = lines.any(|line| line.starts_with(word));
        found
            .then_some(())
            .ok_or_else(|| io::Error::other(format!("graph never said {word}")))
    }
}

/// From the moment that another program frees the lock.
fn after_flock(graph: &Path, folder: &Path) -> io::Result<Vec<Duration>> {
    let lock = File::create(folder.join("board.lock"))?;
    let once = |_| {
        lock.lock()?;
        let mut waiter = Hold::start(graph, folder)?;
        waiter.until("waiting")?;
        thread::sleep(SETTLE);
        let freed = Instant::now();
        lock.unlock()?;
        waiter.until("running")?;
        let time = freed.elapsed();
        waiter.0.wait().map(|_| time)
    };
    (0..ROUNDS).map(once).collect()
}

/// From the moment that a holder's command is told to end, with so many always waiting.
fn after_graph(graph: &Path, folder: &Path, waiters: usize) -> io::Result<Vec<Duration>> {
    let (mut holder, mut queue) = (Hold::start(graph, folder)?, VecDeque::new());
    holder.until("running")?;
    let mut times = Vec::new();
    while times.len() < ROUNDS {
        while queue.len() < waiters {
            queue
                .push_back_mut(Hold::start(graph, folder)?)
                .until("waiting")?;
        }
        thread::sleep(SETTLE);
        let mut next = queue.pop_front().expect("there is a waiter");
        let ended = Instant::now();
        drop(holder.0.stdin.take());
        next.until("running")?;
        times.push(ended.elapsed());
        std::mem::replace(&mut holder, next).0.wait()?;
    }
    for mut hold in [holder].into_iter().chain(queue) {
        hold.0.wait()?;
    }
    Ok(times)
}

fn main() -> io::Result<()> {
    let graph = std::env::args_os()
        .nth(1)
        .ok_or(io::Error::other("name the graph binary"))?;
    let (graph, folder) = (fs::canonicalize(graph)?, tempfile::tempdir()?);
    let folder = folder.path();
    fs::write(folder.join("lab.kdl"), "resource \"board\"\n")?;
    let row = |from: &str, waiters: usize, mut times: Vec<Duration>| {
        times.sort();
        let [median, high] = [ROUNDS / 2, ROUNDS * 9 / 10].map(|at| times[at].as_secs_f64() * 1e3);
        println!("| {from} | {waiters} | {median:.1} ms | {high:.1} ms |");
    };
    println!("| From | Waiters | Median | 90th percentile |\n|---|--:|--:|--:|");
    row("The lock being freed", 1, after_flock(&graph, folder)?);
    for waiters in [1, 300] {
        let times = after_graph(&graph, folder, waiters)?;
        row("The holder's command being told to end", waiters, times);
    }
    let load = fs::read_to_string("/proc/loadavg")?;
    println!("load average: {}", load.trim());
    Ok(())
}
