//! Gathers a target's results, and saves its new state.

use super::{ResolvedTarget, abandon};
use crate::checkout::log_path;
use crate::context::Context;
use crate::outputs::{Check, FolderAccess, stamps, tidy};
use crate::schedule::{JobReport, ReadyTarget, TargetEnding};
use crate::state::{Details, LogPlace, Record, TargetState};
use crate::{Status, Tally, Verdict};
use graph_action::{ActionError, ErrorContext as _};
use graph_cache::{Digest, Hasher, Packed, Stamps, encode};
use graph_exec::HostTrace;
use graph_plan::layout::{OUT, beneath};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// An action's result.
pub(crate) struct RecordedResult {
    pub record: Record,
    /// `None` if the stamps that its target had saved still vouch for that.
    pub host: Option<Arc<HostTrace>>,
}

/// A resolved target, and the results that it has so far.
pub(crate) struct PendingResults<'a> {
    pub target: ResolvedTarget<'a>,
    /// The user has heard that one of its actions was denied a file.
    pub has_warned: AtomicBool,
    deps: Digest,
    state: Mutex<ResultsSoFar<'a>>,
}

#[derive(Default)]
struct ResultsSoFar<'a> {
    found: Vec<Option<RecordedResult>>,
    missing: usize,
    tally: Tally,
    /// How many of its actions ran on this machine, in this pass.
    ran_here: usize,
    lost_input: bool,
    turn: Option<FolderAccess<'a>>,
}

impl<'a> PendingResults<'a> {
    pub(crate) fn new(
        target: ResolvedTarget<'a>,
        ready: &ReadyTarget,
        turn: FolderAccess<'a>,
        found: Vec<Option<RecordedResult>>,
    ) -> Self {
        let earlier = ready.made_earlier.unwrap_or_default();
        let tally = Tally {
            passed: 0,
            flaky: 0,
            ..earlier
        };
        let missing = found.iter().filter(|it| it.is_none()).count();
        let state = ResultsSoFar {
            found,
            missing,
            tally,
            turn: Some(turn),
            ..ResultsSoFar::default()
        };
        Self {
            target,
            has_warned: AtomicBool::new(false),
            deps: ready.deps,
            state: Mutex::new(state),
        }
    }

    /// Takes one action's result, and closes the target after the last.
    pub(crate) fn add<A>(
        &self,
        context: &Context<'a>,
        position: usize,
        recorded: RecordedResult,
        executed: bool,
        error: Option<&ActionError>,
    ) -> JobReport<A> {
        let mut state = self.state.lock();
        let [calls_executed, calls_cached] = recorded.record.call_counts;
        state.tally.executed += u32::from(executed);
        state.tally.calls_executed += calls_executed;
        state.tally.calls_cached += calls_cached;
        state.ran_here += usize::from(executed && self.target.tools.workers.is_none());
        match error {
            Some(ActionError::LostInput) => state.lost_input = true,
            Some(error @ (ActionError::Failed(_) | ActionError::Infrastructure(_))) => {
                state.tally.fail(error)
            }
            Some(ActionError::Cancelled) | None => {}
        }
        state.found[position] = Some(recorded);
        state.missing -= 1;
        let is_last = state.missing == 0;
        drop(state);
        if is_last {
            self.close(context)
        } else {
            JobReport::Nothing
        }
    }

    pub(super) fn close<A>(&self, context: &Context<'a>) -> JobReport<A> {
        let id = self.target.id;
        self.try_close(context).map_or_else(
            |error| abandon(context, id, &error),
            |ending| JobReport::Ended(id, ending),
        )
    }

    fn try_close(&self, context: &Context<'a>) -> Result<TargetEnding, ActionError> {
        let target = &self.target;
        let ResultsSoFar {
            found,
            mut tally,
            ran_here,
            lost_input,
            turn,
            ..
        } = std::mem::take(&mut *self.state.lock());
        let (mut records, traces): (Vec<_>, Vec<_>) = found
            .into_iter()
            .flatten()
            .map(|it| (it.record, it.host))
            .unzip();
        let count = |is_it: &dyn Fn(Verdict) -> bool| {
            records.iter().filter(|it| is_it(it.verdict)).count() as u32
        };
        (tally.passed, tally.flaky) = (count(&Verdict::is_pass), count(&|it| it == Verdict::Flaky));
        let (passed, cancelled) = (
            tally.passed as usize == records.len(),
            count(&|it| it == Verdict::Cancelled) > 0,
        );
        if passed && ran_here > 0 && target.recipe().each.is_some() && target.head.has_outputs {
            self.remove_strays(context, &mut records)?;
        }
        self.remove_old_logs(context, &records);
        let state = self.save(context, &records, traces);
        let is_wanted = context.wanted[target.id];
        context.finished.publish(
            target.id,
            state,
            passed && (is_wanted || ran_here > 0 && ran_here == records.len()),
        );
        drop(turn);
        if passed && is_wanted && !context.request.dry_run {
            context.finished.materialize_linked(target.id)?;
        }
        let status = match () {
            () if tally.failed > 0 => Some(Status::Failed),
            () if cancelled => Some(Status::Cancelled),
            () => passed.then_some(if tally.executed > 0 {
                Status::Built
            } else {
                Status::Cached
            }),
        };
        Ok(TargetEnding {
            status,
            tally,
            result: *state.result,
            lost_input: lost_input && status.is_none(),
        })
    }

    /// In a folder that several actions share, a file that none declares belongs to no result.
    fn remove_strays(
        &self,
        context: &Context<'_>,
        records: &mut [Record],
    ) -> Result<(), ActionError> {
        let (folder, label) = (&self.target.resolver.folder, self.target.head.label);
        let tidied = tidy(
            &context.host.root,
            folder,
            records.iter_mut(),
            Check::Stamps,
        )
        .cannot(format_args!("check `{folder}`"))?;
        let removed = FxHashSet::from_iter(&tidied.removed);
        let made = records.iter().filter(|it| it.ran_in == Some(context.began));
        let mut outputs = made.flat_map(|it| &it.outputs).map(|it| &it.output.path);
        if let Some(path) = outputs.find(|it| removed.contains(it)) {
            context.warn(&format!(
                "another action of {label} wrote `{path}`: have each write only its own `outputs`"
            ));
            // The next pass takes it from the cache.
            return Err(ActionError::LostInput);
        }
        if let Some(stray) = tidied.removed.first().filter(|_| {
            let recipe = self.target.recipe();
            !recipe.outputs.is_empty() || !recipe.optional_outputs.is_empty()
        }) {
            context.warn(&format!(
                "removed `{stray}`: {label} wrote it, but its `outputs` do not name it"
            ));
        }
        Ok(())
    }

    /// Those in the checkout that no new record names.
    fn remove_old_logs(&self, context: &Context<'_>, records: &[Record]) {
        let is_here = |record: &&Record| record.log == LogPlace::Checkout;
        let kept: FxHashSet<_> = records.iter().filter(is_here).map(|new| new.key).collect();
        for old in self.target.past.records.iter().filter(is_here) {
            if !kept.contains(&old.key) && !context.request.dry_run {
                _ = fs::remove_file(log_path(&context.host.root, &old.key));
            }
        }
    }

    fn save(
        &self,
        context: &Context<'a>,
        records: &[Record],
        traces: Vec<Option<Arc<HostTrace>>>,
    ) -> TargetState<'a> {
        let (target, folder) = (&self.target, &self.target.resolver.folder);
        let (outputs, secrets) = (
            records
                .iter()
                .flat_map(|it| &it.outputs)
                .map(|it| &it.output),
            target.secret_names.join(" "),
        );
        let mut result = Hasher::default();
        result
            .field(target.head.label)
            .field([u8::from(target.is_private)])
            .field(&secrets);
        outputs
            .clone()
            .for_each(|it| _ = result.field(&it.path).digest(&it.content.digest()));
        let (result, old) = (result.finish(), target.past.state.map(|(state, _)| state));

        let earlier = old
            .filter(|_| traces.iter().any(Option::is_none))
            .map(|it| it.host);
        let mut traces = Vec::from_iter(traces.into_iter().flatten());
        traces.sort_unstable_by_key(|it| it.state);
        traces.dedup_by_key(|it| it.state);
        traces.iter().for_each(|it| context.caches.save_trace(it));
        let host = context.caches.save_stamps(earlier, &traces);

        // Where nothing changed, the stamps that vouched for the outputs still can.
        let unchanged = old
            .filter(|old| *old.result == result)
            .map(|old| Stamps::from(old.outputs));
        let (stamped, files) = (
            unchanged.unwrap_or_else(|| stamps(folder, None, records)),
            target.files.stamps(),
        );
        let mut ends = outputs.filter_map(|it| context.host.location.link_end(it));
        let details = Details {
            template: Packed(&encode(&target.resolver.template)),
            contents: Packed(&encode(&target.files.contents())),
            key_inputs: Packed(&encode(&target.key_inputs)),
            records: Packed(&encode(records)),
        };
        TargetState::save(context.database, target.head.label, &details, |details| {
            TargetState {
                definition: target.head.definition,
                request: Packed(&target.request),
                tools: &target.tools.digest,
                deps: &self.deps,
                result: &result,
                host: &host,
                reusable: target.is_cacheable()
                    && context.share_of(target.id).is_none()
                    && records.iter().all(Record::stands_with_its_stamps),
                links_out: ends.any(|end| {
                    beneath(OUT, &end).is_some() && !Path::new(&end).starts_with(folder)
                }),
                is_private: target.is_private,
                secrets: &secrets,
                actions: records.len() as u32,
                longest: records
                    .iter()
                    .map(|record| record.duration)
                    .max()
                    .unwrap_or_default(),
                total: records.iter().map(|record| record.duration).sum(),
                seen: target.seen.list(),
                files: files.list(),
                outputs: stamped.list(),
                details,
            }
        })
    }
}
