//! All that the actions of one target share.

use super::sources::{self, SourceFile, SourceFiles};
use crate::context::Context;
use crate::dirty::{CheckedTarget, Dirtiness};
use crate::locks::{Aside, TargetLock};
use crate::outputs::Listing;
use crate::remote::is_portable;
use crate::schedule::ReadyTarget;
use crate::state::{Details, Record, TargetState};
use crate::tools::{ToolRequest, Tools};
use graph_action::{ActionError, Dependency, Given, Input, Member, Origin, Resolver};
use graph_cache::store::Output;
use graph_cache::{Digest, Hashed, Packed, Stamps, encode};
use graph_exec::Host;
use graph_kdl::{Kind, Target};
use graph_plan::layout::out_folder;
use graph_plan::{Head, KeyInputs, NodeId, Plan, Planned, Template, ToolName};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) struct ResolvedTarget<'a> {
    pub id: NodeId,
    pub head: &'a Head<'a>,
    pub resolver: Resolver<'a>,
    pub tools: Arc<Tools<'a>>,
    /// Its results may hold a secret, and stay in this checkout.
    pub is_private: bool,
    /// Its actions are given a secret, or a result that may hold one. So their calls' files may
    /// hold it, whatever `cache #true` says of the outputs.
    pub handles_secrets: bool,
    /// The command line has added to its commands, so its result says nothing of the target.
    pub(super) has_arguments: bool,
    /// Its own secrets and its dependencies'.
    pub secret_names: Vec<String>,
    /// What every action's command digest holds, and the digest of that.
    pub(super) key_inputs: KeyInputs<'a>,
    pub(super) base: Digest,
    pub(super) seen: Stamps,
    pub(super) files: SourceFiles,
    pub(super) request: Vec<u8>,
    pub(super) past: Past<'a>,
    /// The outputs that all its actions read, once the first has to run.
    shared_outputs: Mutex<SharedOutputs<'a>>,
}

#[derive(Default)]
struct SharedOutputs<'a> {
    held: Option<Arc<HeldInputs<'a>>>,
    /// While an action waits for another build, none are kept: that build may have to change them.
    waiters: usize,
}

/// What its saved state says.
#[derive(Default)]
pub(super) struct Past<'a> {
    pub state: Option<(TargetState<'a>, Details<'a>)>,
    /// Sorted by file.
    pub records: Vec<Record>,
    /// Nothing that its actions used outside their inputs has changed.
    pub host_holds: bool,
    /// An earlier pass of this build made it.
    pub may_reuse_anything: bool,
}

/// Outputs that are on disk, and that no other build changes while this lives.
#[derive(Default)]
pub(crate) struct HeldInputs<'a> {
    _guards: Vec<TargetLock<'a>>,
    listings: FxHashMap<NodeId, Listing>,
    /// Those that all the target's actions read.
    shared: Option<Arc<Self>>,
}

/// A direct dependency, given where its members' outputs come from.
pub(crate) fn dependency<'a, E>(
    plan: &Plan<'a>,
    id: NodeId,
    mut outputs: impl FnMut(NodeId) -> Result<Arc<[Output]>, E>,
) -> Result<Dependency<'a>, E> {
    let members = plan
        .members(id)
        .into_iter()
        .filter(|&it| plan[it].has_outputs);
    let members = members.map(|node| {
        Ok(Member {
            node,
            folder: out_folder(plan[node].label),
            outputs: outputs(node)?,
        })
    });
    Ok(Dependency {
        label: plan[id].label,
        members: members.collect::<Result<_, _>>()?,
    })
}

impl<'a> ResolvedTarget<'a> {
    pub(crate) fn new(
        context: &Context<'a>,
        checked: &CheckedTarget<'a>,
        planned: Option<Planned>,
        ready: &ReadyTarget,
    ) -> Result<Self, ActionError> {
        let (id, host, plan) = (ready.id, context.host, context.plan);
        let (head, mut past, mut unchanged) = (&plan[id], Past::default(), FxHashMap::default());
        if let Some(state) = checked.state {
            let details = state.details(context.database, head.label)?;
            let files = state
                .files
                .zip(details.contents.unpack::<Vec<Option<Hashed>>>())
                .enumerate();
            let files =
                files.filter(|(position, _)| checked.touched.binary_search(position).is_err());
            unchanged.extend(files.filter_map(|(_, ((path, stamp), hashed))| {
                Some((path.to_str().ok()?, SourceFile { stamp, hashed }))
            }));
            past = Past {
                state: Some((state, details)),
                records: details.records.unpack(),
                host_holds: matches!(checked.dirtiness, Dirtiness::Clean | Dirtiness::Sources),
                may_reuse_anything: ready.made_earlier.is_some(),
            };
        }
        let Planned { template, seen } = planned.unwrap_or_else(|| {
            let (state, details) = past.state.expect("a target with no state has been planned");
            Planned {
                template: details.template.unpack(),
                seen: state.seen.into(),
            }
        });
        let target = head.target();
        let mut read = sources::read(
            host,
            &template.sources,
            &unchanged,
            target.recipe.writable_inputs,
        )?;
        read.files.hold_against(seen.list());
        let outputs = |member| context.finished.listing(member).map(|it| it.outputs);
        let dependencies = plan
            .deps(id)
            .iter()
            .map(|&dep| dependency(plan, dep, outputs));
        let dependencies = dependencies.collect::<Result<Vec<_>, _>>()?;

        let states = dependencies
            .iter()
            .flat_map(|it| &it.members)
            .filter_map(|it| context.finished.state(it.node));
        let (mut handles_secrets, mut secret_names) = (
            !target.recipe.secret_env.is_empty(),
            BTreeSet::from_iter(target.recipe.secret_env.iter().cloned()),
        );
        for state in states {
            handles_secrets |= state.is_private;
            secret_names.extend(state.secrets.split_whitespace().map(str::to_owned));
        }
        let is_private = handles_secrets && target.recipe.cache != Some(true);
        graph_process::Secrets::remember(&Vec::from_iter(secret_names.iter().cloned()));
        let request = encode(&tool_request(
            host,
            &target,
            &template,
            &read.files,
            secret_names.is_empty(),
        ));
        let tools = context.tools.meet(Packed(&request))?;
        past.host_holds &= past
            .state
            .is_some_and(|(state, _)| *state.tools == tools.digest);

        let resolver = Resolver::new(Given {
            target,
            template,
            folder: if head.has_outputs {
                out_folder(head.label)
            } else {
                String::new()
            },
            sources: read.declared,
            implied: read.implied,
            dependencies,
            outputs_are_guessed: false,
            location: &host.location,
        })?;
        let mut resolved = Self {
            id,
            head,
            resolver,
            tools,
            is_private,
            handles_secrets,
            has_arguments: !context.arguments_for(id).is_empty(),
            secret_names: secret_names.into_iter().collect(),
            key_inputs: KeyInputs::default(),
            base: Digest::default(),
            seen,
            files: read.files,
            request,
            past,
            shared_outputs: Mutex::default(),
        };
        resolved.key_inputs = resolved.gather_key_inputs(context)?;
        resolved.key_inputs.settle();
        let mut common = resolved.key_inputs.common_to_actions(resolved.recipe());
        resolved.base = common.digest(context.caches.salt);
        Ok(resolved)
    }

    pub(crate) fn recipe(&self) -> &graph_kdl::Recipe {
        &self.resolver.target.recipe
    }

    /// Puts the outputs that an action reads on disk, and right again if they were edited since.
    pub(crate) fn hold_inputs(
        &self,
        context: &Context<'a>,
        own: &[Input],
        aside: Aside<'_>,
    ) -> Result<HeldInputs<'a>, ActionError> {
        let hold = |inputs: &[Input], aside: Aside<'_>| {
            let mut by_target: FxHashMap<NodeId, Vec<&str>> = FxHashMap::default();
            for input in inputs {
                if let Origin::Output(dep) = input.origin {
                    by_target.entry(dep).or_default().push(input.real_path());
                }
            }
            let is_intact = |dep, listing: &Listing| {
                by_target[&dep]
                    .iter()
                    .all(|path| listing.is_unchanged(context.host, path))
            };
            let (_guards, listings) = context.finished.hold(
                &Vec::from_iter(by_target.keys().copied()),
                is_intact,
                aside,
            )?;
            Ok::<_, ActionError>(HeldInputs {
                _guards,
                listings,
                shared: None,
            })
        };
        // What a task reads is held for it already.
        if self.head.kind == Kind::Task {
            return Ok(HeldInputs::default());
        }
        let shared = Mutex::new(None);
        let let_go = |wait: &mut dyn FnMut()| {
            let mut kept = self.shared_outputs.lock();
            (*shared.lock(), kept.held, kept.waiters) = (None, None, kept.waiters + 1);
            MutexGuard::unlocked(&mut kept, || aside(wait));
            kept.waiters -= 1;
        };
        loop {
            let known = self.shared_outputs.lock().held.clone();
            let all =
                known.map_or_else(|| hold(&self.resolver.shared, &let_go).map(Arc::new), Ok)?;
            *shared.lock() = Some(all);
            let held = hold(own, &let_go)?;
            if let shared @ Some(_) = shared.lock().take() {
                let mut kept = self.shared_outputs.lock();
                kept.held = shared.clone().filter(|_| kept.waiters == 0);
                return Ok(HeldInputs { shared, ..held });
            }
        }
    }

    /// Whether an input is still on disk as it was when the action began.
    pub(crate) fn is_unchanged(&self, host: &Host, held: &HeldInputs<'_>, input: &Input) -> bool {
        let Origin::Output(dep) = input.origin else {
            return self.files.is_unchanged(host, input.real_path());
        };
        let mut listings = [Some(held), held.shared.as_deref()]
            .into_iter()
            .flatten()
            .filter_map(|it| it.listings.get(&dep));
        listings
            .next()
            .is_none_or(|it| it.is_unchanged(host, input.real_path()))
    }
}

fn tool_request(
    host: &Host,
    target: &Target,
    template: &Template,
    files: &SourceFiles,
    has_no_secret: bool,
) -> ToolRequest {
    let needed = &template.requirements;
    if target.kind == Kind::Task {
        return ToolRequest::default();
    }
    let interpreters = needed
        .scripts
        .iter()
        .filter(|(path, _)| !files.is_only_a_link(path))
        .filter_map(|(path, _)| graph_tools::interpreter_of(&host.root.join(path)));
    let mut tools = Vec::from_iter(
        needed
            .tools
            .iter()
            .cloned()
            .chain(interpreters.map(ToolName::new)),
    );
    tools.sort_unstable();
    tools.dedup();
    ToolRequest {
        tools,
        scripts: needed
            .scripts
            .iter()
            .filter(|(_, is_on_path)| *is_on_path)
            .map(|it| it.0.clone())
            .collect(),
        variables: needed.variables.clone(),
        secrets: target.recipe.secret_env.clone(),
        is_portable: has_no_secret && is_portable(target, template),
        is_for_test: target.kind == Kind::Test,
    }
}
