//! What a declaration names: other targets, programs and files.

use crate::layout::{OUT, beneath, join, normalize};
use graph_kdl::{Body, Files, Kind, Pattern, Placeholder, Recipe, Span, Step, Target, Text};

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
        for placeholder in text.placeholders() {
            if let Placeholder::Output { label, .. } = placeholder {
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
    let is_case = |placeholder: &Placeholder| matches!(placeholder, Placeholder::Matches { .. });
    let started = texts.into_iter().flat_map(|text| {
        // Each `let … for=` may name another program.
        let cases = text
            .placeholders()
            .into_iter()
            .filter(move |placeholder| is_case(placeholder));
        cases.map(Some).chain([None]).filter_map(move |case| {
            let fill = |placeholder: &Placeholder| match is_case(placeholder)
                && Some(placeholder) != case
            {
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

/// The file of the workspace that a `fetch` copies.
pub(crate) fn fetched_file(recipe: &Recipe) -> Option<String> {
    let Body::Fetch(fetch) = &recipe.body else {
        return None;
    };
    (fetch.path().map(normalize)).filter(|it| beneath(OUT, it).is_none())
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
    let is_per_file = |text: &&Text| match &text.placeholders()[..] {
        [] => false,
        // The file itself is an input already, and may be an output.
        [Placeholder::File] if text.parts.len() == 1 => false,
        placeholders => placeholders.iter().all(|placeholder| {
            matches!(
                placeholder,
                Placeholder::File | Placeholder::Dir | Placeholder::Stem
            )
        }),
    };
    source_inputs(recipe)
        .map(|(text, _)| text)
        .chain(files_read(recipe))
        .filter(is_per_file)
        .collect()
}

/// Whether any of its texts has this `{{…}}`.
pub fn has_placeholder(recipe: &Recipe, placeholder: &Placeholder) -> bool {
    recipe
        .texts()
        .iter()
        .any(|text| text.placeholders().contains(&placeholder))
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
                || has_placeholder(&target.recipe, &Placeholder::Out)
        }
        _ => true,
    }
}
