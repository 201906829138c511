//! An action's key, and the result that is known for it.

use super::{RecordedResult, ResolvedTarget};
use crate::cache::Miss;
use crate::context::Context;
use crate::state::{LogPlace, OutputFile, Record};
use crate::tools::values_of;
use crate::tracing::can_trace;
use crate::{ActionName, Verdict, withdrawn};
use graph_action::{Action, ActionError, ActionSpec, Program, RunOptions};
use graph_cache::store::{Entry, Output};
use graph_cache::{Digest, Stamp};
use graph_exec::{Access, Base, Hit, HostView, States, Trace, ages_state, input_state};
use graph_kdl::console::{ConsoleSpec, Device};
use graph_kdl::{Body, Kind, Placeholder};
use graph_plan::layout::join;
use graph_plan::{KeyInputKind, KeyInputs, has_placeholder};
use graph_process::masked;
use std::ops::Deref;

/// An action, with what the build knows of it.
pub(crate) struct Keyed {
    action: Action,
    /// Among its target's actions.
    pub position: usize,
    /// The digest of its commands, and of all else that is known before it runs.
    pub command: Digest,
    /// Why it has to run.
    pub reasons: Vec<String>,
    pub is_untraceable: bool,
}

impl Deref for Keyed {
    type Target = Action;

    fn deref(&self) -> &Action {
        &self.action
    }
}

impl<'a> ResolvedTarget<'a> {
    pub(super) fn gather_key_inputs(
        &self,
        context: &Context<'_>,
    ) -> Result<KeyInputs<'a>, ActionError> {
        let (host, recipe, mut all) = (context.host, self.recipe(), KeyInputs::default());
        if let Body::Fetch(fetch) = &recipe.body {
            // The address is left out, so a new mirror downloads nothing.
            let download = (
                "fetch 3",
                &fetch.checksum,
                fetch.unpack,
                graph_fetch::file_name(fetch),
            );
            all.add(KeyInputKind::Setting, "hash", Digest::of_value(&download));
            for file in self.resolver.shared.iter() {
                all.add(KeyInputKind::File, file.path.clone(), file.content.digest());
            }
            return Ok(all);
        }
        all = KeyInputs::declared(&self.resolver.target, &self.resolver.template.sources);
        let toolchain = self.toolchain(context)?;
        for (name, value) in &toolchain.env {
            all.add(
                KeyInputKind::Environment,
                name.clone(),
                Digest::of(host.portable(value)),
            );
        }
        for (name, value) in values_of(&self.tools.request().secrets) {
            // A key that others see says only that it is set.
            all.add(
                KeyInputKind::Environment,
                name,
                Digest::of_value(&self.is_private.then_some(value)),
            );
        }
        for path in toolchain.in_checkout(&host.location) {
            all.add(KeyInputKind::Tool, path, Digest::default());
        }
        // These start by their own paths, so no look on `PATH` is traced.
        let started = self
            .tools
            .request()
            .tools
            .iter()
            .map(|it| &*it.name)
            .filter(|it| !it.contains('/'));
        let is_started = |name: &&str| graph_plan::starts(recipe, name);
        let shells = recipe
            .steps()
            .iter()
            .any(|it| matches!(it, graph_kdl::Step::Sh(_)))
            .then_some(["sh", "bash"]);
        for name in started.filter(is_started).chain(
            shells
                .into_iter()
                .flatten()
                .filter(|it| toolchain.links.contains_key(*it)),
        ) {
            let program = toolchain.links.get(name).map(|it| host.portable(it));
            all.add(
                KeyInputKind::Tool,
                name.to_owned(),
                Digest::of_value(&program),
            );
        }
        // The commands hold these names anyway. Here they explain a change.
        for input in self
            .resolver
            .shared
            .iter()
            .filter(|it| it.listed)
            .filter(|_| has_placeholder(recipe, &Placeholder::Inputs))
        {
            all.add(KeyInputKind::File, input.path.clone(), Digest::default());
        }
        Ok(all)
    }

    pub(crate) fn toolchain(
        &self,
        context: &Context<'_>,
    ) -> Result<&graph_exec::Toolchain, ActionError> {
        self.tools.toolchain(
            context.host,
            !context.request.dry_run && self.head.kind != Kind::Task,
        )
    }

    /// The host as one of its actions finds it.
    pub(crate) fn view<'v>(
        &'v self,
        context: &'v Context<'_>,
        spec: &'v ActionSpec,
    ) -> Result<HostView<'v>, ActionError> {
        Ok(HostView {
            host: context.host,
            toolchain: self.toolchain(context)?,
            spec,
        })
    }

    pub(crate) fn run_options<'o>(&self, context: &'o Context<'_>) -> RunOptions<'o> {
        RunOptions {
            arguments: context.arguments_for(self.id),
            share: context.share_of(self.id),
            ..RunOptions::default()
        }
    }

    pub(crate) fn actions(&self, context: &Context<'_>) -> Result<Vec<Keyed>, ActionError> {
        let keyed = |(position, action): (usize, Action)| {
            let ActionSpec {
                commands,
                cwd,
                env,
                outputs,
                ..
            } = &action.spec;
            let folders = (cwd, outputs, action.spec.levels_copied());
            let command = match commands.first().map(|it| &it.program) {
                Some(Program::Fetch(_)) => self.base,
                _ => Digest::of_value(&(self.base, &action.file, commands, env, folders)),
            };
            Keyed {
                action,
                position,
                command,
                reasons: Vec::new(),
                is_untraceable: false,
            }
        };
        Ok(self
            .resolver
            .actions(self.run_options(context))?
            .into_iter()
            .enumerate()
            .map(keyed)
            .collect())
    }

    pub(crate) fn name<'s>(&'s self, action: &'s Action) -> ActionName<'s> {
        ActionName {
            file: action.file.as_deref(),
            ..ActionName::of_target(self.head)
        }
    }

    /// Whether a result may be stored and used again.
    pub(crate) fn is_cacheable(&self) -> bool {
        let by_default = self.head.kind != Kind::Test || !self.uses_hardware();
        self.head.kind != Kind::Task
            && !self.has_arguments
            && !self.recipe().unconfined
            && self.recipe().cache.unwrap_or(by_default)
    }

    /// Whether the cache may answer for its actions in this build.
    pub(crate) fn may_be_cached(&self, context: &Context<'_>) -> bool {
        self.is_cacheable() && !context.request.force.applies_to(self.head.kind)
    }

    /// Whether its results mean anything on another machine, and may be seen there.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_cacheable() && !self.is_private && !self.uses_hardware()
    }

    /// No key holds the state of a board, or of whatever is at the other end of a serial line.
    fn uses_hardware(&self) -> bool {
        let is_serial = |it: &ConsoleSpec| matches!(it.device, Device::Serial(_));
        !self.recipe().needs.is_empty()
            || matches!(&self.recipe().body, Body::Console(it) if it.consoles.iter().any(is_serial))
    }

    /// A test that has failed here may not be able to take the server's pass away.
    pub(crate) fn has_failed(&self, context: &Context<'_>, action: &Keyed) -> bool {
        let is_failure = |it: &Record| matches!(it.verdict, Verdict::Failed | Verdict::Flaky);
        self.head.kind == Kind::Test
            && (self.earlier(action).is_some_and(is_failure)
                || withdrawn::contains(context.caches.of(self.is_private).store, &action.command))
    }

    /// Whether the server may know its actions, or may run them.
    pub(super) fn may_use_server(&self, context: &Context<'_>) -> bool {
        let may_help =
            self.is_shared() && self.may_be_cached(context) || self.tools.workers.is_some();
        context
            .remote
            .is_some_and(|client| may_help && client.is_up())
    }

    /// The present state of an access that is not the host's.
    pub(crate) fn state_of(
        &self,
        context: &Context<'_>,
        spec: &ActionSpec,
        access: &Access,
    ) -> Digest {
        let location = &context.host.location;
        match access {
            Access::Path(_, path, how) => input_state(&spec.inputs, path, *how),
            Access::InputNames => {
                Digest::of_value(&Vec::from_iter(spec.inputs.iter().map(|it| &it.path)))
            }
            Access::InputAges => ages_state(&spec.inputs),
            Access::Location(Base::Home) => Digest::of(&context.host.home),
            Access::Location(Base::Tools) => {
                Digest::of_value(&self.toolchain(context).ok().map(|it| &it.folder))
            }
            Access::Location(_) | Access::RootName => {
                Digest::of_value(&(&location.root, &location.linked_out))
            }
            Access::TracingRefused => Digest::of_value(&can_trace().ok()),
            Access::Workers => Digest::of_value(&self.tools.workers),
            Access::Sought(path) => Digest::of_value(&self.hidden_at(context, spec, path)),
            _ => Digest::default(),
        }
    }

    pub(crate) fn with_states<T>(
        &self,
        context: &Context<'_>,
        spec: &ActionSpec,
        with: impl FnOnce(&mut States<'_>) -> T,
    ) -> Option<T> {
        Some(with(&mut States {
            host: self.view(context, spec).ok()?,
            own: &mut |access| self.state_of(context, spec, access),
        }))
    }

    /// How the action for the same file ended last time.
    pub(crate) fn earlier(&self, action: &Action) -> Option<&Record> {
        let records = &self.past.records;
        Some(
            &records[records
                .binary_search_by(|record| record.file.cmp(&action.file))
                .ok()?],
        )
    }

    /// Its result from the last build, or else from the store.
    pub(super) fn look_up(
        &self,
        context: &Context<'_>,
        action: &Keyed,
    ) -> Result<RecordedResult, Miss> {
        let earlier = self
            .earlier(action)
            .filter(|it| it.command == action.command);
        let may_be_cached = self.may_be_cached(context);
        let cache = context.caches.of(self.is_private);
        let stands = |it: &Record| {
            self.past.host_holds
                || self.head.kind != Kind::Test
                || !withdrawn::contains(cache.store, &it.key)
        };
        let may_reuse = |it: &&Record| {
            it.verdict.is_pass()
                && (self.past.may_reuse_anything || it.reusable && may_be_cached && stands(it))
        };
        let uploads = self.is_shared() && context.remote.is_some_and(|it| it.writes);
        let found = self.with_states(context, &action.spec, |states| {
            if let Some(record) = earlier.filter(may_reuse)
                && record
                    .accesses
                    .iter()
                    .all(|(access, state)| (states.own)(access) == *state)
            {
                let host = (!self.past.host_holds || uploads)
                    .then(|| context.caches.unchanged_trace(&record.host, states.host));
                if !matches!(host, Some(None)) {
                    return Ok(RecordedResult {
                        record: record.clone(),
                        host: host.flatten(),
                    });
                }
            }
            let hit = if may_be_cached {
                cache.find(&action.command, states)
            } else {
                Err(Miss::default())
            };
            hit.map(|hit| self.result_of(action, hit))
        });
        let mut found = found.unwrap_or(Err(Miss::default()));
        match &mut found {
            Ok(RecordedResult {
                record,
                host: Some(host),
            }) if uploads && record.reusable => {
                cache.share(
                    &action.command,
                    &Trace {
                        own: record.accesses.clone(),
                        host: host.clone(),
                    },
                    false,
                );
            }
            Ok(_) => {}
            Err(miss) => {
                miss.is_untraceable |= earlier
                    .is_some_and(|it| it.accesses.iter().any(|it| it.0 == Access::Untraceable))
            }
        }
        found
    }

    /// The record of an action that has no result yet.
    pub(crate) fn blank_record(&self, action: &Keyed) -> Record {
        let (file, out) = (action.file.clone(), action.spec.outputs.folder.clone());
        Record {
            masked_file: (file.as_deref().map(masked))
                .filter(|it| Some(&**it) != file.as_deref())
                .map(Into::into),
            file,
            out,
            command: action.command,
            key: action.command,
            ..Record::default()
        }
    }

    /// For a stored result, whose outputs are not on disk yet.
    pub(crate) fn result_of(&self, action: &Keyed, Hit { trace, entry }: Hit) -> RecordedResult {
        let Entry {
            key,
            duration,
            log,
            outputs,
            ..
        } = entry;
        let file = |Output { path, content }| OutputFile {
            output: Output {
                path: join(&action.spec.outputs.folder, &path),
                content,
            },
            stamp: Stamp::ABSENT,
        };
        let record = Record {
            accesses: trace.own,
            host: trace.host.state,
            key,
            verdict: Verdict::Passed,
            reusable: true,
            duration,
            outputs: outputs.into_iter().map(file).collect(),
            log: if log.is_some() {
                LogPlace::Store
            } else {
                LogPlace::Nowhere
            },
            ..self.blank_record(action)
        };
        RecordedResult {
            record,
            host: Some(trace.host),
        }
    }
}
