//! The entry point: a request, worked off in passes.
//!
//! Most builds take one pass. Tasks run between passes, since they may change anything and may run
//! `graph` themselves. What depends on an unconfined target waits for the next pass too. Another
//! pass also follows when an output that the cache had promised turns out to be gone, and after a
//! first one that went by a list of changed paths, so that its actions did not have to wait for
//! every stamp to be checked.

use crate::boards::Boards;
use crate::cache::Caches;
use crate::checkout::{self, open_database, save_database};
use crate::context::Context;
use crate::dirty::DirtyCheck;
use crate::locks::Locks;
use crate::outputs::Finished;
use crate::pass::Pass;
use crate::prefetch::Prefetch;
use crate::remote::RemoteClient;
use crate::schedule::PassProgress;
use crate::shard::Shares;
use crate::tools::ToolCache;
use crate::{BuildError, Cancel, Event, Outcome, Request, Sink};
use graph_action::{ActionError, ErrorContext as _};
use graph_cache::Digests;
use graph_cache::parallel::CORES;
use graph_cache::store::Store;
use graph_exec::{Executor, Host};
use graph_plan::layout::STATE;
use graph_plan::{Changes, Planner};
use std::sync::Arc;
use std::time::SystemTime;

/// What a build uses beside its workspace.
pub(crate) struct Services<'a> {
    pub store: Arc<Store>,
    /// In place of this machine's.
    pub executor: Option<&'a dyn Executor>,
}

/// Builds in the planner's workspace, which is on disk. `changes` says what may differ from the
/// planner's last build.
pub fn build(
    planner: &mut Planner,
    request: &Request,
    changes: &Changes,
    sink: Sink<'_>,
    cancel: &Cancel,
) -> Result<Outcome, BuildError> {
    let store = Arc::new(Store::open(Store::default_dir()));
    build_with(
        &Services {
            store,
            executor: None,
        },
        planner,
        request,
        changes,
        sink,
        cancel,
    )
}

pub(crate) fn build_with(
    services: &Services<'_>,
    planner: &mut Planner,
    request: &Request,
    mut changes: &Changes,
    sink: Sink<'_>,
    cancel: &Cancel,
) -> Result<Outcome, BuildError> {
    graph_process::make_room_for_jobs(request.jobs.unwrap_or_else(|| *CORES));
    let root = planner
        .root()
        .expect("only files on disk can be built")
        .clone();
    let (store, private) = (&services.store, Arc::new(checkout::private_store(&root)));
    let (mut remote, mut progress) = (None, PassProgress::default());
    let outcome = loop {
        let locks = (!request.dry_run)
            .then(|| Locks::open(&root, sink, cancel))
            .transpose()?;
        let database = open_database(&root);
        planner.refresh(changes);
        let workspace = planner.open(&database)?;
        if remote.is_none() {
            remote = RemoteClient::new(request, workspace.settings.remote.as_ref(), store, cancel)?;
        }
        let system_name = workspace.settings.system.as_deref();
        let digests = Digests::new(store.clone(), !request.dry_run);
        let host = Host::new(
            root.clone(),
            checkout::location(&root),
            digests,
            system_name.is_some(),
        );
        let workers = remote.as_ref().filter(|it| it.executes).zip(Some(sink));
        let tools = ToolCache::new(&host, &database, store, system_name, workers);
        let check = DirtyCheck {
            root: &root,
            database: &database,
            tools: &tools,
            changes,
        };
        let mut prefetch = Prefetch::new(check, request, progress.is_at_start());
        let mut plan = prefetch.during(|| workspace.plan(&request.selection))?;
        for filter in &request.filters {
            let kept = filter(&plan);
            plan = plan.narrowed(&kept);
        }
        let (plan, shares) = match request.shard {
            Some(shard) => shard.narrow(&workspace, plan)?,
            None => (plan, Shares::default()),
        };
        let (caches, stopped) = (
            Caches::new(store, &private, remote.as_ref(), &database, system_name),
            Cancel::new(),
        );
        let wanted = progress.wanted(&plan, request.with_dependencies);
        let mut checked = prefetch.finish(&plan, &wanted);
        let templates = crate::dirty::plan_again(&workspace, &plan, &mut checked, &progress)?;
        let context = Context {
            request,
            workspace: &workspace,
            plan: &plan,
            database: &database,
            host: &host,
            tools: &tools,
            caches: &caches,
            remote: remote.as_ref(),
            finished: Finished::new(&plan, &checked, &database, &host, &caches, locks.as_ref()),
            boards: Boards::default(),
            wanted,
            shares,
            began: SystemTime::now(),
            sink,
            cancel,
            stopped: &stopped,
            ran_unconfined: Default::default(),
        };
        let mut pass = Pass::new(
            &context,
            &checked,
            templates,
            &progress,
            check.looks_only_at_changes(),
        );
        pass.work(services.executor)?;
        // A task may change the outputs.
        for store in [store, &private] {
            let cache = store.dir().display();
            (store.flush()).cannot(format_args!("write to the cache `{cache}`"))?;
        }
        if database.is_damaged() {
            sink(&Event::Warning(&format!(
                "ignored damaged records in `{STATE}`"
            )));
        }
        if !request.dry_run {
            save_database(&root, &database)?;
        }
        if pass.run_task(services.executor)? {
            save_database(&root, &database)?;
        }
        if let Some(outcome) = pass.conclude(&mut progress) {
            break outcome;
        } else if progress.is_stuck() {
            return Err(ActionError::LostInput.into());
        }
        changes = &Changes::Anything;
    };
    if let Some(remote) = remote {
        remote.finish(sink);
    }
    [store, &private]
        .into_iter()
        .for_each(|store| finish(store, sink));
    Ok(outcome)
}

/// Keeps a store under its limit, and reports what troubled it. None of that fails a build.
fn finish(store: &Store, sink: Sink<'_>) {
    let untidy = store
        .finish()
        .err()
        .map(|error| format!("cannot tidy the cache: {error}"));
    for warning in store.warnings().into_iter().chain(untidy) {
        sink(&Event::Warning(&warning));
    }
}
