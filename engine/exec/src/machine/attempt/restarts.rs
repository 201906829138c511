//! Traces an action if that can be done, and else starts it again without.

use super::{Attempt, Attempts, Ended, Following};
use crate::cargo::TargetFolderLease;
use crate::known_files::KnownFiles;
use crate::{Access, ActionResult, HostTrace, Tracing, Uncacheable, Used, outputs};
use graph_action::{ActionError, ErrorContext};
use graph_cargo::Locked;
use graph_process::{Slot, pause};

impl Attempts<'_> {
    pub(super) fn make(
        self,
        slot: &mut Slot,
        known: KnownFiles,
    ) -> Result<ActionResult, ActionError> {
        let (job, mut began) = (self.job, pause::now());
        let following = match job.tracing {
            Tracing::IfPossible if self.visitor.is_none() => Following::StopsAndLog,
            Tracing::Required if self.visitor.is_none() => Following::Stops,
            _ => Following::Untraced,
        };
        let mut first = self.attempt(slot, following, known)?;
        if matches!(first.ended, Ended::ReadUnseen) {
            self.start_again(slot, false)?;
            began = pause::now();
            first = self.attempt(slot, Following::Stops, KnownFiles::default())?;
        }
        let mut used = first.used;
        let (began, outcome) = match first.ended {
            Ended::Done(outcome) => (began, outcome),
            Ended::ReadUnseen => unreachable!("nothing was preloaded"),
            Ended::Untraceable(why) if job.tracing == Tracing::Required => {
                used.own.push(Access::Untraceable);
                let message = format!(
                    "it {why}, and what holds a board is never started twice: the next run is not traced"
                );
                (began, Err(ActionError::Infrastructure(message)))
            }
            Ended::Untraceable(_) => {
                self.start_again(slot, first.compiles_stand)?;
                let began = pause::now();
                let Attempt {
                    ended,
                    used: mut again,
                    ..
                } = self.attempt(slot, Following::Untraced, KnownFiles::default())?;
                // What the first attempt was seen to use still counts.
                match HostTrace::merged(&[used.host, again.host.clone()]) {
                    Ok(host) => again.host = host,
                    Err(access) => {
                        again.uncacheable = Some(Uncacheable::Changed(access.to_string()))
                    }
                }
                again.own.push(Access::Untraceable);
                used = Used {
                    uncacheable: used.uncacheable.or(again.uncacheable),
                    ..again
                };
                let Ended::Done(outcome) = ended else {
                    unreachable!("nothing traced it")
                };
                (began, outcome)
            }
        };
        if self.has_new_versions() {
            used.uncacheable = Some(Uncacheable::ChoseVersions);
        }
        Ok(ActionResult {
            outcome,
            duration: Some(pause::now() - began),
            used,
            remote: None,
        })
    }

    /// Whether Cargo chose versions for a lock file that it made before the action started.
    fn has_new_versions(&self) -> bool {
        let has_downloads = |path: &String| {
            let text = std::fs::read_to_string(self.view.host.root.join(path));
            text.is_ok_and(|it| Locked::all_in(&it).iter().any(Locked::is_download))
        };
        self.new_lock_files.iter().any(has_downloads)
    }

    fn start_again(&self, slot: &mut Slot, keeps_compiles: bool) -> Result<(), ActionError> {
        let (root, own) = (&self.view.host.root, &self.job.spec.outputs);
        outputs::clear(root, own).and_then(|()| outputs::prepare(root, own))?;
        let tidy = match keeps_compiles {
            true => TargetFolderLease::restart,
            false => TargetFolderLease::empty,
        };
        let emptied = slot
            .reset()
            .and_then(|()| self.turn.iter().try_for_each(tidy));
        emptied.cannot("start it again")
    }
}
