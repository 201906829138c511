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
mod narrowing;
mod on_boards;
mod parcel;
mod private_copy;
mod recall;
mod secrets;
mod surround;

pub(crate) use cargo::cargo_tools;
pub(crate) use execute::Pending;
pub(crate) use fetch::fetch_ingredients;
pub use foresee::{Foreseen, foresee};
pub(crate) use grants::Grants;
pub(crate) use launch::{Launch, Process, quoted};
pub(crate) use narrowing::{Narrowing, Reads};
pub(crate) use parcel::Parcels;
pub(crate) use private_copy::copy_input;

use crate::error::{Context, Halt};
use crate::receipt::{LogPlace, Made, Record};
use crate::round::Round;
use crate::target::{Input, Opened};
use crate::{ActionName, Event, Verdict};
use graph_cache::store::{CaptureError, Captured, Entry, capture};
use graph_cache::{Digest, Stamp};
use graph_kdl::resources::Need;
use graph_kdl::{Files, Recipe};
use graph_plan::layout::{OUT, beneath, join, split};
use graph_plan::{Ingredients, named_outputs, output_names, refuse_clashes};
use std::fs;
use std::path::Path;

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
        let mut keyed = Ingredients::default();
        own.iter()
            .for_each(|input| keyed.add(input.kind(), &*input.path, input.digest));
        // Two files may have the same inputs.
        let base = graph_cache::Hasher::default()
            .digest(&keyed.digest(opened.base))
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
            label: opened.head.label,
            kind: opened.head.kind,
            file: self.file.as_deref(),
        }
    }

    /// The ingredients of its key that it shares with no other action.
    pub(crate) fn ingredients<'s>(
        &'s self,
        round: &Round<'_>,
        opened: &'s Opened<'_>,
        reads: Option<&'s Reads>,
    ) -> Ingredients<'s> {
        let mut ingredients = reads
            .map(|reads| reads.ingredients(round, opened, self))
            .unwrap_or_default();
        self.own
            .iter()
            .for_each(|input| ingredients.add(input.kind(), &*input.path, input.digest));
        ingredients
    }

    fn key(&self, round: &Round<'_>, opened: &Opened<'_>, reads: Option<&Reads>) -> Digest {
        reads.map_or(self.base, |reads| {
            reads.ingredients(round, opened, self).digest(self.base)
        })
    }

    /// Its result from the last build, or else from the store.
    pub(crate) fn look_up(&self, round: &Round<'_>, opened: &Opened<'_>) -> Option<Record> {
        let earlier = opened
            .earlier(self)
            .filter(|record| opened.may_reuse(round, record));
        if let Some(record) =
            earlier.filter(|record| record.key == self.key(round, opened, record.reads.as_ref()))
        {
            return Some(record.clone());
        }
        if !opened.may_be_cached(round) {
            return None;
        }
        let lists = match opened.narrowing {
            Some(_) => Reads::stored(round.store, &self.base)
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        };
        lists.into_iter().find_map(|reads| {
            let key = self.key(round, opened, reads.as_ref());
            Some(self.record_of(round.store.get(&key)?, reads))
        })
    }

    /// The record of a stored result, whose outputs are not on disk yet.
    fn record_of(&self, entry: Entry, reads: Option<Reads>) -> Record {
        let log = if entry.has_log() {
            LogPlace::Store
        } else {
            LogPlace::Nowhere
        };
        let made = entry.outputs.into_iter().map(|output| Made {
            path: join(&self.out, &output.path),
            content: output.content,
            stamp: Stamp::ABSENT,
        });
        let (file, out, duration) = (self.file.clone(), self.out.clone(), entry.duration);
        Record {
            file,
            out,
            key: entry.key,
            verdict: Verdict::Passed,
            reusable: true,
            duration,
            outputs: made.collect(),
            reads,
            log,
            ..Record::default()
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

    pub(crate) fn make_folders(&self) -> Result<(), Halt> {
        let nested = self
            .declared
            .iter()
            .map(|name| split(name).0)
            .filter(|folder| !folder.is_empty());
        let mut folders = [""]
            .into_iter()
            .chain(nested)
            .map(|folder| join(&self.out, folder));
        folders
            .try_for_each(fs::create_dir_all)
            .cannot(format_args!("create `{}`", self.out))
    }

    /// Removes what it wrote.
    fn clear(&self) -> Result<(), Halt> {
        let own = if self.shares_folder {
            &self.declared[..]
        } else {
            &[String::new()][..]
        };
        let mut paths = own.iter().map(|name| join(&self.out, name));
        paths
            .try_for_each(|path| crate::target::remove(Path::new(&path)))
            .cannot(format_args!("clear `{}`", self.out))
    }

    pub(crate) fn capture(&self) -> Result<Captured, Halt> {
        let captured = capture(
            Path::new(&self.out),
            self.shares_folder.then_some(&self.declared),
        )
        .map_err(|error| capture_failure(&self.out, error))?;
        self.check_declared().map(|()| captured)
    }

    pub(crate) fn check_declared(&self) -> Result<(), Halt> {
        // A shared folder's outputs are looked for when they are captured.
        let mut names = self.declared.iter().filter(|_| !self.shares_folder);
        let is_absent = |name: &&String| fs::symlink_metadata(join(&self.out, name)).is_err();
        names
            .find(is_absent)
            .map_or(Ok(()), |name| Err(self.missing(name)))
    }

    fn missing(&self, name: &str) -> Halt {
        capture_failure(&self.out, CaptureError::Missing(name.to_owned()))
    }

    pub(crate) fn made(&self, captured: &Captured) -> Vec<Made> {
        let outputs = captured.outputs.iter().zip(&captured.stamps);
        outputs
            .map(|(output, &stamp)| Made {
                path: join(&self.out, &output.path),
                content: output.content.clone(),
                stamp,
            })
            .collect()
    }
}

pub(crate) fn capture_failure(out: &str, error: CaptureError) -> Halt {
    match error {
        CaptureError::Missing(name) => {
            let path = join(out, &name);
            Halt::Failed(format!(
                "it ended well, but did not make its output `{path}`"
            ))
        }
        CaptureError::Io { .. } => Halt::Surroundings(error.to_string()),
        _ => Halt::Failed(error.to_string()),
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
