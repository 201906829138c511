//! What is kept of an action that has run.

use super::hints;
use super::run::Run;
use crate::checkout::log_path;
use crate::history::save_compiles;
use crate::schedule::JobReport;
use crate::state::{LogPlace, OutputFile, Record};
use crate::target::{Pending, RecordedResult};
use crate::{Event, Verdict, withdrawn};
use graph_action::{ActionError, ErrorContext as _};
use graph_cache::parallel;
use graph_cache::store::{Entry, Output};
use graph_exec::{Access, ActionResult, Base, Denial, Hit, Trace, Uncacheable, Use, Used, outputs};
use graph_kdl::Kind;
use graph_plan::layout::join;
use graph_process::masked;
use std::fs::{self, File};
use std::io;
use std::sync::atomic::Ordering;

/// `graph why` names this many of the calls that ran.
const MOST_CALLS: usize = 20;

impl<'a> Run<'_, 'a> {
    /// Records how it ended, which is `None` if it was not tried, and tells the renderers.
    pub(super) fn conclude(self, result: Option<ActionResult>) -> JobReport<Pending<'a>> {
        let (context, action) = (self.context, self.action);
        let blank = Record {
            reasons: Vec::from_iter(action.reasons.iter().map(|it| masked(it).into_owned())),
            ran_in: Some(context.began),
            ..self.target.blank_record(action)
        };
        let mut recorded = RecordedResult {
            record: blank,
            host: Some(Default::default()),
        };
        let (mut executed, mut error) = (false, None);
        if let Some(ActionResult {
            outcome,
            duration,
            mut used,
            remote,
        }) = result
        {
            let denied = std::mem::take(&mut used.denied);
            (executed, recorded.record.duration) =
                (duration.is_some(), duration.unwrap_or_default());
            if used.own.contains(&Access::Untraceable) {
                recorded.record.accesses = vec![(Access::Untraceable, Default::default())];
            }
            let outcome =
                outcome.and_then(|()| self.target.check_saw_all(context, &action.spec, &used.own));
            let kept = match (outcome, remote) {
                (Ok(()), None) => self.keep(used, &mut recorded),
                (Ok(()), Some(entry)) => self.keep_remote(used, entry, &mut recorded),
                // What a failed test leaves shows why it failed.
                (Err(error), entry) => {
                    entry
                        .into_iter()
                        .for_each(|mut entry| _ = self.bring_home(&mut entry));
                    Err(error)
                }
            };
            error = kept.err().map(|error| hints::blame(&self, error));
            self.count_calls(&mut recorded.record);
            self.report(&mut recorded.record, executed, error.as_ref(), &denied);
        }
        let results = &self.pending.results;
        drop(self);
        results.add(context, action.position, recorded, executed, error.as_ref())
    }

    fn trace(&self, mut used: Used, embedded_bases: impl IntoIterator<Item = Base>) -> Trace {
        let spec = &self.action.spec;
        if used.may_have_read_any_input || !spec.policy.confined {
            used.own.extend(
                spec.inputs
                    .iter()
                    .map(|it| Access::Path(Base::Work, it.path.clone(), Use::Read)),
            );
            used.own.push(Access::InputNames);
            used.own
                .extend(spec.policy.writable_inputs.then_some(Access::InputAges));
        }
        used.own
            .extend(embedded_bases.into_iter().map(Access::Location));
        used.own.sort_unstable();
        used.own.dedup();
        let own = used
            .own
            .into_iter()
            .map(|access| (self.target.state_of(self.context, spec, &access), access));
        Trace {
            own: own.map(|(state, access)| (access, state)).collect(),
            host: used.host,
        }
    }

    /// Takes the outputs, and stores them if they can be trusted to follow from the key.
    fn keep(&self, mut used: Used, recorded: &mut RecordedResult) -> Result<(), ActionError> {
        let (context, target, action) = (self.context, self.target, self.action);
        let (folder, record) = (&action.spec.outputs.folder, &mut recorded.record);
        let view = target.view(context, &action.spec)?;
        let capture = (!folder.is_empty()).then(|| outputs::capture(view));
        let (captured, embedded_bases) = capture.transpose()?.unwrap_or_default();
        let uncacheable = used.uncacheable.take();
        let trace = self.trace(used, embedded_bases);
        let file = |(it, &stamp): (&Output, _)| OutputFile {
            output: Output {
                path: join(folder, &it.path),
                content: it.content.clone(),
            },
            stamp,
        };
        record.outputs = captured
            .outputs
            .iter()
            .zip(&captured.stamps)
            .map(file)
            .collect();
        (record.key, record.host) = (trace.key(&action.command), trace.host.state);
        record.verdict = if self.retries > 0 {
            Verdict::Flaky
        } else {
            Verdict::Passed
        };
        if self.retries == 0 && target.is_cacheable() {
            let edited = || self.edited_input(&trace).map(Uncacheable::Changed);
            if let Some(why) = uncacheable.or_else(edited) {
                context.warn(&format!("{} is not cached: {why}", target.name(action)));
            } else {
                let cache = context.caches.of(target.is_private);
                let (store, log) = (cache.store, &self.heard.log);
                let put = store.put(
                    &record.key,
                    &captured,
                    &context.host.root.join(folder),
                    log,
                    record.duration,
                );
                let put = put.and_then(|()| cache.add(&action.command, &trace));
                put.cannot(format_args!(
                    "write to the cache `{}`",
                    store.dir().display()
                ))?;
                save_compiles(
                    store,
                    &record.key,
                    &context.host.location.root,
                    &action.spec,
                    &self.heard.calls,
                );
                target
                    .is_shared()
                    .then(|| cache.share(&action.command, &trace, true));
                record.reusable = true;
                record.log = if log.is_empty() || store.read_only() {
                    LogPlace::Nowhere
                } else {
                    LogPlace::Store
                };
            }
        }
        (record.accesses, recorded.host) = (trace.own, Some(trace.host));
        Ok(())
    }

    /// An input that it used, and that is no longer what entered its key.
    fn edited_input(&self, trace: &Trace) -> Option<String> {
        let (inputs, mut used) = (&self.action.spec.inputs, Vec::new());
        for (access, _) in &trace.own {
            if let Access::Path(_, path, how) = access {
                used.extend(graph_exec::inputs_behind(inputs, path, *how));
            }
        }
        used.sort_unstable_by_key(|it| std::ptr::from_ref(*it));
        used.dedup_by_key(|it| std::ptr::from_ref(*it));
        let is_edited = |input: &&graph_action::Input| {
            !self
                .target
                .is_unchanged(self.context.host, &self.held, input)
        };
        let edited = parallel::map(&used, 2048, |input| {
            is_edited(input).then(|| input.real_path().to_owned())
        });
        edited.into_iter().flatten().next()
    }

    /// As [`Self::keep`]. Outputs stay on the server unless they are wanted, or cannot be stored.
    fn keep_remote(
        &self,
        mut used: Used,
        mut entry: Entry,
        recorded: &mut RecordedResult,
    ) -> Result<(), ActionError> {
        let (context, target, action) = (self.context, self.target, self.action);
        let view = target.view(context, &action.spec)?;
        let here = view.evaluate(used.host.accesses.iter().map(|it| it.0.clone()).collect());
        // Where the worker's files differ from this machine's, the result stands for the workers alone.
        let agrees = here.state == used.host.state && !used.own.contains(&Access::Workers);
        used.host = if agrees {
            here.into()
        } else {
            Default::default()
        };
        used.own.extend((!agrees).then_some(Access::Workers));
        let (trace, cache) = (self.trace(used, []), context.caches.of(false));
        entry.key = trace.key(&action.command);
        let reusable = self.retries == 0 && target.is_cacheable();
        let store = |entry: &Entry| {
            reusable && cache.store.record(entry).is_ok() && !cache.store.read_only()
        };
        let mut is_stored = store(&entry) && cache.add(&action.command, &trace).is_ok();
        let is_home = context.wanted[target.id] || !is_stored;
        if is_home {
            self.bring_home(&mut entry).ok_or(ActionError::LostInput)?;
            is_stored = is_stored && store(&entry);
        }
        if is_stored && target.is_shared() && target.tools.workers.is_some_and(|it| it.is_confined)
        {
            cache.share(&action.command, &trace, true);
        }
        let RecordedResult { mut record, host } = target.result_of(action, Hit { trace, entry });
        record
            .outputs
            .iter_mut()
            .filter(|_| is_home)
            .for_each(|it| it.stamp = context.host.root.stamp(&*it.output.path));
        record.verdict = if self.retries > 0 {
            Verdict::Flaky
        } else {
            Verdict::Passed
        };
        (record.reusable, record.log) = (
            reusable,
            if is_stored {
                record.log
            } else {
                LogPlace::Nowhere
            },
        );
        (record.reasons, record.ran_in) = (action.reasons.clone(), Some(context.began));
        *recorded = RecordedResult { record, host };
        Ok(())
    }

    /// Downloads the outputs, and puts them on disk.
    fn bring_home(&self, entry: &mut Entry) -> Option<()> {
        let (client, root, outputs) = (
            self.context.remote?,
            &self.context.host.root,
            &self.action.spec.outputs,
        );
        client.wait(client.remote().download_all(entry)).ok()?;
        outputs::prepare(root, outputs).ok()?;
        self.context
            .caches
            .of(false)
            .store
            .restore(entry, &root.join(&outputs.folder))
            .ok()
    }

    fn count_calls(&self, record: &mut Record) {
        let counted = self.heard.calls.iter().filter(|it| it.counts);
        let ran = counted.clone().filter(|it| it.reason.is_some()).count();
        record.call_counts = [ran as u32, (counted.count() - ran) as u32];
        let mut ran = Vec::from_iter(self.heard.calls.iter().filter(|it| it.reason.is_some()));
        if ran.len() > MOST_CALLS {
            ran.sort_by_key(|it| std::cmp::Reverse(it.duration));
        }
        record.calls = (ran.into_iter().take(MOST_CALLS))
            .map(|it| crate::CallReport {
                compile: None,
                ..it.clone()
            })
            .collect();
    }

    fn report(
        &self,
        record: &mut Record,
        executed: bool,
        error: Option<&ActionError>,
        denied: &[Denial],
    ) {
        let (context, target, action) = (self.context, self.target, self.action);
        let (kind, log, mut hints) = (target.head.kind, &self.heard.log, Vec::new());
        if let Some(error) = error {
            (record.verdict, record.reusable) = (Verdict::of(error), false);
            if !executed && record.verdict != Verdict::Failed {
                return;
            }
            record.outputs.clear();
            record.message = Some(masked(error.message()).into_owned());
            if kind != Kind::Task && (kind != Kind::Test || *error == ActionError::Cancelled) {
                _ = outputs::clear(&context.host.root, &action.spec.outputs);
            }
            if record.verdict == Verdict::Failed || kind == Kind::Task {
                context.note_failure(kind);
                hints = hints::for_failure(context, denied);
            }
        } else if let Some(hint) = hints::for_pass(context, denied)
            && !self
                .pending
                .results
                .has_warned
                .swap(true, Ordering::Relaxed)
        {
            context.warn(&format!(
                "{} did without a file that it tried to read. {hint}",
                target.name(action)
            ));
        }
        if matches!(record.verdict, Verdict::Failed | Verdict::Flaky)
            && kind == Kind::Test
            && executed
        {
            // It had passed with this key, if it was made to run again.
            let cache = context.caches.of(target.is_private);
            target.with_states(context, &action.spec, |states| {
                let keys = cache.forget(&action.command, states);
                let command = keys.first().map(|_| &action.command);
                (keys.iter().chain(command)).for_each(|it| withdrawn::add(cache.store, it));
            });
        }
        if record.log == LogPlace::Nowhere && !log.is_empty() && self.save_log(record).is_ok() {
            record.log = LogPlace::Checkout;
        }
        let (verdict, duration, message) =
            (record.verdict, record.duration, record.message.as_deref());
        (context.sink)(&Event::Finished {
            action: target.name(action),
            verdict,
            duration,
            log,
            message,
            hints: &hints,
        });
    }

    fn save_log(&self, record: &Record) -> io::Result<()> {
        let path = log_path(&self.context.host.root, &record.key);
        path.parent().map(fs::create_dir_all).transpose()?;
        self.heard.log.write_to(&mut File::create(path)?)
    }
}
