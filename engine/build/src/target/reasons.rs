//! Why an action has to run: the difference between what its last key held and how that is now.

use super::{Keyed, RecordedResult, ResolvedTarget};
use crate::Verdict;
use crate::context::Context;
use crate::state::Record;
use graph_cache::Digest;
use graph_exec::Access;
use graph_kdl::Kind;
use graph_plan::KeyInputs;

/// A longer list explains no more.
const MOST_REASONS: usize = 8;

fn sentence(access: &Access, then: &Digest, now: &Digest) -> String {
    let is_absent =
        |state: &Digest| matches!(access, Access::Path(..)) && *state == Digest::default();
    match (is_absent(then), is_absent(now)) {
        (true, _) => format!("{access} was added"),
        (_, true) => format!("{access} was removed"),
        _ => format!("{access} changed"),
    }
}

impl ResolvedTarget<'_> {
    /// Gives each action that has no result the reasons why it has to run.
    pub(super) fn explain(
        &self,
        context: &Context<'_>,
        actions: &mut [Keyed],
        found: &[Option<RecordedResult>],
    ) {
        let past = self
            .past
            .state
            .filter(|_| found.iter().any(Option::is_none));
        let before: KeyInputs<'_> = past
            .map(|(_, details)| details.key_inputs.unpack())
            .unwrap_or_default();
        let changes = self
            .key_inputs
            .changes_from(&before)
            .chain(self.key_inputs.removals_from(&before));
        let declared = Vec::from_iter(changes.take(if past.is_some() { MOST_REASONS } else { 0 }));
        for (action, _) in actions
            .iter_mut()
            .zip(found)
            .filter(|(_, found)| found.is_none())
        {
            let earlier = self.earlier(action);
            let mut reasons = earlier
                .map(|it| self.changed_accesses(context, action, it))
                .unwrap_or_default();
            let others = Vec::from_iter(
                declared
                    .iter()
                    .filter(|it| earlier.is_some() && !reasons.contains(it))
                    .cloned(),
            );
            reasons.extend(others);
            reasons.truncate(MOST_REASONS);
            if reasons.is_empty() {
                reasons.push(self.other_reason(context, action, earlier).to_owned());
            }
            action.reasons = reasons;
        }
    }

    fn changed_accesses(
        &self,
        context: &Context<'_>,
        action: &Keyed,
        earlier: &Record,
    ) -> Vec<String> {
        let explain = |states: &mut graph_exec::States<'_>| {
            let own = earlier
                .accesses
                .iter()
                .map(|(access, then)| (access, then, (states.own)(access)));
            let mut reasons = Vec::from_iter(
                own.filter(|(_, then, now)| *then != now)
                    .take(MOST_REASONS)
                    .map(|(access, then, now)| sentence(access, then, &now)),
            );
            if !self.past.host_holds
                && let Some((then, now)) = context.caches.saved_trace(&earlier.host, states.host)
            {
                let pairs = then
                    .iter()
                    .zip(&now.accesses)
                    .filter(|(then, now)| then.0 == now.0 && then.1 != now.1);
                reasons.extend(
                    pairs
                        .take(MOST_REASONS)
                        .map(|(then, now)| sentence(&then.0, &then.1, &now.1)),
                );
            }
            reasons.dedup();
            reasons
        };
        self.with_states(context, &action.spec, explain)
            .unwrap_or_default()
    }

    fn other_reason(
        &self,
        context: &Context<'_>,
        action: &Keyed,
        earlier: Option<&Record>,
    ) -> &'static str {
        match earlier {
            _ if self.head.kind == Kind::Task => "a task always runs",
            _ if self.recipe().unconfined => "`sandbox #false` is never cached",
            _ if self.recipe().cache == Some(false) => "it says `cache #false`",
            _ if !self.is_cacheable() => {
                "a test of a resource or a serial line is cached only with `cache #true`"
            }
            _ if !self.may_be_cached(context) => "it was asked to run again",
            None => "it has not run in this checkout",
            Some(earlier) if earlier.command != action.command => {
                "the files that its command names changed"
            }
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
