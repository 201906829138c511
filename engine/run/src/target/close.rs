//! Gathering a target's results, and writing its receipt.

use super::outputs::{links_out, stamps};
use super::tidy::{Check, tidy};
use super::{Opened, abandon, conclude};
use crate::action::Action;
use crate::checkout::log_path;
use crate::error::{Context, Halt};
use crate::outcome::Tally;
use crate::receipt::{Basis, Details, LogPlace, Receipt, Record};
use crate::round::{Round, Shift};
use crate::survey::{Finding, Standing};
use crate::{Event, Status, Verdict};
use graph_cache::{Hasher, Packed, Stamps, encode};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::fs;

/// An open target, and the results that it has so far.
pub(crate) struct Tracker<'a> {
    pub opened: Opened<'a>,
    /// Encoded [`Ingredients`](graph_plan::Ingredients), for the receipt.
    ingredients: Vec<u8>,
    results: Mutex<Results>,
}

#[derive(Default)]
struct Results {
    records: Vec<Option<Record>>,
    missing: usize,
    tally: Tally,
    postponed: bool,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(
        opened: Opened<'a>,
        actions: &[Action],
        records: Vec<Option<Record>>,
    ) -> Self {
        let missing = records.iter().filter(|record| record.is_none()).count();
        let results = Mutex::new(Results {
            records,
            missing,
            ..Results::default()
        });
        Self {
            ingredients: encode(&opened.everything(actions)),
            opened,
            results,
        }
    }

    /// Takes one action's result. Returns whether it was the last.
    pub(crate) fn add(
        &self,
        position: usize,
        record: Record,
        executed: bool,
        halt: Option<&Halt>,
    ) -> bool {
        let mut results = self.results.lock();
        results.tally.executed += u32::from(executed);
        match halt {
            Some(Halt::Postponed) => results.postponed = true,
            Some(halt @ (Halt::Failed(_) | Halt::Surroundings(_))) => results.tally.fail(halt),
            Some(Halt::Cancelled) | None => {}
        }
        results.records[position] = Some(record);
        results.missing -= 1;
        results.missing == 0
    }

    /// Closes the target, and lets its dependents start.
    pub(crate) fn finish(&self, shift: &Shift<'_, 'a>) {
        match self.close(shift.round) {
            Ok(Some(status)) => conclude(shift, self.opened.node, status),
            Ok(None) => {}
            Err(halt) => abandon(shift.round, self.opened.node, &halt),
        }
    }

    /// Returns its status, unless it has to wait for another round.
    pub(super) fn close(&self, round: &Round<'a>) -> Result<Option<Status>, Halt> {
        let opened = &self.opened;
        let Results {
            records,
            mut tally,
            postponed,
            ..
        } = std::mem::take(&mut *self.results.lock());
        let mut records: Vec<Record> = records.into_iter().flatten().collect();
        let verdicts = || records.iter().map(|record| record.verdict);
        tally.passed = verdicts().filter(|it| it.is_pass()).count() as u32;
        tally.flaky = verdicts().filter(|it| *it == Verdict::Flaky).count() as u32;
        let cancelled = verdicts().any(|it| it == Verdict::Cancelled);
        let (passed, ran) = (tally.passed as usize == records.len(), tally.executed > 0);
        let all_ran_here =
            ran && tally.executed as usize == records.len() && opened.kit.workforce.is_none();
        if passed && ran && opened.target.recipe.each.is_some() && opened.head.has_outputs {
            self.remove_strays(round, &mut records)?;
        }
        self.remove_old_logs(round, &records);
        let receipt = self.receipt(round, &records);
        let mut node = round.node(opened.node);
        tally.executed += node.tally.executed;
        let on_disk = passed && (all_ran_here || round.wanted[opened.node]);
        node.finding = Finding {
            receipt: Some(receipt),
            standing: Standing::Intact,
            touched: Box::default(),
            on_disk,
        };
        (node.result, node.tally, node.outputs) = (*receipt.result, tally, None);
        node.is_unfinished = !passed;
        if tally.failed > 0 {
            Ok(Some(Status::Failed))
        } else if cancelled {
            Ok(Some(Status::Cancelled))
        } else if postponed {
            Err(Halt::Postponed)
        } else {
            Ok(passed.then_some(if tally.executed > 0 {
                Status::Built
            } else {
                Status::Cached
            }))
        }
    }

    /// In a folder that several actions share, a file that none declares belongs to no result.
    fn remove_strays(&self, round: &Round<'_>, records: &mut [Record]) -> Result<(), Halt> {
        let Opened {
            folder,
            head,
            target,
            ..
        } = &self.opened;
        let tidied = tidy(folder, records.iter_mut(), Check::Names)
            .cannot(format_args!("check `{folder}`"))?;
        if let Some(stray) = tidied.removed.first()
            && !target.recipe.outputs.is_empty()
        {
            let label = head.label;
            (round.sink)(&Event::Warning(&format!(
                "removed `{stray}`: {label} wrote it, but its `outputs` do not name it"
            )));
        }
        Ok(())
    }

    /// Those in the checkout that no new record names.
    fn remove_old_logs(&self, round: &Round<'_>, records: &[Record]) {
        let is_here = |record: &&Record| record.log == LogPlace::Checkout;
        let kept: FxHashSet<_> = records.iter().filter(is_here).map(|new| new.key).collect();
        for old in self.opened.past.records.iter().filter(is_here) {
            if !kept.contains(&old.key) && !round.request.dry_run {
                _ = fs::remove_file(log_path(&old.key));
            }
        }
    }

    fn receipt(&self, round: &Round<'a>, records: &[Record]) -> Receipt<'a> {
        let opened = &self.opened;
        let mut result = Hasher::default();
        result.field(opened.head.label);
        for made in records.iter().flat_map(|record| &record.outputs) {
            result.field(&made.path).digest(&made.content.digest());
        }
        let result = result.finish();
        let extras = opened.extras.lock();
        let sources = opened
            .sources
            .files
            .iter()
            .map(|source| &source.path)
            .zip(&opened.files);
        let files = || sources.clone().chain(extras.iter());
        let stamped: Stamps = files().map(|(path, seen)| (path, seen.stamp)).collect();
        let basis = Basis {
            digests: files().map(|(_, seen)| seen.digest).collect(),
            ingredients: graph_cache::decode(&self.ingredients),
        };
        // Where nothing changed, the stamps that vouched for the outputs still can.

        let unchanged = opened
            .past
            .receipt
            .filter(|(old, _)| *old.result == result)
            .map(|(old, _)| Stamps::from(old.outputs));
        let outputs = unchanged.unwrap_or_else(|| stamps(&opened.folder, None, records));
        let deps = round.deps_digest(opened.node);
        let details = Details {
            sources: Packed(&encode(&opened.sources)),
            basis: Packed(&encode(&basis)),
            records: Packed(&encode(records)),
        };
        Receipt::save(round.ledger, opened.head.label, &details, |details| {
            Receipt {
                definition: opened.head.definition,
                wants: Packed(&opened.wants),
                kit: &opened.kit.digest,
                deps: &deps,
                result: &result,
                reusable: opened.is_cacheable() && records.iter().all(|record| record.reusable),
                links_out: links_out(round, &opened.folder, records),
                actions: records.len() as u32,
                longest: records
                    .iter()
                    .map(|record| record.duration)
                    .max()
                    .unwrap_or_default(),
                total: records.iter().map(|record| record.duration).sum(),
                seen: opened.seen.list(),
                files: stamped.list(),
                outputs: outputs.list(),
                details,
            }
        })
    }
}
