//! The start of a program: whether it is a call, and whether the cache can answer it.

use super::tools::{self, Invocation, sharing_jobs};
use super::{Call, CallId, CallTool, Streams, times};
use crate::record::{Area, HostAccesses, Recorder, ThreadContext};
use crate::{Access, Base, CallCache, States, Use, ages_state};
use graph_action::layout::split;
use graph_cache::{Digest, Hasher};
use graph_process::soft_limits;
use graph_trace::{CommandLine, Start, Tid};
use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

/// Raised when an equal command no longer means an equal result, or when what is kept changes.
const VERSION: &str = "graph call 9";

impl Recorder<'_> {
    /// `program` is the path that it was started by, and its real one.
    pub(crate) fn start(
        &mut self,
        context: &mut ThreadContext,
        process: Tid,
        program: &[String; 2],
    ) -> Start {
        let around = self
            .calls
            .chain(context.call)
            .next()
            .map(|(_, call)| (call.invocation.tool, call.leader));
        context.tool = CallTool::of(program);
        context.only_probes_io_uring = tools::only_probes_io_uring(&program[1]);
        context.names_many_paths = self.names_many_paths(context.tool, &program[1]);
        context.is_under_own_program |=
            self.areas.of(&program[1]) != Area::Host && self.areas.of(&program[1]) != Area::Unkeyed;
        context.is_under_own_program |= !self.is_cargo_step;
        // A script or a program of the project's may have a compiler's name, and take other options.
        let is_own = || {
            self.areas.of(&program[1]) != Area::Host
                || fs::read_link(format!("/proc/{process}/exe")).is_ok_and(|it| it != *program[1])
        };
        // A Cargo that the plan does not know of may see no more than another program.
        let is_cargo = context.tool == CallTool::Cargo;
        if (is_cargo || context.tool.is_compiler_or_binutil()) && is_own()
            || is_cargo && self.job.spec.policy.cargo.is_none()
        {
            context.tool = CallTool::Other;
        }
        // Such as a wrapper that a compiler starts as its linker.
        let toolchain = self.areas.view.toolchain;
        if context.tool == CallTool::Other
            && around.is_some()
            && (split(&program[0]).0 == toolchain.folder
                || toolchain.links.values().any(|it| program.contains(it)))
        {
            self.calls.note_own_code(context.call);
        }
        // A compiler that starts another is a wrapper, with variables of its own.
        let is_wrapper = |call: &Call| {
            call.invocation.tool == CallTool::Cc && call.invocation.program != program[1]
        };
        if context.tool == CallTool::Cc && self.calls.chain(context.call).any(|it| is_wrapper(it.1))
        {
            self.calls.note_own_code(context.call);
        }
        context.is_in_test |= context.tool == CallTool::Other
            && self.job.spec.policy.cargo.is_some()
            && around.is_none_or(|it| !matches!(it.0, CallTool::BuildScript | CallTool::Configure))
            && matches!(
                self.areas.of(&program[1]),
                Area::Writable(Base::Cargo | Base::Temp)
            );
        match around {
            // All that a configure step starts is a part of it.
            Some((CallTool::Configure, _)) if context.tool == CallTool::Shell => {
                context.tool = CallTool::Configure
            }
            Some((CallTool::Configure, _)) if context.tool == CallTool::Configure => {
                context.tool = CallTool::Other
            }
            Some((tool, leader)) if tool != CallTool::BuildScript || leader == process => {
                let asks = |line: CommandLine| {
                    tools::asks_the_processor(&tools::spelt_out(
                        &format!("/proc/{process}/cwd"),
                        &line.args,
                    ))
                };
                if context.tool.is_compiler_or_binutil() && CommandLine::of(process).is_ok_and(asks)
                {
                    self.note_processor(context.call);
                }
            }
            _ if matches!(context.tool, CallTool::Make | CallTool::Ninja) => {
                // What it makes must be newer than what an earlier one seemed to make.
                let is_first = !std::mem::replace(&mut context.is_under_make, true);
                if let Some(time) = self.calls.replayed.filter(|_| is_first) {
                    times::wait_past(time);
                }
                return self.share_jobs(context.tool, process).unwrap_or_default();
            }
            None if context.tool == CallTool::Other && self.may_be_a_test(&program[1]) => {
                context.tool = CallTool::TestProgram;
                return self
                    .start_call(context, process, &program[1])
                    .unwrap_or_default();
            }
            _ if matches!(context.tool, CallTool::Cargo | CallTool::Other) => {}
            _ => {
                return self
                    .start_call(context, process, &program[1])
                    .unwrap_or_default();
            }
        }
        Start::Run
    }

    fn names_many_paths(&mut self, tool: CallTool, program: &str) -> bool {
        if tool.searches_a_lot(program) {
            return self.areas.of(program) == Area::Host;
        }
        // Another program may have a sanitizer, which must be the first library.
        let is_worth_a_try = self.spare_preloads > 0
            && matches!(tool, CallTool::Other | CallTool::Binutil)
            && self.areas.view.host.system.contains(program.as_ref());
        self.spare_preloads -= usize::from(is_worth_a_try);
        is_worth_a_try
    }

    fn may_be_a_test(&self, program: &str) -> bool {
        self.job.keeps_tests && self.areas.of(program) == Area::Writable(Base::Cargo)
    }

    fn share_jobs(&self, tool: CallTool, process: Tid) -> Option<Start> {
        let is_open =
            |number: &i32| fs::exists(format!("/proc/{process}/fd/{number}")).unwrap_or(false);
        let line = CommandLine::of(process)
            .ok()
            .filter(|_| self.slots.descriptor_numbers().iter().all(is_open))?;
        sharing_jobs(tool, line, &self.slots.make_flags()).map(Start::Change)
    }

    fn start_call(
        &mut self,
        context: &mut ThreadContext,
        process: Tid,
        program: &str,
    ) -> Option<Start> {
        let (began, mut line) = (Instant::now(), CommandLine::of(process).ok()?);
        let cwd = fs::read_link(format!("/proc/{process}/cwd"))
            .ok()?
            .into_os_string()
            .into_string()
            .ok()?;
        let tool = std::mem::take(&mut context.tool);
        let invocation = Invocation::new(tool, program, &line, cwd)?;
        context.tool = invocation.tool;
        let asks_the_processor = tools::asks_the_processor(&invocation.options);
        if asks_the_processor {
            self.note_processor(context.call);
        }
        self.note_hidden(context.call, self.hidden_bases(&invocation).collect());
        let streams = Streams::of(process, &self.jobservers(&invocation));
        let root = &self.areas.view.host.location.root;
        let args = invocation.portable_args(self.areas.folders, root, streams.is_ok());
        line.args = args.into_iter().map(String::into_bytes).collect();
        let Some(cache) = self.job.calls else {
            return Some(Start::Change(line));
        };
        let streams = match streams {
            Ok(streams) => streams,
            Err(why) => {
                self.note_unknown_variables(context.call, &invocation);
                self.report(
                    context.call,
                    &invocation,
                    Some(why.to_owned()),
                    Duration::ZERO,
                );
                return Some(Start::Change(line));
            }
        };
        let command = self.command_digest(cache, &invocation, &streams, process);
        let host = self.areas.view;
        let own = &mut |access: &Access| self.call_state(&invocation, access);
        let found = cache.find(
            &command,
            invocation.tool == CallTool::TestProgram,
            &mut States { host, own },
        );
        let timeout = self.job.spec.policy.timeout;
        let found = found.and_then(|it| match timeout {
            Some(timeout) if tool == CallTool::TestProgram && it.0.entry.duration > timeout => {
                Err("it took longer than the present timeout".to_owned())
            }
            _ => Ok(it),
        });
        let reason = match found
            .and_then(|(hit, store)| self.replay(store, &invocation, context.call, &hit))
        {
            Ok(printed) => {
                self.report(context.call, &invocation, None, began.elapsed());
                return Some(Start::Replay(printed));
            }
            Err(reason) => reason,
        };
        self.check_incremental(&invocation);
        let lists_sources = invocation.writes_dep_info();
        let any_descriptor = !invocation.tool.is_compiler_or_binutil();
        let call = Call {
            parent: context.call,
            leader: process,
            asks_for_sizes: invocation.is_foreign_script(),
            ran_own_code: invocation.may_read_any_variable(),
            invocation,
            command,
            began,
            reason,
            files: Default::default(),
            written_by_others: BTreeSet::new(),
            host: HostAccesses {
                processor: asks_the_processor,
                ..HostAccesses::default()
            },
            others: BTreeSet::new(),
            is_generating_code: !lists_sources,
            streams,
            has_moved_a_folder: false,
            compiles: Vec::new(),
            spoilt: None,
        };
        self.calls.started += 1;
        self.calls.running.insert(self.calls.started, call);
        context.call = Some(self.calls.started);

        self.note(context.call, program, Use::Read, false);
        self.note_interpreters(context, process, program);
        Some(Start::Watch {
            line,
            any_descriptor,
        })
    }

    /// The descriptors of the build's jobserver, and of one that a make has started for itself.
    fn jobservers(&self, invocation: &Invocation) -> Vec<i32> {
        let flags = ["MAKEFLAGS", "CARGO_MAKEFLAGS"]
            .iter()
            .filter_map(|name| invocation.env.get(*name));
        let addresses = Vec::from_iter(flags.filter_map(|it| graph_process::jobserver_address(it)));
        let numbers = addresses
            .iter()
            .flat_map(|it| it.split(','))
            .filter_map(|it| it.parse().ok());
        numbers.chain(self.slots.descriptor_numbers()).collect()
    }

    fn command_digest(
        &self,
        cache: &dyn CallCache,
        invocation: &Invocation,
        streams: &Streams,
        process: Tid,
    ) -> Digest {
        let (paths, mut hasher) = (&self.areas.paths, Hasher::default());
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let umask = status
            .lines()
            .find(|line| line.starts_with("Umask:"))
            .unwrap_or_default();
        let policy = &self.job.spec.policy;
        hasher
            .field(VERSION)
            .digest(&cache.salt())
            .field(umask)
            .field(fs::read(format!("/proc/{process}/personality")).unwrap_or_default())
            .digest(&Digest::of_value(&soft_limits(process, policy.confined)))
            .field(streams.arrangement().map(u8::from));
        // What any other program is refused by the sandbox leaves no trace, and may be its answer.
        if !invocation.tool.is_compiler_or_binutil() {
            let allowed = [
                policy.confined,
                policy.writable_inputs,
                policy.network,
                policy.kvm,
            ];
            hasher.field(allowed.map(u8::from));
            let view = self.areas.view;
            let tools = Vec::from_iter(view.toolchain.in_checkout(&view.host.location));
            hasher.digest(&Digest::of_value(&tools));
        }
        // No path tells an archive from another that was published under the same version.
        let package = invocation.env.get("CARGO_MANIFEST_DIR");
        let download = package.and_then(|it| self.areas.view.in_downloads(it));
        let checksum = download.and_then(|it| self.cargo?.checksum(split(it).1));
        hasher.field(checksum.unwrap_or_default());
        let variables = invocation
            .usual_variables()
            .map(|(name, value)| format!("{name}={value}"));
        let words = [&invocation.program, &invocation.cwd]
            .into_iter()
            .chain(&invocation.args)
            .cloned();
        let mut fixed = BTreeSet::from_iter(paths.fixed());
        hasher.field(invocation.args.len().to_le_bytes());
        let mut names_out = false;
        for word in words.chain(variables) {
            let normal = paths.normalize(word.as_bytes());
            names_out |= paths.is_taken_out(Base::Out, &normal);
            fixed.extend(paths.found_in(&normal));
            hasher.field(normal);
        }
        if names_out && invocation.may_rework(&self.areas.folders.out) {
            hasher.field(&self.job.spec.outputs.folder);
        }
        fixed
            .into_iter()
            .for_each(|base| _ = hasher.digest(&self.location_state(base)));
        hasher.finish()
    }

    /// Those whose paths a call may put in its output, in a form that no search finds.
    pub(super) fn hidden_bases(&self, invocation: &Invocation) -> impl Iterator<Item = Base> {
        let paths = &self.areas.paths;
        let is_hidden = move |base: &Base| {
            paths.spellings(*base).iter().any(|it| {
                invocation.may_hide(it)
                    || matches!(base, Base::Work | Base::Root) && invocation.maps_above(it)
            })
        };
        paths.bases().filter(is_hidden)
    }

    /// Those that a crate gets from `env!`. An optimiser may split a short one among instructions.
    pub(super) fn bases_in_variable(&self, invocation: &Invocation, name: &str) -> Vec<Base> {
        // This one is nearly always a way to a file, and a search finds it where it is not.
        let value = invocation.env.get(name).filter(|_| name != "OUT_DIR");
        value.map_or(Vec::new(), |it| self.areas.paths.found_in(it.as_bytes()))
    }

    /// A call has ended, or is left to itself, without telling which variables its crate reads.
    pub(super) fn note_unknown_variables(
        &mut self,
        around: Option<CallId>,
        invocation: &Invocation,
    ) {
        if invocation.tool == CallTool::Rustc && !invocation.is_probe() {
            self.note_hidden(around, vec![Base::Work]);
        }
    }

    /// Ties the action, and the calls `around` another, to the paths that this one may have hidden.
    pub(super) fn note_hidden(&mut self, around: Option<CallId>, bases: Vec<Base>) {
        for base in bases {
            self.calls.note_other(around, &Access::Location(base));
            self.hidden_bases.insert(base);
        }
    }

    fn location_state(&self, base: Base) -> Digest {
        Digest::of_value(&self.areas.paths.spellings(base))
    }

    /// The present state of an access that is not the host's.
    pub(super) fn call_state(&mut self, invocation: &Invocation, access: &Access) -> Digest {
        let normal = |value: &str| self.areas.paths.normalize(value.as_bytes()).into_owned();
        match access {
            Access::Path(base, name, how) => {
                let real = self.areas.real(*base, name).filter(|path| {
                    matches!(self.areas.of(path), Area::Workspace | Area::Writable(_))
                        && self.has_real_way(path)
                });
                real.map_or(Digest::of("elsewhere"), |path| {
                    self.present_state(&path, *how).1
                })
            }
            Access::Variable(name) => {
                Digest::of_value(&invocation.env.get(name).map(|it| normal(it)))
            }
            Access::Environment => Digest::of_value(&Vec::from_iter(
                invocation.variables().map(|(name, it)| (name, normal(&it))),
            )),
            Access::Location(base) => self.location_state(*base),
            Access::RootName => Digest::of(&self.areas.view.host.location.root),
            Access::InputAges => ages_state(&self.job.spec.inputs),
            Access::OutFolder => Digest::of(&self.job.spec.outputs.folder),
            Access::Program(name) => {
                Digest::of_value(&invocation.later_folder_with(name).map(normal))
            }
            _ => Digest::default(),
        }
    }
}
