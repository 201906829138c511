//! Tasks that need resources. Several runs take turns, since there is one terminal.

use super::Opened;
use crate::action::{Action, Launch};
use crate::boards::{Desk, Errand, Held, attend};
use crate::error::Halt;
use crate::interrupt;
use crate::round::Round;
use graph_process::JobSlots;
use std::io;

pub(super) fn run<'a>(
    round: &Round<'a>,
    opened: &Opened<'a>,
    action: &Action,
    slots: &JobSlots,
) -> Result<(), Halt> {
    let desk = Desk::default();
    let errand = Errand::new(
        round,
        desk.host(round)?,
        &opened.target.recipe,
        action.name(opened),
    )?;
    for mut series in errand.series.clone() {
        for _ in 0..series.runs {
            let mut guardian = Errand::guardian();
            slots.configure(&mut guardian);
            if round.request.stdout_is_taken {
                guardian.stdout(io::stderr());
            }
            let mut request = errand.request(&series);
            request.on_terminal = true;
            let interrupts = interrupt::Guard::new(round.cancel);
            let mut held = errand.acquire(&mut series, &request, guardian, None)?;
            let own = held.folder.as_ref().map(|folder| action.in_folder(folder));
            let result = run_on(
                round,
                opened,
                own.as_ref().unwrap_or(action),
                &mut held,
                &interrupts,
            );
            errand.release(held, result)?;
        }
    }
    Ok(())
}

fn run_on<'a>(
    round: &Round<'a>,
    opened: &Opened<'a>,
    action: &Action,
    held: &mut Held,
    interrupts: &interrupt::Guard,
) -> Result<(), Halt> {
    if opened.head.has_outputs {
        action.make_folders()?;
    }
    let mut launch = Launch::new(round, opened, action, &action.out, &|alias, attribute| {
        held.attribute(alias, attribute)
    })?;
    launch.spill_long_scripts(held.guardian.temp_dir())?;
    let deadline = super::task::begin(round, opened, action, &launch);
    for process in &launch.processes {
        let order = launch.for_guardian(process, deadline);
        launch.judge(process, attend(&mut held.guardian, order, interrupts)?)?;
    }
    action.check_declared()
}
