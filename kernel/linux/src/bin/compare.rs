//! Sets the workloads' results on our kernel beside Linux's, as a Markdown table. Fails if ours is
//! further from the ideal than Linux's by more than the tolerance.

use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: compare OUR-LOG LINUX-LOG SHARE-TOLERANCE DELAY-TOLERANCE \
    (in percent of the ideal)";

/// One number from a log.
struct Figure {
    name: String,
    value: f64,
    /// With the tolerance. A figure that has none is only shown.
    ideal: Option<(f64, f64)>,
}

impl Figure {
    /// In percent of the ideal.
    fn distance(&self) -> Option<f64> {
        let (ideal, _) = self.ideal?;
        Some(100.0 * (self.value / ideal - 1.0).abs())
    }

    fn cell(&self) -> String {
        match self.distance() {
            Some(distance) => format!("{:.2} ({distance:.2}% off)", self.value),
            None => format!("{:.2}", self.value),
        }
    }
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("compare: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [ours, linux, share, delay] = &args[..] else {
        return Err(USAGE.into());
    };
    let (Ok(share), Ok(delay)) = (share.parse(), delay.parse()) else {
        return Err(USAGE.into());
    };
    let read = |path| {
        let log = fs::read_to_string(path).map_err(Box::from);
        let figures = log.and_then(|log| figures(&log, share, delay));
        figures.map_err(|error| format!("{path}: {error}"))
    };
    let (ours, linux) = (read(ours)?, read(linux)?);
    if ours.is_empty() || !(ours.iter().map(|it| &it.name)).eq(linux.iter().map(|it| &it.name)) {
        return Err("the logs do not hold the same measurements".into());
    }

    println!("| | Ideal | Ours | Linux |\n|---|--:|--:|--:|");
    let mut worse = Vec::new();
    for (ours, linux) in ours.iter().zip(&linux) {
        let ideal = ours.ideal.map(|(ideal, _)| format!("{ideal:.2}"));
        let cells = [ideal.unwrap_or_default(), ours.cell(), linux.cell()];
        println!("| {} | {} |", ours.name, cells.join(" | "));
        if let Some((_, tolerance)) = ours.ideal
            && ours.distance() > linux.distance().map(|distance| distance + tolerance)
        {
            worse.push(ours.name.as_str());
        }
    }
    match worse.join("; ").as_str() {
        "" => Ok(()),
        names => Err(format!("ours is further from the ideal than Linux in: {names}").into()),
    }
}

fn figures(log: &str, share_tolerance: f64, delay_tolerance: f64) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for line in log.lines() {
        let number = |key: &str| {
            let word = (line.split(' ')).find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
            let value = word.and_then(|word| word.trim_end_matches('%').parse::<f64>().ok());
            value.ok_or_else(|| format!("no number for {key} in {line:?}"))
        };
        let mut add = |name, value, ideal| figures.push(Figure { name, value, ideal });
        match line.split(' ').next() {
            Some("fairness") => {
                let name = format!("Share at nice {}, %", number("nice")?);
                add(
                    name,
                    number("share")?,
                    Some((number("due")?, share_tolerance)),
                );
            }
            Some("response") => {
                for stat in ["p50", "p99"] {
                    let name = format!("Job, load at nice {}, {stat} ms", number("nice")?);
                    add(
                        name,
                        number(stat)?,
                        Some((number("ideal")?, delay_tolerance)),
                    );
                }
            }
            Some("creation") => add("Creating a process, p50 ms".into(), number("p50")?, None),
            _ => {}
        }
    }
    Ok(figures)
}
