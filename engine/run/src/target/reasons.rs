//! Why an action has to run: the difference between its key's ingredients and the last ones.

use super::{Opened, Origin};
use crate::Verdict;
use crate::action::{Action, Narrowing};
use crate::receipt::{Basis, Record};
use crate::round::Round;
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::{IngredientKind, Ingredients, Sources};
use rustc_hash::FxHashSet;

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
        let mut to_run = actions
            .iter()
            .zip(records)
            .filter(|(_, record)| record.is_none())
            .peekable();
        let before = self
            .past
            .receipt
            .filter(|_| to_run.peek().is_some())
            .map(|receipt| {
                let Basis {
                    digests,
                    mut ingredients,
                } = receipt.basis.unpack();
                let sources = receipt.sources.unpack::<Sources>().files;
                for (position, ((path, _), digest)) in receipt.files.zip(digests).enumerate() {
                    let kind = if position < sources.len() {
                        IngredientKind::File
                    } else {
                        IngredientKind::System
                    };
                    ingredients.add(kind, path.to_string_lossy(), digest);
                }
                ingredients.settle();
                // What concerns only another action explains nothing.
                let own: FxHashSet<&str> = self
                    .past
                    .records
                    .iter()
                    .filter_map(|record| record.file.as_deref())
                    .collect();
                let mut now = self.everything(actions);
                sources
                    .iter()
                    .filter(|source| !source.uses.shared)
                    .for_each(|source| {
                        now.add(IngredientKind::File, &*source.path, Digest::default())
                    });
                own.iter()
                    .for_each(|file| now.add(IngredientKind::Dependency, *file, Digest::default()));
                self.sources.files.iter().for_each(|source| {
                    now.add(IngredientKind::File, &*source.path, Digest::default())
                });
                receipt.files.skip(sources.len()).for_each(|(path, _)| {
                    now.add(
                        IngredientKind::System,
                        path.to_string_lossy(),
                        Digest::default(),
                    )
                });
                now.settle();
                let removed: Vec<String> =
                    now.removals_from(&ingredients).take(MOST_REASONS).collect();
                (ingredients, removed)
            });
        for (action, _) in actions
            .iter_mut()
            .zip(records)
            .filter(|(_, record)| record.is_none())
        {
            let (Some((before, removed)), Some(earlier)) = (&before, self.earlier(action)) else {
                action.reasons = vec![self.other_reason(round, None).to_owned()];
                continue;
            };
            let mut now = action.ingredients(round, self, earlier.reads.as_ref());
            now.0.extend(self.ingredients.0.iter().cloned());
            let keyed = self
                .shared
                .iter()
                .filter(|input| self.narrowing.is_none() || !Narrowing::may_drop(input));
            keyed.for_each(|input| now.add(input.kind(), &*input.path, input.digest));
            now.settle();
            let mut reasons: Vec<String> = now
                .changes_from(before)
                .chain(removed.iter().cloned())
                .take(MOST_REASONS)
                .collect();
            if reasons.is_empty() {
                reasons.push(self.other_reason(round, Some(earlier)).to_owned());
            }
            action.reasons = reasons;
        }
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
            .for_each(|input| all.add(input.kind(), &*input.path, input.digest));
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
