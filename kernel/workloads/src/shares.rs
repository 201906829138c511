//! The share of a CPU that tasks of given nice values get.

use crate::{Level, MILLISECOND, System, Thousandths, Worker};

/// The most tasks that [`shares`] takes.
pub const MAX_TASKS: usize = 8;

/// Long enough for any kernel to start the workers.
const LEAD: u64 = 1000 * MILLISECOND;

/// Runs a worker at each level for `length`, and prints a line for each.
pub fn shares<S: System>(length: u64, levels: &[Level]) -> Result<(), S::Error> {
    let start = S::now() + LEAD;
    let worker = Worker {
        start,
        end: start + length,
    };
    let mut children = [const { None }; MAX_TASKS];
    for (index, level) in levels.iter().enumerate() {
        children[index] = Some(S::start(worker, level.nice)?);
    }
    let mut done = [0.0; MAX_TASKS];
    for (done, child) in done.iter_mut().zip(children.into_iter().flatten()) {
        *done = S::wait(child)?.into();
    }

    let all_work = done.iter().sum::<f64>().max(1.0);
    let all_weight: f64 = levels.iter().map(|level| f64::from(level.weight)).sum();
    for (Level { nice, weight }, done) in levels.iter().zip(done) {
        let (share, due) = (done / all_work, f64::from(*weight) / all_weight);
        let [share, due, error] = [share, due, (share / due - 1.0).abs()].map(Thousandths::percent);
        S::print_line(format_args!(
            "fairness nice={nice} share={share}% due={due}% error={error}%"
        ));
    }
    Ok(())
}
