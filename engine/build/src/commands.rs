//! The commands of a plan, as far as they can be told without building anything.

use crate::History;
use crate::target::dependency;
use graph_action::{ActionError, Given, Input, Origin, Program, Resolver, RunOptions};
use graph_cache::Root;
use graph_cache::store::{Content, Output};
use graph_exec::Compile;
use graph_plan::layout::{join, out_folder};
use graph_plan::{Plan, PlanError, Workspace};
use std::convert::Infallible;
use std::sync::Arc;

#[derive(Default)]
pub struct PlannedCommands {
    /// The program and the arguments of each `run` line, after the folder that it starts in.
    pub runs: Vec<(String, Vec<String>)>,
    pub scripts: Vec<(String, String)>,
    /// What the other programs, such as make, compiled in their last builds.
    pub compiles: Vec<Compile>,
}

/// Those of every action. A target's outputs are taken to be those that it declares, or else those
/// of its last build.
pub fn planned_commands(
    root: &Root,
    workspace: &Workspace<'_>,
    plan: &Plan<'_>,
) -> Result<PlannedCommands, PlanError> {
    let templates = workspace.templates(&Vec::from_iter(plan.heads()))?;
    let (history, location) = (History::open(root), crate::checkout::location(root));
    let (mut commands, mut outputs) = (PlannedCommands::default(), Vec::<Arc<[Output]>>::new());
    // No command rests on what a file holds.
    let unread = Content::file(Default::default(), 0, Content::PLAIN);
    for (id, planned) in plan.ids().zip(templates) {
        let source = |it: &graph_plan::Source| Input {
            listed: it.uses.listed,
            ..Input::new(it.path.clone(), unread.clone(), Origin::Source)
        };
        let dependencies = plan
            .deps(id)
            .iter()
            .flat_map(|&dep| dependency::<Infallible>(plan, dep, |it| Ok(outputs[it].clone())));
        let resolver = Resolver::new(Given {
            target: plan[id].target(),
            sources: planned.template.sources.files.iter().map(source).collect(),
            template: planned.template,
            folder: out_folder(plan[id].label),
            implied: Vec::new(),
            dependencies: dependencies.collect(),
            outputs_are_guessed: true,
            location: &location,
        });
        let actions = resolver.and_then(|it| it.actions(RunOptions::default()));
        let actions = actions
            .map_err(|error: ActionError| PlanError::Infrastructure(error.message().to_owned()))?;
        let mut made = Vec::new();
        for spec in actions.into_iter().map(|it| it.spec) {
            made.extend(
                spec.outputs
                    .declared()
                    .filter(|it| spec.outputs.depfile.as_ref() != Some(it))
                    .map(|it| join(&spec.outputs.folder, it)),
            );
            for command in spec.commands {
                let folder = join(&location.root, &spec.cwd);
                match command.program {
                    Program::Run(words) => commands.runs.push((folder, words)),
                    Program::Script { text, .. } => commands.scripts.push((folder, text)),
                    Program::Helper { .. } | Program::Fetch(_) => {}
                }
            }
        }
        let past = history.of(plan[id].label).unwrap_or_default();
        commands
            .compiles
            .extend(past.iter().flat_map(|action| action.compiles()));
        if made.is_empty() {
            made.extend(
                past.iter()
                    .flat_map(|action| action.outputs())
                    .map(|it| it.path.clone()),
            );
        }
        made.sort_unstable();
        outputs.push(
            made.into_iter()
                .map(|path| Output {
                    path,
                    content: unread.clone(),
                })
                .collect(),
        );
    }
    Ok(commands)
}
