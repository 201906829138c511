//! Times a build that a distant server has entirely cached, from an empty local cache.
//!
//!     cargo run --release -p graph-bench --example remote -- --graph target/release/graph

#[expect(dead_code, reason = "the tests do more with it")]
#[path = "../../cache/remote/tests/remote/casd.rs"]
mod casd;

use clap::Parser;
use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

#[derive(Parser)]
struct RemoteBenchArgs {
    #[arg(long, default_value = "target/release/graph")]
    graph: PathBuf,
    /// Layers of targets, each of which reads two of the layer before
    #[arg(long, default_value_t = 50)]
    depth: usize,
    #[arg(long, default_value_t = 200)]
    width: usize,
    /// Milliseconds added to each round trip
    #[arg(long, default_value_t = 20)]
    latency: u64,
    /// The table gives the median
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

fn main() -> io::Result<()> {
    let args = RemoteBenchArgs::parse();
    let server = casd::Casd::start(false);
    let distant = proxy(server.address, Duration::from_millis(args.latency) / 2);
    let (actions, last) = (args.depth * args.width, args.depth - 1);
    let first = checkout(&args)?;
    build(
        &args,
        first.path(),
        server.address,
        &["//...", "--remote-write"],
        actions,
    )?;
    let result = |checkout: &Path| fs::read(checkout.join(format!("graph-out/l{last}/t0/sum")));

    println!("| Actions | Depth | Round trip | Outputs downloaded | Time |\n|--:|--:|--:|--:|--:|");
    for (pattern, outputs) in [
        (format!("//l{last}:*"), args.width),
        ("//...".into(), actions),
    ] {
        let mut times = Vec::new();
        for _ in 0..args.runs {
            let fresh = checkout(&args)?;
            times.push(build(&args, fresh.path(), distant, &[&pattern], 0)?);
            if result(fresh.path())? != result(first.path())? {
                return Err(io::Error::other("the outputs differ"));
            }
        }
        times.sort_unstable();
        let (depth, latency, median) = (args.depth, args.latency, times[times.len() / 2]);
        println!("| {actions} | {depth} | {latency} ms | {outputs} | {median:.2?} |");
    }
    Ok(())
}

/// Its last layer needs every target, and no two outputs are alike.
fn checkout(args: &RemoteBenchArgs) -> io::Result<tempfile::TempDir> {
    let root = tempfile::tempdir()?;
    fs::write(root.path().join("graph.kdl"), "")?;
    fs::create_dir(root.path().join("targets"))?;
    for layer in 0..args.depth {
        let mut text = String::new();
        for target in 0..args.width {
            let input = |n: usize| format!("\"{{{{//l{}:t{}/sum}}}}\"", layer - 1, n % args.width);
            let command = match layer {
                0 => format!("\"echo\" \"{target}\""),
                _ => format!("\"cksum\" {} {}", input(target), input(target + 1)),
            };
            _ = writeln!(
                text,
                "build \"t{target}\" {{ run {command} stdout=\"sum\"; }}"
            );
        }
        fs::write(root.path().join(format!("targets/l{layer}.kdl")), text)?;
    }
    Ok(root)
}

/// Fails unless exactly `executed` actions ran, with no warning.
fn build(
    args: &RemoteBenchArgs,
    root: &Path,
    server: SocketAddr,
    words: &[&str],
    executed: usize,
) -> io::Result<Duration> {
    let mut graph = Command::new(std::path::absolute(&args.graph)?);
    graph.args(["build", "--json", "--remote", &format!("grpc://{server}")]);
    graph.args(words).current_dir(root);
    graph.env("GRAPH_CACHE_DIR", root.join("cache"));
    rustix::fs::sync();
    let start = Instant::now();
    let output = graph.output()?;
    let time = start.elapsed();
    let json = String::from_utf8_lossy(&output.stdout).replace(' ', "");
    let said = String::from_utf8_lossy(&output.stderr);
    let as_expected = json.contains(&format!("\"executed\":{executed},"));
    if !output.status.success() || !as_expected || said.contains("warning") {
        let last: Vec<&str> = said.lines().rev().take(5).collect();
        return Err(io::Error::other(format!("{json:.60} {last:?}")));
    }
    Ok(time)
}

/// Passes connections on to `server`, with every byte late by `delay` in each direction.
fn proxy(server: SocketAddr, delay: Duration) -> SocketAddr {
    let listener = casd::listener();
    let address = listener.local_addr().expect("it is bound");
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (near, far) = (listener.accept()?.0, TcpStream::connect(server)?);
            forward(near.try_clone()?, far.try_clone()?, delay)?;
            forward(far, near, delay)?;
        }
    });
    address
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (send, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            _ = send.send((Instant::now() + delay, buffer[..count].into()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
