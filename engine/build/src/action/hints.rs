//! From what an action was denied to the lines that its target lacks.

use super::run::Run;
use crate::context::Context;
use graph_action::ActionError;
use graph_exec::{Denial, SYSTEM_PATH};
use graph_plan::layout::{OUT, beneath, split};
use memchr::memmem;
use rustix::fs::statvfs;
use std::env;

/// The rest are only counted.
const MOST_HINTS: usize = 20;
const SEARCHED_BYTES: usize = 64 << 10;
/// Not zero, since a compiler removes what it could not finish.
const NEARLY_FULL: u64 = 64 << 20;

pub(super) fn for_failure(context: &Context<'_>, denied: &[Denial]) -> Vec<String> {
    let mut hints = Vec::new();
    // One that it tried to write says as much as all.
    let first_write = denied.iter().find(|it| matches!(it, Denial::Write(_)));
    let denied = denied
        .iter()
        .filter(|it| !matches!(it, Denial::Write(_)) || Some(*it) == first_write);
    for hint in denied.filter_map(|denial| hint(context, denial)) {
        if !hints.contains(&hint) {
            hints.push(hint);
        }
        if hints.len() == MOST_HINTS {
            hints.push("there may be more such files".to_owned());
            break;
        }
    }
    hints
}

/// For an action that passed although it could not read a file of the workspace.
pub(super) fn for_pass(context: &Context<'_>, denied: &[Denial]) -> Option<String> {
    let is_file = |path: &str| context.host.root.join(path).is_file();
    denied
        .iter()
        .filter(|it| matches!(it, Denial::Read(path) if is_file(path)))
        .find_map(|denial| hint(context, denial))
}

fn hint(context: &Context<'_>, denial: &Denial) -> Option<String> {
    match denial {
        Denial::Read(path) | Denial::Look(path) => match beneath(OUT, path) {
            Some(rest) => {
                let guess = || {
                    let (package, name) = split(split(rest).0);
                    format!("//{package}:{name}")
                };
                let label = context
                    .finished
                    .owner_of(path)
                    .map_or_else(guess, |id| context.plan[id].label.to_owned());
                let is_file = context.host.root.join(path).is_file();
                is_file.then(|| {
                    format!("`{path}` is an output that it did not declare: add `deps {label:?}`")
                })
            }
            None => (!context.workspace.is_ignored(path))
                .then(|| format!("`{path}` is not among its inputs: add `inputs {path:?}`")),
        },
        Denial::Outside {
            path,
            is_program: true,
        } => Some(format!(
            "`{path}` is not among its tools: add `tools {path:?}`"
        )),
        Denial::Outside { path, .. } => Some(format!(
            "`{path}` is not among its inputs: add `inputs {path:?}`"
        )),
        Denial::Program(name) => {
            let is_on = |path: &str| graph_tools::search(name, path).is_some();
            let is_callers = is_on(&env::var("PATH").ok()?) && !is_on(SYSTEM_PATH);
            is_callers.then(|| format!("`{name}` is not among its tools: add `tools {name:?}`"))
        }
        Denial::Write(path) => Some(format!(
            "it may not write `{path}`, but only to `{{{{out}}}}` and `$TMPDIR`: a tool that writes beside its sources needs `writable-inputs`"
        )),
        Denial::Placed(path) => Some(format!(
            "`at=` puts `{path}` only in the private copy: reach it from the working folder, not from the real root"
        )),
        Denial::Network => Some("a build may use TCP only if it says so: add `network`".to_owned()),
    }
}

/// An action that ran out of room is not at fault.
pub(super) fn blame(run: &Run<'_, '_>, error: ActionError) -> ActionError {
    let has_less_than = |room: u64| {
        let mut disks = [run.context.host.root.join(OUT), env::temp_dir()]
            .into_iter()
            .flat_map(statvfs);
        disks.any(|disk| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < room)
    };
    let says_so = || {
        memmem::find(
            &run.heard.log.tail(SEARCHED_BYTES),
            b"No space left on device",
        )
        .is_some()
    };
    match error {
        // Some programs do not say why they could not write.
        ActionError::Failed(message) if has_less_than(if says_so() { NEARLY_FULL } else { 1 }) => {
            ActionError::Infrastructure(format!("{message}: the disk is full"))
        }
        other => other,
    }
}
