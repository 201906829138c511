//! Compares ways of choosing a board, in a simulated lab of uneven and failing boards.
//! A job that fails joins the queue again, as it would when someone presses "re-run".
//!
//! `cargo run -p graph-resources --example simulate` prints the table in the README. The
//! policy called "ranked" is the real [`rank`], fed by real [`BoardRecord`](graph_resources::BoardRecord)s.

use fastrand::Rng;
use graph_kdl::resources::{Resource, Weights};
use graph_resources::{BoardHistory, UseOutcome, rank};
use std::collections::VecDeque;

const SEEDS: u64 = 20;
const JOBS: usize = 2000;
/// A job takes from half to one and a half times this, in seconds.
const JOB_SECONDS: f64 = 300.0;
/// The chance that a right program passes on each board, before and after the middle of the run:
/// one board breaks, and one is repaired.
const RELIABILITY: [(f64, f64); 6] = [
    (0.99, 0.99),
    (0.99, 0.99),
    (0.97, 0.97),
    (0.80, 0.80),
    (0.99, 0.40),
    (0.50, 0.99),
];

#[derive(Clone, Copy)]
enum Policy {
    FirstFree,
    Random,
    Ranked,
}

#[derive(Default)]
struct Outcome {
    passed: f64,
    /// The busiest board's share of all busy time.
    busiest: f64,
    /// The standard deviation of the boards' busy time, over its mean.
    spread: f64,
    mean_wait: f64,
}

struct Run {
    ends: f64,
    seconds: f64,
    verdict: UseOutcome,
}

fn simulate(policy: Policy, load: f64, seed: u64) -> Outcome {
    // Every policy meets the same boards in the same order, and the same arrivals.
    let (mut world, mut chance) = (Rng::with_seed(seed), Rng::with_seed(!seed));
    let mut reliability = RELIABILITY;
    world.shuffle(&mut reliability);
    let count = reliability.len();
    let boards: Vec<_> = (0..count).map(|it| Resource::new(it.to_string())).collect();
    let mut running: Vec<Option<Run>> = boards.iter().map(|_| None).collect();
    let (mut history, mut busy) = (BoardHistory::default(), vec![0.0; count]);
    let (mut clock, mut now, mut runs, mut waited) = (0.0, 0.0_f64, 0.0, 0.0);
    let arrive = |_| {
        clock -= (1.0 - world.f64()).ln() * JOB_SECONDS / (load * count as f64);
        clock
    };
    let mut pending: VecDeque<f64> = (0..JOBS).map(arrive).collect();
    let middle = pending[JOBS / 2];

    while let Some(arrival) = pending.pop_front() {
        let ends = running
            .iter()
            .map(|run| run.as_ref().map_or(0.0, |it| it.ends));
        now = now.max(arrival).max(ends.fold(f64::INFINITY, f64::min));
        for (board, run) in boards.iter().zip(&mut running) {
            if let Some(run) = run.take_if(|run| run.ends <= now) {
                let record = history.0.entry(board.name.clone()).or_default();
                record.add_run(run.verdict, run.seconds, run.ends);
            }
        }
        let free: Vec<_> = (0..count).filter(|&it| running[it].is_none()).collect();
        let chosen = match policy {
            Policy::FirstFree => free[0],
            Policy::Random => free[chance.usize(..free.len())],
            Policy::Ranked => {
                let free: Vec<_> = free.iter().map(|&it| &boards[it]).collect();
                let best = rank(&free, &history, Weights::default(), now, &mut chance)[0].0;
                (boards.iter().position(|it| it == best)).expect("it ranks what it is given")
            }
        };
        let (early, late) = reliability[chosen];
        let passed = world.f64() < if now < middle { early } else { late };
        let seconds = JOB_SECONDS * (0.5 + world.f64());
        running[chosen] = Some(Run {
            ends: now + seconds,
            seconds,
            verdict: if passed {
                UseOutcome::Passed
            } else {
                UseOutcome::Failed
            },
        });
        busy[chosen] += seconds;
        runs += 1.0;
        if !passed {
            let again = now + seconds;
            pending.insert(pending.partition_point(|&it| it < again), again);
        }
        waited += now - arrival;
    }

    let total: f64 = busy.iter().sum();
    let mean = total / count as f64;
    let variance = busy.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count as f64;
    Outcome {
        passed: JOBS as f64 / runs,
        busiest: busy.iter().copied().fold(0.0, f64::max) / total,
        spread: variance.sqrt() / mean,
        mean_wait: waited / JOBS as f64,
    }
}

fn main() {
    println!("| Load | Choice | Runs that pass | Spread of wear | Busiest board | Mean wait |");
    println!("|---|---|---|---|---|---|");
    for load in [0.25, 0.5, 0.75] {
        for (name, policy) in [
            ("first free", Policy::FirstFree),
            ("random", Policy::Random),
            ("ranked", Policy::Ranked),
        ] {
            let outcomes: Vec<_> = (0..SEEDS).map(|it| simulate(policy, load, it)).collect();
            let mean =
                |of: fn(&Outcome) -> f64| outcomes.iter().map(of).sum::<f64>() / SEEDS as f64;
            println!(
                "| {:.0}% | {name} | {:.1}% | {:.2} | {:.0}% | {:.1} s |",
                load * 100.0,
                mean(|it| it.passed) * 100.0,
                mean(|it| it.spread),
                mean(|it| it.busiest) * 100.0,
                mean(|it| it.mean_wait),
            );
        }
    }
}

#[test]
fn ranking_passes_more_than_either_and_wears_more_evenly_than_first_free() {
    let policies = [Policy::FirstFree, Policy::Random, Policy::Ranked];
    let [first_free, random, ranked] = policies.map(|policy| simulate(policy, 0.25, 0));
    assert!(ranked.passed > first_free.passed.max(random.passed));
    assert!(ranked.spread < first_free.spread);
}
