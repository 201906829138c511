//! One action of a target: its key, its result if there is one, and else its run.

mod cargo;
mod delegate;
mod depfile;
mod execute;
mod fetch;
mod foresee;
mod grants;
mod hints;
mod keep;
mod launch;
mod listed;
mod lookup;
mod narrowing;
mod on_boards;
mod outputs;
mod parcel;
mod private_copy;
mod process;
mod recall;
mod shortcut;
mod spills;
mod surround;
mod tie;

pub(crate) use cargo::cargo_tools;
pub(crate) use execute::Pending;
pub(crate) use fetch::fetch_ingredients;
pub use foresee::{Foreseen, foresee};
pub(crate) use grants::Grants;
pub(crate) use narrowing::{Narrowing, Reads};
pub(crate) use outputs::capture_failure;
pub(crate) use parcel::Parcels;
pub(crate) use private_copy::copy_input;
pub(crate) use process::{Launch, Process, quoted};
pub(crate) use spills::Spills;

use crate::error::Halt;
use crate::receipt::Record;
use crate::round::Round;
use crate::target::{Input, Opened};
use crate::{ActionName, Event, Verdict};
use graph_cache::Digest;
use graph_kdl::resources::Need;
use graph_kdl::{Files, Recipe};
use graph_plan::layout::{OUT, beneath, join};
use graph_plan::{named_outputs, output_names, refuse_clashes};

#[derive(Clone)]
pub(crate) struct Action {
    /// Among its target's actions.
    pub position: usize,
    /// Its file, in a target with `each`.
    pub file: Option<String>,
    /// What only it may read, sorted.
    pub own: Vec<Input>,
    /// Its `{{out}}`.
    pub out: String,
    /// The outputs that must appear, relative to `out`.
    pub declared: Vec<String>,
    /// With `count` or `one-per`, they must appear in each run's folder instead.
    declared_per_board: Vec<String>,
    /// Other actions write to `out` too, so only the declared outputs are its own.
    shares_folder: bool,
    /// Its key, or with a depfile the key under which the lists of its reads are kept.
    pub base: Digest,
    /// Why it has to run.
    pub reasons: Vec<String>,
}

impl Action {
    /// The actions of a target, in the order of their files.
    pub(crate) fn all<'a>(round: &Round<'a>, opened: &Opened<'a>) -> Result<Vec<Self>, Halt> {
        if opened.target.recipe.each.is_none() {
            return Ok(vec![Self::new(opened, 0, None, Vec::new())?]);
        }
        let mentions = opened.per_file_mentions();
        let action = |(position, file): (usize, Input)| {
            Self::new(
                opened,
                position,
                Some(file.path.clone()),
                opened.inputs_for(round, file, &mentions)?,
            )
        };
        let actions: Vec<Self> = opened
            .each(round)?
            .into_iter()
            .enumerate()
            .map(action)
            .collect::<Result<_, _>>()?;
        // The planner has checked the files that are sources.
        if let Some(Files::Outputs { .. }) = opened.target.recipe.each {
            let files: Vec<_> = actions.iter().flat_map(|action| &action.file).collect();
            refuse_clashes(&opened.target.recipe, &files)?;
        }
        Ok(actions)
    }

    fn new(
        opened: &Opened<'_>,
        position: usize,
        file: Option<String>,
        own: Vec<Input>,
    ) -> Result<Self, Halt> {
        let recipe = &opened.target.recipe;
        let fans_out = recipe.needs.iter().any(Need::fans_out);
        let shares_folder = file.is_some() && graph_plan::shares_folder(recipe);
        let mut declared = Vec::new();
        for text in named_outputs(recipe).chain(&recipe.depfile) {
            declared.extend(output_names(text, file.as_deref())?);
        }
        declared.sort_unstable();
        declared.dedup();
        let declared_per_board = if fans_out {
            std::mem::take(&mut declared)
        } else {
            Vec::new()
        };
        let out = own_folder(recipe, &opened.folder, file.as_deref());
        // Two files may have the same inputs.
        let base = graph_cache::Hasher::default()
            .digest(&Input::ingredients(&own).digest(opened.base))
            .field(file.as_deref().unwrap_or_default())
            .finish();
        Ok(Self {
            position,
            file,
            own,
            out,
            declared,
            declared_per_board,
            shares_folder,
            base,
            reasons: Vec::new(),
        })
    }

    pub(crate) fn name<'s>(&'s self, opened: &'s Opened<'_>) -> ActionName<'s> {
        ActionName {
            file: self.file.as_deref(),
            ..ActionName::of_target(opened.head)
        }
    }

    /// The record of an action that was not tried.
    pub(crate) fn blank_record(&self, round: &Round<'_>) -> Record {
        Record {
            file: self.file.clone(),
            out: self.out.clone(),
            key: self.base,
            reasons: self.reasons.clone(),
            round: Some(round.began),
            ..Record::default()
        }
    }

    /// For a dry run.
    pub(crate) fn announce<'a>(&self, round: &Round<'a>, opened: &Opened<'a>) {
        let board = |alias: &str, attribute: &str| Some(format!("{{{{{alias}.{attribute}}}}}"));
        let commands = || {
            Launch::new(round, opened, self, &self.out, &board)
                .map(|launch| launch.lines())
                .unwrap_or_default()
        };
        (round.sink)(&Event::WouldRun {
            action: self.name(opened),
            reasons: &self.reasons,
            commands: &commands,
        });
    }
}

/// The `{{out}}` of the action for `file`, in a target whose outputs lie in `folder`.
fn own_folder(recipe: &Recipe, folder: &str, file: Option<&str>) -> String {
    match file {
        Some(file) if !graph_plan::shares_folder(recipe) => {
            let inside = beneath(OUT, file).unwrap_or(file).trim_start_matches('/');
            join(folder, &inside.replace("../", "__/"))
        }
        _ => folder.to_owned(),
    }
}

impl Verdict {
    pub(crate) fn of<T>(result: &Result<T, Halt>) -> Self {
        match result {
            Ok(_) => Self::Passed,
            Err(Halt::Failed(_) | Halt::Surroundings(_)) => Self::Failed,
            Err(Halt::Cancelled) => Self::Cancelled,
            Err(Halt::Postponed) => Self::Skipped,
        }
    }
}
