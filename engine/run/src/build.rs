//! The entry point: a request, worked off in rounds.
//!
//! Most builds take one round. Tasks run between rounds, with the checkout unlocked, since they
//! may change anything and may run `graph` themselves. Another round also follows when an output
//! that the cache had promised turns out to be gone, and after a first one that went by a list of
//! changes, so that its actions did not have to wait for every stamp to be checked.

use crate::action::Spills;
use crate::checkout::{Lock, open_ledger, save_ledger};
use crate::error::{Context, Halt};
use crate::remote::Uplink;
use crate::round::{HeadStart, Progress, Round, Setting};
use crate::survey::Survey;
use crate::toolbox::Toolbox;
use crate::{Cancel, Event, Outcome, Request, RunError, Sink};
use graph_cache::parallel::CORES;
use graph_cache::store::Store;
use graph_plan::layout::STATE;
use graph_plan::{Changes, Planner};
use std::env;
use std::sync::Arc;

/// Builds in the workspace whose root is the current folder. `changes` says what may differ from
/// the planner's last build.
pub fn build(
    planner: &mut Planner,
    request: &Request,
    changes: &Changes,
    sink: Sink<'_>,
    cancel: &Cancel,
) -> Result<Outcome, RunError> {
    graph_process::make_room_for_jobs(request.jobs.unwrap_or(*CORES));
    let root = env::current_dir().cannot("find the current folder")?;
    let store = Arc::new(Store::open(Store::default_dir()));
    let mut uplink = None;
    let mut progress = Progress::default();
    let spills = Spills::default();
    let mut changes = changes;
    let outcome = loop {
        let lock = (!request.dry_run)
            .then(|| Lock::take(&root, sink))
            .transpose()?;
        let ledger = open_ledger();
        planner.refresh(changes);
        let workspace = planner.open(&ledger)?;
        if uplink.is_none() {
            uplink = Uplink::new(request, workspace.settings.remote.as_ref(), &store, cancel)?;
        }
        let mut toolbox = Toolbox::new(&root, &ledger, workspace.settings.system.as_deref());
        toolbox.workers = uplink
            .as_ref()
            .filter(|uplink| uplink.executes)
            .zip(Some(sink));
        let survey = Survey {
            ledger: &ledger,
            toolbox: &toolbox,
            changes,
        };
        let mut head_start = HeadStart::new(survey, request, progress.is_at_start());
        let mut plan = head_start.during(|| workspace.plan(&request.selection))?;
        for filter in &request.filters {
            let kept = filter(&plan);
            plan = plan.narrowed(&kept);
        }
        let setting = Setting {
            root: &root,
            request,
            workspace: &workspace,
            plan: &plan,
            ledger: &ledger,
            store: &store,
            uplink: uplink.as_ref(),
            toolbox: &toolbox,
            spills: &spills,
            sink,
            cancel,
        };
        let round = Round::survey(setting, &progress, head_start)?;
        round.work(lock.as_ref())?;
        if ledger.is_damaged() {
            let warning = format!("ignored damaged records in `{STATE}`");
            sink(&Event::Warning(&warning));
        }
        if !request.dry_run {
            save_ledger(&ledger)?;
        }
        drop(lock);
        if round.run_task() {
            save_ledger(&ledger)?;
        }
        if let Some(outcome) = round.conclude(&mut progress) {
            break outcome;
        }
        if progress.is_stuck() {
            return Err(Halt::Postponed.into());
        }
        changes = &Changes::Anything;
    };
    if let Some(uplink) = uplink {
        uplink.finish(sink);
    }
    finish(&store, sink);
    Ok(outcome)
}

/// Keeps the store under its limit, and reports what troubled it. None of that fails a build.
fn finish(store: &Store, sink: Sink<'_>) {
    let finished = store.finish();
    let mut warnings = store.warnings();
    warnings.extend(
        finished
            .err()
            .map(|error| format!("cannot tidy the cache: {error}")),
    );
    warnings
        .iter()
        .for_each(|warning| sink(&Event::Warning(warning)));
}
