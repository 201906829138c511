//! The start of a program: whether it is a call, and whether the cache can answer it.

use super::tools::{self, Invocation, sharing_jobs};
use super::{Call, CallTool, StepPart, Streams};
use crate::record::{Area, HostAccesses, Recorder, ThreadContext};
use crate::{Access, Base, States, Use};
use graph_action::layout::split;
use graph_cache::clock;
use graph_trace::{CommandLine, Start, Tid};
use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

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
        self.recognize(context, process, program);
        self.note_options(context, process, &program[1]);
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
            Some((tool, leader)) if tool != CallTool::BuildScript || leader == process => {}
            _ if matches!(context.tool, CallTool::Make | CallTool::Ninja) => {
                // What it makes must be newer than what an earlier one seemed to make.
                let is_first = !std::mem::replace(&mut context.is_under_make, true);
                if let Some(time) = self.calls.replayed.filter(|_| is_first) {
                    clock::wait_past(time);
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

    /// Tells which tool a program is, and whether it lets its call read any variable.
    fn recognize(&mut self, context: &mut ThreadContext, process: Tid, program: &[String; 2]) {
        let (starter, [named, real]) = (context.tool, program);
        let (mut tool, area) = (CallTool::of(program), self.areas.of(real));
        context.only_probes_io_uring = tools::only_probes_io_uring(real);
        context.names_many_paths = self.names_many_paths(tool, real);
        // A script or a program of the project's may have a tool's name, and take other options.
        let is_own = || {
            area != Area::Host
                || fs::read_link(format!("/proc/{process}/exe")).is_ok_and(|it| it != **real)
        };
        // A Cargo that the plan does not know of may see no more than another program.
        let is_cargo = tool == CallTool::Cargo;
        if (is_cargo || tool.is_compiler_or_binutil()) && is_own()
            || is_cargo && self.job.spec.policy.cargo.is_none()
        {
            tool = CallTool::Other;
        }
        context.part = match self.is_cargo_step && matches!(area, Area::Host | Area::Unkeyed) {
            true => context.part.after(tool, real),
            false => StepPart::None,
        };
        context.tool = tool;
        context.resolution = Default::default();
        // It is no call, and may hide a path all the same.
        let named_as = CallTool::of(program);
        if matches!(named_as, CallTool::Cc | CallTool::Rustc)
            && (tool != named_as || self.calls.is_configure(context.call))
            && let Some((invocation, _)) = self.note_invocation(context, named_as, process, real)
        {
            self.note_unknown_variables(context.call, &invocation);
        }
        // Such as a wrapper that a compiler starts as its linker.
        let toolchain = self.areas.view.toolchain;
        let is_declared = || {
            split(named).0 == toolchain.folder
                || toolchain.links.values().any(|it| program.contains(it))
        };
        // A compiler or a linker that starts another is a wrapper too.
        let is_wrapper = |(_, call): (_, &Call)| {
            call.invocation.tool == CallTool::Cc && call.invocation.program != *real
        };
        let is_wrapped = tool.is_compiler_or_binutil() && starter == tool
            || tool == CallTool::Cc && self.calls.chain(context.call).any(is_wrapper);
        if is_wrapped || tool == CallTool::Other && context.call.is_some() && is_declared() {
            self.calls.note_own_code(context.call);
        }
    }

    /// A program's options may ask what no path shows.
    fn note_options(&mut self, context: &ThreadContext, process: Tid, program: &str) {
        let options = || {
            let args = CommandLine::of(process)
                .map(|it| it.args)
                .unwrap_or_default();
            tools::spelt_out(&format!("/proc/{process}/cwd"), &args)
        };
        let may_compile = match context.tool {
            CallTool::Other => {
                !self.areas.view.host.system.contains(program.as_ref())
                    || tools::is_other_compiler(program)
            }
            // One that is a call is asked as that starts.
            tool => tool.is_compiler_or_binutil() && context.call.is_some(),
        };
        if may_compile && tools::asks_the_processor(&options()) {
            self.note_processor(context.call);
        }
        if may_compile && context.tool == CallTool::Cc && tools::loads_a_plug_in(&options()) {
            self.calls.note_own_code(context.call);
        }
        if self.areas.folders.copy.is_some()
            && self.calls.is_configure(context.call)
            && tools::compares_ages(program, options)
        {
            self.note_other(context.call, Access::InputAges);
        }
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
        let (began, tool) = (Instant::now(), std::mem::take(&mut context.tool));
        let (invocation, mut line) = self.note_invocation(context, tool, process, program)?;
        context.tool = invocation.tool;
        let asks_the_processor = tools::asks_the_processor(&invocation.options);
        if asks_the_processor {
            self.note_processor(context.call);
        }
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
}
