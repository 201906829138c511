//! Measures how soon a freed board reaches its next waiter.
//!
//! `cargo run -p graph-resources --example handover -- target/release/graph`

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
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

fn main() -> io::Result<()> {
    let graph = std::env::args_os()
        .nth(1)
        .ok_or(io::Error::other("name the graph binary"))?;
    let (graph, folder) = (fs::canonicalize(graph)?, tempfile::tempdir()?);
    let folder = folder.path();
    fs::write(folder.join("lab.kdl"), "resource \"board\"\n")?;
    let lock = File::create(folder.join("board.lock"))?;
    let (mut after_flock, mut after_graph) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        lock.lock()?;
        let mut first = Hold::start(&graph, folder)?;
        first.until("waiting")?;
        let mut second = Hold::start(&graph, folder)?;
        second.until("waiting")?;

        std::thread::sleep(SETTLE);
        let freed = Instant::now();
        lock.unlock()?;
        first.until("running")?;
        after_flock.push(freed.elapsed());

        std::thread::sleep(SETTLE);
        let ended = Instant::now();
        drop(first.0.stdin.take());
        second.until("running")?;
        after_graph.push(ended.elapsed());
        first.0.wait()?;
        second.0.wait()?;
    }
    println!("| Until the waiter's command runs, from | Median | 90th percentile |\n|---|---|---|");
    for (name, mut times) in [
        ("the lock being freed", after_flock),
        ("the last holder's command being told to end", after_graph),
    ] {
        times.sort();
        let [median, high] = [ROUNDS / 2, ROUNDS * 9 / 10].map(|at| times[at].as_secs_f64() * 1e3);
        println!("| {name} | {median:.1} ms | {high:.1} ms |");
    }
    println!(
        "load average: {}",
        fs::read_to_string("/proc/loadavg")?.trim()
    );
    Ok(())
}
