//! How long a short job takes among busy tasks, and how long it takes to create a task.

use crate::{Level, MILLISECOND, Percentiles, System, Thousandths, Worker, work};

const JOB: u64 = 40 * MILLISECOND;
const LOADS: usize = 4;
/// Time for the loads to start, or for a kernel to finish what it had put off.
const SETTLE: u64 = 500 * MILLISECOND;

/// Times a job among four busy tasks, from when it is due to wake until it is done. The job is
/// the work that takes 40 ms alone. The caller does it, at nice 0, so no task is created for it.
pub fn response<S: System, const SAMPLES: usize>(load: Level) -> Result<(), S::Error> {
    S::sleep_until(S::now() + SETTLE);
    let rounds = rounds_in::<S>(JOB);
    let endless = Worker {
        start: 0,
        end: u64::MAX,
    };
    let mut loads = [const { None }; LOADS];
    for child in &mut loads {
        *child = Some(S::start(endless, load.nice)?);
    }
    S::sleep_until(S::now() + SETTLE);

    let mut samples = [0; SAMPLES];
    for (index, sample) in samples.iter_mut().enumerate() {
        let due = S::now() + 10 * MILLISECOND + uneven_pause(index);
        S::sleep_until(due);
        (0..rounds).for_each(|_| work());
        *sample = S::now() - due;
    }
    loads.into_iter().flatten().try_for_each(S::stop)?;

    let loads_weight = LOADS as u64 * u64::from(load.weight);
    let ideal = JOB + JOB * loads_weight / u64::from(Level::NORMAL.weight);
    let (ideal, times) = (
        Thousandths::milliseconds(ideal),
        Percentiles::of(&mut samples),
    );
    S::print_line(format_args!(
        "response nice={} ideal={ideal} {times}",
        load.nice
    ));
    Ok(())
}

/// Times the start and the end of a task that does nothing, on an idle CPU.
pub fn creation<S: System>() -> Result<(), S::Error> {
    let mut samples = [0; 20];
    for sample in &mut samples {
        let start = S::now();
        S::wait(S::start(Worker { start: 0, end: 0 }, 0)?)?;
        *sample = S::now() - start;
    }
    S::print_line(format_args!("creation {}", Percentiles::of(&mut samples)));
    Ok(())
}

/// Up to 10 ms, in steps of the golden ratio, so that samples begin at every point of a tick.
pub fn uneven_pause(sample: usize) -> u64 {
    sample as u64 * 6_180_340 % (10 * MILLISECOND)
}

/// How often [`work`] runs in `time`, going by the median of some trials.
fn rounds_in<S: System>(time: u64) -> u64 {
    const ROUNDS: u64 = 1000;
    let mut trials = [0; 5].map(|_| {
        let start = S::now();
        (0..ROUNDS).for_each(|_| work());
        S::now() - start
    });
    trials.sort_unstable();
    time * ROUNDS / trials[trials.len() / 2]
}
