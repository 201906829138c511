//! Why an action has to run: the difference between its key's ingredients and the last ones.

use super::{Opened, Origin};
use crate::Verdict;
use crate::action::Action;
use crate::receipt::{Basis, Details, Receipt, Record};
use crate::round::Round;
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::{IngredientKind, Ingredients, Sources};
use std::iter;

/// A longer list explains no more.
const MOST_REASONS: usize = 8;

impl Opened<'_> {
    /// Gives each action that has no result the reasons why it has to run.
    pub(crate) fn explain(
        &self,
        round: &Round<'_>,
        actions: &mut [Action],
        records: &[Option<Record>],
    ) {
        let has_work = records.iter().any(Option::is_none);
        let past = self.past.receipt.filter(|_| has_work);
        let past = past.map(|(receipt, details)| self.compare(&receipt, &details, actions));
        let to_run = actions.iter_mut().zip(records);
        for (action, _) in to_run.filter(|(_, record)| record.is_none()) {
            let earlier = self.earlier(action);
            let mut reasons = Vec::new();
            if let (Some((before, shared)), Some(earlier)) = (&past, earlier) {
                let mut own = action.ingredients(round, self, earlier.reads.as_ref());
                own.settle();
                let own = own
                    .changes_from(before)
                    .filter(|reason| !shared.contains(reason));
                reasons.extend(own.chain(shared.iter().cloned()).take(MOST_REASONS));
            }
            if reasons.is_empty() {
                reasons.push(self.other_reason(round, earlier).to_owned());
            }
            action.reasons = reasons;
        }
    }

    /// The ingredients of the last keys, and the changes since that concern every action.
    fn compare<'r>(
        &self,
        receipt: &Receipt<'r>,
        details: &Details<'r>,
        actions: &[Action],
    ) -> (Ingredients<'r>, Vec<String>) {
        let sources = details.sources.unpack::<Sources>().files;
        let before = last_ingredients(receipt, details, sources.len());
        let mut shared = self.ingredients.clone();
        self.always_keyed()
            .for_each(|input| input.add_to(&mut shared));
        shared.settle();

        // Only the names count here. The loss of what one action alone read explains nothing.
        let mut remaining = self.everything(actions);
        let unshared = sources.iter().filter(|source| !source.uses.shared);
        for source in self.sources.files.iter().chain(unshared) {
            remaining.add(IngredientKind::File, &*source.path, Digest::default());
        }
        for file in self
            .past
            .records
            .iter()
            .filter_map(|record| record.file.as_deref())
        {
            remaining.add(IngredientKind::Dependency, file, Digest::default());
        }
        for (path, _) in receipt.files.skip(sources.len()) {
            remaining.add(
                IngredientKind::System,
                path.to_string_lossy(),
                Digest::default(),
            );
        }
        remaining.settle();

        let changes = shared
            .changes_from(&before)
            .chain(remaining.removals_from(&before));
        let changes = changes.take(MOST_REASONS).collect();
        (before, changes)
    }

    /// The ingredients of all its keys, but for files on disk.
    pub(crate) fn everything<'s>(&'s self, actions: &'s [Action]) -> Ingredients<'s> {
        let mut all = self.ingredients.clone();
        let inputs = self
            .shared
            .iter()
            .chain(actions.iter().flat_map(|action| &action.own));
        inputs
            .filter(|input| matches!(input.origin, Origin::Output(_)))
            .for_each(|input| input.add_to(&mut all));
        all.settle();
        all
    }

    fn other_reason(&self, round: &Round<'_>, earlier: Option<&Record>) -> &'static str {
        match earlier {
            _ if self.head.kind == Kind::Task => "a task always runs",
            _ if self.target.recipe.unconfined => "`sandbox #false` is never cached",
            _ if self.target.recipe.cache == Some(false) => "it says `cache #false`",
            _ if !self.is_cacheable() => {
                "a test that needs a resource is cached only with `cache #true`"
            }
            _ if !self.may_be_cached(round) => "it was asked to run again",
            None => "it has not run in this checkout",
            Some(earlier) => match earlier.verdict {
                Verdict::Failed => "it failed last time",
                Verdict::Flaky => "it passed only on a retry last time",
                Verdict::Cancelled | Verdict::Skipped => "it did not finish last time",
                Verdict::Passed if earlier.reusable => "its result has left the cache",
                Verdict::Passed => "its last result could not be kept",
            },
        }
    }
}

/// Those of all of a target's last keys. The first `sources` of the receipt's files are sources.
fn last_ingredients<'r>(
    receipt: &Receipt<'r>,
    details: &Details<'r>,
    sources: usize,
) -> Ingredients<'r> {
    let Basis {
        digests,
        mut ingredients,
    } = details.basis.unpack();
    let kinds =
        iter::repeat_n(IngredientKind::File, sources).chain(iter::repeat(IngredientKind::System));
    for (((path, _), digest), kind) in receipt.files.zip(digests).zip(kinds) {
        ingredients.add(kind, path.to_string_lossy(), digest);
    }
    ingredients.settle();
    ingredients
}
