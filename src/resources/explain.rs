//! `graph resources explain`: each stage of the choice for a target.

use crate::failure::Failure;
use crate::one_target::OneTarget;
use graph_build::boards::{BoardHost, needs_of};
use graph_plan::Workspace;
use graph_resources::{BoardHistory, BoardStatus, Shortlist, User, read_lab, statuses};
use std::io::{self, Write};
use std::process::ExitCode;

pub(super) fn main(target: &OneTarget) -> Result<ExitCode, Failure> {
    target.inspect(explain)
}

fn explain(workspace: &Workspace<'_>, label: &str) -> Result<ExitCode, Failure> {
    let needs = needs_of(&workspace.declared(label)?.recipe);
    let lab = read_lab(&workspace.settings.lab).map_err(Failure::Invalid)?;
    let user = User::current();
    let host = BoardHost { lab, user };
    let statuses = statuses(&host.lab, &host.user)?;
    let record = |it: &BoardStatus| (it.name.clone(), it.record.clone());
    let known = statuses.values().flatten().filter(|it| !it.is_inherited);
    let history = BoardHistory(known.map(record).collect());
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
            let state: String = match statuses.get(&board.name) {
                Some(Ok(status)) => status.holders.iter().map(|it| format!(", {it}")).collect(),
                Some(Err(cause)) => format!(", passed over: {cause}"),
                None => String::new(),
            };
            writeln!(out, "  {}: band {}, {score}{state}", board.name, score.band)?;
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

fn stage(selection: &Shortlist<'_>) -> String {
    let kept: Vec<&str> = selection.kept.iter().map(|board| &*board.name).collect();
    match kept.is_empty() {
        true => format!("none{selection}"),
        false => format!("{}{selection}", kept.join(", ")),
    }
}
