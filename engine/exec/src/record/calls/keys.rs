//! A call's key: the digest of its command, and the states of its accesses.

use super::tools::Invocation;
use super::{CallTool, Streams};
use crate::record::{Area, Recorder};
use crate::{Access, Base, CallCache, ages_state};
use graph_action::layout::split;
use graph_cache::{Digest, Hasher};
use graph_process::soft_limits;
use graph_trace::Tid;
use std::collections::BTreeSet;
use std::fs;

/// Raised when an equal command no longer means an equal result, or when what is kept changes.
const VERSION: &str = "graph call 13";

impl Recorder<'_> {
    pub(super) fn command_digest(
        &self,
        cache: &dyn CallCache,
        invocation: &Invocation,
        streams: &Streams,
        process: Tid,
    ) -> Digest {
        let (paths, mut hasher) = (&self.areas.paths, Hasher::default());
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let inherited = |name: &str| {
            status
                .lines()
                .find(|it| it.starts_with(name))
                .unwrap_or_default()
        };
        let policy = &self.job.spec.policy;
        hasher
            .field(VERSION)
            .digest(&cache.salt())
            .field(inherited("Umask:"))
            .field(fs::read(format!("/proc/{process}/personality")).unwrap_or_default())
            .digest(&Digest::of_value(&soft_limits(process, policy.confined)))
            .field(self.job.spec.levels_copied().to_le_bytes())
            .field(streams.arrangement().map(u8::from));
        // What any other program is refused by the sandbox leaves no trace, and may be its answer.
        if !invocation.tool.is_compiler_or_binutil() {
            let allowed = [
                policy.confined,
                policy.writable_inputs,
                policy.network,
                policy.kvm,
            ];
            hasher
                .field(allowed.map(u8::from))
                .field(inherited("SigIgn:"));
            let view = self.areas.view;
            let tools = Vec::from_iter(view.toolchain.in_checkout(&view.host.location));
            hasher.digest(&Digest::of_value(&tools));
        }
        // An input that the action has written to, as with `touch`, no longer has its given age.
        if invocation.tool == CallTool::Configure {
            let inputs =
                (self.written.iter()).filter_map(|it| self.input_at(it, self.areas.of(it)));
            hasher.digest(&Digest::of_value(&BTreeSet::from_iter(
                inputs.map(|it| &it.path),
            )));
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
            Access::Environment => {
                let path = invocation.actions_path(self.job.spec.policy.confined);
                let variables = invocation.variables().map(|(name, value)| {
                    (name, normal(if name == "PATH" { &path } else { &value }))
                });
                Digest::of_value(&Vec::from_iter(variables))
            }
            Access::Location(base) => self.location_state(*base),
            Access::RootName => Digest::of(&self.areas.view.host.location.root),
            Access::InputAges => ages_state(&self.job.spec.inputs),
            Access::OutFolder => Digest::of(&self.job.spec.outputs.folder),
            Access::Redirected(path) => Digest::of_value(&self.areas.redirected(path).is_some()),
            Access::Program(name) => {
                Digest::of_value(&invocation.later_folder_with(name).map(normal))
            }
            _ => Digest::default(),
        }
    }
}
