//! An action's key, and the result that is known for it.

use super::{Action, Reads};
use crate::Verdict;
use crate::receipt::{LogPlace, Made, Record};
use crate::round::Round;
use crate::target::Opened;
use graph_cache::store::Entry;
use graph_cache::{Digest, Stamp};
use graph_plan::Ingredients;
use graph_plan::layout::join;

impl Action {
    /// The ingredients of its key that it shares with no other action.
    pub(crate) fn ingredients<'s>(
        &'s self,
        round: &Round<'_>,
        opened: &'s Opened<'_>,
        reads: Option<&'s Reads>,
    ) -> Ingredients<'s> {
        let mut ingredients = reads
            .map(|reads| reads.ingredients(round, opened, self))
            .unwrap_or_default();
        self.own
            .iter()
            .for_each(|input| input.add_to(&mut ingredients));
        ingredients
    }

    pub(super) fn key(
        &self,
        round: &Round<'_>,
        opened: &Opened<'_>,
        reads: Option<&Reads>,
    ) -> Digest {
        reads.map_or(self.base, |reads| {
            reads.ingredients(round, opened, self).digest(self.base)
        })
    }

    /// Its result from the last build, or else from the store.
    pub(crate) fn look_up(&self, round: &Round<'_>, opened: &Opened<'_>) -> Option<Record> {
        let earlier = opened
            .earlier(self)
            .filter(|record| opened.may_reuse(round, record));
        if let Some(record) = earlier
            && self
                .keys(round, opened, record.reads.as_ref())
                .any(|key| key == record.key)
        {
            return Some(record.clone());
        }
        if !opened.may_be_cached(round) {
            return None;
        }
        self.stored_reads(round, opened)
            .into_iter()
            .find_map(|reads| {
                let mut keys = self.keys(round, opened, reads.as_ref());
                Some(self.record_of(keys.find_map(|key| round.store.get(&key))?, reads))
            })
    }

    /// Removes its result from the store, whatever it read.
    pub(super) fn forget(&self, round: &Round<'_>, opened: &Opened<'_>) {
        for reads in self.stored_reads(round, opened) {
            for key in self.keys(round, opened, reads.as_ref()) {
                round.store.forget(&key);
            }
        }
    }

    /// The lists that lead to its stored results. With no depfile, a key needs none.
    fn stored_reads(&self, round: &Round<'_>, opened: &Opened<'_>) -> Vec<Option<Reads>> {
        match opened.narrowing {
            Some(_) => Reads::stored(round.store, &self.base)
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        }
    }

    /// The record of a stored result, whose outputs are not on disk yet.
    pub(super) fn record_of(&self, entry: Entry, reads: Option<Reads>) -> Record {
        let log = if entry.has_log() {
            LogPlace::Store
        } else {
            LogPlace::Nowhere
        };
        let made = entry.outputs.into_iter().map(|output| Made {
            path: join(&self.out, &output.path),
            content: output.content,
            stamp: Stamp::ABSENT,
        });
        let (file, out, duration) = (self.file.clone(), self.out.clone(), entry.duration);
        Record {
            file,
            out,
            key: entry.key,
            verdict: Verdict::Passed,
            reusable: true,
            duration,
            outputs: made.collect(),
            reads,
            log,
            ..Record::default()
        }
    }
}
