//! The commands of a plan, as far as they can be told without building anything.

use super::launch::{as_operand, fill_place};
use super::own_folder;
use crate::open_ledger;
use crate::receipt::Receipt;
use graph_kdl::{Body, Files, Hole, Label, Recipe, Step, Text};
use graph_plan::layout::{beneath, join, out_folder};
use graph_plan::{Glob, NodeId, Plan, PlanError, Sources, Workspace};
use graph_plan::{named_outputs, output_names, per_file_inputs};
use std::path::Path;

/// One command of an action.
pub enum Foreseen {
    /// The program and its arguments.
    Run(Vec<String>),
    Sh(String),
}

/// Every `run` and `sh` line of every action. A target's outputs are taken to be those that it
/// declares, or else those of its last build.
pub fn foresee(
    workspace: &Workspace<'_>,
    plan: &Plan<'_>,
    root: &Path,
) -> Result<Vec<Foreseen>, PlanError> {
    let targets: Vec<_> = plan.heads().iter().map(|head| head.target()).collect();
    let sources = PlanError::collect(workspace.sources_by_crate(&targets))?;
    let ledger = open_ledger();
    let (mut commands, mut outputs) = (Vec::new(), Vec::new());
    for node in plan.ids() {
        let forecast = Forecast {
            plan,
            node,
            outputs: &outputs,
            recipe: &targets[node].recipe,
            sources: &sources[node],
            root,
            folder: out_folder(plan[node].label),
        };
        let mut made = Vec::new();
        for file in forecast.actions() {
            commands.extend(forecast.commands(file.as_deref()));
            for text in named_outputs(forecast.recipe) {
                made.extend(output_names(text, file.as_deref())?);
            }
        }
        if let Some(receipt) = Receipt::of(&ledger, plan[node].label).filter(|_| made.is_empty()) {
            let records = receipt.records(&ledger, plan[node].label);
            let past = records.into_iter().flatten().flat_map(|it| it.outputs);
            made.extend(past.filter_map(|it| Some(beneath(&forecast.folder, &it.path)?.into())));
        }
        made.sort_unstable();
        outputs.push(made);
    }
    Ok(commands)
}

struct Forecast<'f> {
    plan: &'f Plan<'f>,
    node: NodeId,
    /// The names in the folder of each earlier target.
    outputs: &'f [Vec<String>],
    recipe: &'f Recipe,
    sources: &'f Sources,
    root: &'f Path,
    folder: String,
}

impl Forecast<'_> {
    /// The file of each action.
    fn actions(&self) -> Vec<Option<String>> {
        let files = match &self.recipe.each {
            None => return vec![None],
            Some(Files::Outputs { label, glob }) => self.files(&label.value, glob.as_ref(), None),
            Some(Files::Sources(_)) => {
                let each = self.sources.files.iter().filter(|file| file.uses.each);
                each.map(|file| file.path.clone()).collect()
            }
        };
        files.into_iter().map(Some).collect()
    }

    fn commands(&self, file: Option<&str>) -> Vec<Foreseen> {
        let Body::Steps(steps) = &self.recipe.body else {
            return Vec::new();
        };
        let out = own_folder(self.recipe, &self.folder, file);
        let fill = |hole: &Hole| match hole {
            Hole::Inputs => self.listed(file),
            Hole::Output { label, glob: None } => {
                let members = self.members(label).into_iter();
                members.map(|it| out_folder(self.plan[it].label)).collect()
            }
            Hole::Output { label, glob } => self.files(label, glob.as_ref(), file),
            Hole::Board { .. } => vec![hole.to_string()],
            _ => fill_place(hole, &out, self.root, file),
        };
        let foreseen = steps.iter().filter_map(|step| match step {
            Step::Run { argv, .. } => Some(Foreseen::Run(
                argv.iter().flat_map(|word| word.words(&fill)).collect(),
            )),
            Step::Sh(script) => Some(Foreseen::Sh(script.script(&fill))),
            Step::Cargo(_) => None,
        });
        foreseen.collect()
    }

    /// `{{inputs}}`
    fn listed(&self, file: Option<&str>) -> Vec<String> {
        let own: Vec<Glob> = (per_file_inputs(self.recipe).into_iter())
            .filter_map(|text| Glob::new(&Glob::for_file(text, file?), &text.span).ok())
            .collect();
        let sources = (self.sources.files.iter())
            .filter(|it| it.uses.listed || own.iter().any(|glob| glob.matches(&it.path)));
        let mut paths: Vec<String> = sources.map(|it| as_operand(&it.path)).collect();
        for input in &self.recipe.inputs {
            if let Files::Outputs { label, glob } = &input.files {
                paths.extend(self.files(&label.value, glob.as_ref(), file));
            }
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// Those of a dependency's outputs that a glob names, or all of them.
    fn files(&self, label: &Label, glob: Option<&Text>, file: Option<&str>) -> Vec<String> {
        let pattern = glob.map_or("**".into(), |it| {
            Glob::for_file(it, file.unwrap_or_default())
        });
        let Ok(glob) = Glob::new(&pattern, &Default::default()) else {
            return Vec::new();
        };
        let mut paths = Vec::new();
        for member in self.members(label) {
            let folder = out_folder(self.plan[member].label);
            let made = self.outputs[member].iter().filter(|it| glob.matches(it));
            match glob.is_literal() {
                true => paths.push(join(&folder, glob.base())),
                false => paths.extend(made.map(|name| join(&folder, name))),
            }
        }
        paths
    }

    fn members(&self, label: &Label) -> Vec<NodeId> {
        let label = label.to_string();
        let deps = self.plan.deps(self.node).iter();
        let named = deps.filter(|&&dep| self.plan[dep].label == label);
        let members = named.flat_map(|&dep| self.plan.members(dep));
        members.filter(|&it| self.plan[it].has_outputs).collect()
    }
}
