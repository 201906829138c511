//! `graph resources explain`: each stage of the choice for a target.

use super::describe;
use crate::failure::Failure;
use crate::one_target::OneTarget;
use graph_plan::Workspace;
use graph_resources::Sifted;
use graph_run::boards::{Host, lock_folder, needs_of};
use std::io::{self, Write};
use std::process::ExitCode;

pub(super) fn main(target: &OneTarget) -> Result<ExitCode, Failure> {
    target.inspect(explain)
}

fn explain(workspace: &Workspace<'_>, label: &str) -> Result<ExitCode, Failure> {
    let needs = needs_of(&workspace.declared(label)?.recipe);
    let host = Host::open(&workspace.settings.lab).map_err(Failure::Invalid)?;
    let folder = lock_folder()?;
    let history = folder.history_for_caller(&host.lab);
    let chooser = host.chooser(&history);

    let mut out = io::stdout().lock();
    if needs.is_empty() {
        writeln!(out, "{label} needs no resource")?;
    }
    for need in &needs {
        let choice = chooser.choose(need, &mut fastrand::Rng::new());
        let alias = need.alias.iter().map(|alias| format!(" as {alias}"));
        writeln!(
            out,
            "{label} needs {}{}",
            need.name.value,
            String::from_iter(alias)
        )?;
        writeln!(out, "1. Candidates: {}", stage(&choice.candidates))?;
        writeln!(out, "2. After the filters: {}", stage(&choice.filtered))?;
        writeln!(out, "3. Ranked:")?;
        for (board, score) in &choice.ranked {
            let holders = folder.holders(&board.name)?.into_iter();
            let holders: String = holders.map(|holder| format!(", {holder}")).collect();
            writeln!(
                out,
                "  {}: band {}, {}{holders}",
                board.name,
                score.band,
                describe(score)
            )?;
        }
    }
    match chooser.series(&needs) {
        Err(error) => writeln!(
            out,
            "It cannot run: {}",
            error.to_string().lines().next().unwrap_or_default()
        )?,
        Ok(all) => {
            for (index, _) in needs.iter().enumerate().filter(|(_, need)| need.fans_out()) {
                for series in &all {
                    let of_value = series.value.iter().map(|value| format!("For {value:?}: "));
                    let boards = series.boards[index].join(", ");
                    writeln!(
                        out,
                        "{}{} of {boards}",
                        String::from_iter(of_value),
                        series.runs
                    )?;
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn stage(sifted: &Sifted<'_>) -> String {
    let kept: Vec<&str> = sifted.kept.iter().map(|board| &*board.name).collect();
    match kept.is_empty() {
        true => format!("none{sifted}"),
        false => format!("{}{sifted}", kept.join(", ")),
    }
}
