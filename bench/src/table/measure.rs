//! Times the cases of one part, and checks after each that the tools' outputs agree.

use super::TableArgs;
use super::cases::Case;
use super::checkout::Checkout;
use super::parts::Part;
use super::work::{Shape, Work};
use crate::timing::{self, Sample};
use crate::{cells, name};
use std::time::{Duration, Instant};
use std::{io, thread};

/// A cold build of more than this many times `--seconds` is too slow to run again.
const TOO_SLOW: u32 = 5;

pub(super) struct Row {
    pub case: Case,
    /// One for each tool, or none for a tool that has no such thing.
    pub medians: Vec<Option<Sample>>,
    /// Some tool's figures are those of its cold build.
    pub reuses_cold: bool,
}

/// Hands over each row as soon as it is measured.
pub(super) fn part(
    args: &TableArgs,
    part: &mut Part,
    checkouts: &mut [Checkout],
    mut finished: impl FnMut(Row) -> io::Result<()>,
) -> io::Result<()> {
    let seconds = Duration::from_secs(args.seconds.into());
    let mut rounds = Rounds {
        work: &mut *part.work,
        checkouts,
        // The tools are close on compiles, so it takes more rounds to tell them apart.
        budget: seconds * if part.shape == Shape::C { 2 } else { 1 },
        jobs: args
            .jobs
            .map_or_else(thread::available_parallelism, Ok)?
            .get(),
    };
    // Every other case starts from a cold build.
    let runs = if part.cases.contains(&Case::Cold) {
        args.runs.get()
    } else {
        1
    };
    let cold = rounds.measure(Case::Cold, runs, &vec![None; rounds.checkouts.len()])?;
    for &case in &part.cases {
        let known: Vec<Option<Sample>> = (rounds.checkouts.iter().zip(&cold))
            .map(|(checkout, cold)| {
                cold.filter(|cold| {
                    case.is_cold_for(checkout.tool) && cold.time > seconds * TOO_SLOW
                })
            })
            .collect();
        let medians = match case {
            Case::Cold => cold.clone(),
            _ => rounds.measure(case, args.runs.get(), &known)?,
        };
        finished(Row {
            case,
            medians,
            reuses_cold: known.iter().any(Option::is_some),
        })?;
    }
    Ok(())
}

struct Rounds<'a> {
    work: &'a mut dyn Work,
    checkouts: &'a mut [Checkout],
    /// A tool that has spent this on a case, with what comes before its runs, starts no more.
    budget: Duration,
    jobs: usize,
}

impl Rounds<'_> {
    /// Each tool's median. A tool whose figures are `known` does not run.
    fn measure(
        &mut self,
        case: Case,
        runs: usize,
        known: &[Option<Sample>],
    ) -> io::Result<Vec<Option<Sample>>> {
        for checkout in &*self.checkouts {
            case.set_up(checkout, self.work, self.jobs)?;
        }
        let mut samples: Vec<Vec<Sample>> = known.iter().copied().map(Vec::from_iter).collect();
        let mut is_done: Vec<bool> = known.iter().map(Option::is_some).collect();
        let mut spent = vec![Duration::ZERO; known.len()];
        for round in 0..runs {
            // A tool that missed an edit would have other work than the rest.
            if case.is_edit() && is_done.contains(&true) {
                break;
            }
            self.work.change(case, round);
            for turn in timing::turns(known.len(), round) {
                if !is_done[turn] {
                    let start = Instant::now();
                    samples[turn].extend(self.take_turn(case, turn, round)?);
                    spent[turn] += start.elapsed();
                    is_done[turn] = spent[turn] > self.budget;
                }
            }
        }
        self.compare(case)?;
        Ok(cells::medians(samples))
    }

    fn take_turn(&mut self, case: Case, turn: usize, round: usize) -> io::Result<Option<Sample>> {
        let checkout = &mut self.checkouts[turn];
        case.prepare(checkout, self.work, round)?;
        if case.is_slow() {
            // So that no tool pays for writing back another's files.
            rustix::fs::sync();
            checkout.preload()?;
        }
        case.run(checkout, self.work, self.jobs).transpose()
    }

    fn compare(&self, case: Case) -> io::Result<()> {
        let first = &self.checkouts[0];
        let expected = self.work.results(&first.outputs())?;
        for other in &self.checkouts[1..] {
            if self.work.results(&other.outputs())? != expected {
                return Err(io::Error::other(format!(
                    "{} and {} disagree after the case `{}`",
                    name(first.tool),
                    name(other.tool),
                    name(case),
                )));
            }
        }
        Ok(())
    }
}
