//! What a declaration names: other targets, programs and files.

use crate::layout::join;
use graph_kdl::{Body, Files, Hole, Kind, Pattern, Recipe, Span, Step, Target, Text};

/// Every mention of another target, with its place.
pub fn mentions(target: &Target) -> Vec<(Pattern, &Span)> {
    let recipe = &target.recipe;
    let mut found: Vec<_> = recipe
        .deps
        .iter()
        .map(|dep| (dep.value.clone(), &dep.span))
        .collect();
    for files in recipe.files() {
        if let Files::Outputs { label, .. } = files {
            found.push((Pattern::Exact(label.value.clone()), &label.span));
        }
    }
    for text in recipe.texts() {
        for hole in text.holes() {
            if let Hole::Output { label, .. } = hole {
                found.push((Pattern::Exact(label.clone()), &text.span));
            }
        }
    }
    found
}

/// The `run` lines: arguments, and standard input.
fn runs(recipe: &Recipe) -> impl Iterator<Item = (&[Text], Option<&Text>)> {
    recipe.steps().iter().filter_map(|step| match step {
        Step::Run { argv, stdin, .. } => Some((&argv[..], stdin.as_ref())),
        Step::Sh(_) | Step::Cargo(_) => None,
    })
}

/// Its `tools`, and the programs that it starts by a name or a path that is known beforehand.
/// Each path is from the root.
pub fn programs(recipe: &Recipe) -> Vec<(String, &Span)> {
    const LATER: &str = "\0";
    let texts = match &recipe.body {
        Body::Console(session) => session.programs(),
        _ => runs(recipe).filter_map(|(argv, _)| argv.first()).collect(),
    };
    let is_case = |hole: &Hole| matches!(hole, Hole::Matches { .. });
    let started = texts.into_iter().flat_map(|text| {
        // Each `let … for=` may name another program.
        let cases = text.holes().into_iter().filter(move |hole| is_case(hole));
        cases.map(Some).chain([None]).filter_map(move |case| {
            let fill = |hole: &Hole| match is_case(hole) && Some(hole) != case {
                true => Vec::new(),
                false => vec![LATER.to_owned()],
            };
            let program = text.words(&fill).into_iter().next()?;
            let program = match &recipe.cwd {
                Some(cwd) if program.contains('/') && !program.starts_with('/') => {
                    join(&cwd.string(&fill), &program)
                }
                _ => program,
            };
            (!program.contains(LATER)).then_some((program, &text.span))
        })
    });
    started
        .chain(
            recipe
                .tools
                .iter()
                .map(|tool| (tool.value.clone(), &tool.span)),
        )
        .collect()
}

/// Whether a `run` line may start this program, which is one of [`programs`].
pub fn starts(recipe: &Recipe, program: &str) -> bool {
    let is_it = |first: &Text| {
        first
            .plain()
            .is_none_or(|it| it.split(' ').next() == Some(program))
    };
    runs(recipe).filter_map(|(argv, _)| argv.first()).any(is_it)
}

/// The files that the body itself opens: standard input, images and run files.
pub(crate) fn files_read(recipe: &Recipe) -> Vec<&Text> {
    match &recipe.body {
        Body::Console(session) => session.input_files(),
        _ => runs(recipe).filter_map(|(_, stdin)| stdin).collect(),
    }
}

/// The globs over sources in `inputs`, each with whether it is optional.
pub(crate) fn source_inputs(recipe: &Recipe) -> impl Iterator<Item = (&Text, bool)> {
    recipe.inputs.iter().filter_map(|input| match &input.files {
        Files::Sources(text) => Some((text, input.optional)),
        Files::Outputs { .. } => None,
    })
}

/// The globs over sources that differ for each file of an `each`.
pub fn per_file_inputs(recipe: &Recipe) -> Vec<&Text> {
    let is_per_file = |text: &&Text| match &text.holes()[..] {
        [] => false,
        // The file itself is an input already, and may be an output.
        [Hole::File] if text.parts.len() == 1 => false,
        holes => holes
            .iter()
            .all(|hole| matches!(hole, Hole::File | Hole::Dir | Hole::Stem)),
    };
    source_inputs(recipe)
        .map(|(text, _)| text)
        .chain(files_read(recipe))
        .filter(is_per_file)
        .collect()
}

/// Whether any of its texts has this `{{…}}`.
pub fn has_hole(recipe: &Recipe, hole: &Hole) -> bool {
    recipe
        .texts()
        .iter()
        .any(|text| text.holes().contains(&hole))
}

pub(crate) fn has_outputs(target: &Target) -> bool {
    let writes = |step: &Step| match step {
        Step::Run { stdout, .. } => stdout.is_some(),
        Step::Sh(_) => false,
        Step::Cargo(_) => true,
    };
    match (&target.recipe.body, target.kind) {
        (_, Kind::Group) => false,
        (Body::Steps(steps), Kind::Task) => {
            steps.iter().any(writes)
                || target.recipe.outputs.len() + target.recipe.optional_outputs.len() > 0
                || has_hole(&target.recipe, &Hole::Out)
        }
        _ => true,
    }
}
