//! The outputs that a recipe declares, for each of its actions.

use crate::file_part;
use crate::layout::{ancestors, beneath, normalize};
use graph_kdl::resources::Need;
use graph_kdl::{Body, Diagnostic, Recipe, Step, Text};
use rustc_hash::FxHashMap;

/// Its required `outputs` and each `stdout=`.
pub fn named_outputs(recipe: &Recipe) -> impl Iterator<Item = &Text> {
    let steps = match &recipe.body {
        Body::Steps(steps) => &steps[..],
        _ => &[],
    };
    let redirected = steps.iter().filter_map(|step| match step {
        Step::Run { stdout, .. } => stdout.as_ref(),
        Step::Sh(_) | Step::Cargo(_) => None,
    });
    recipe.outputs.iter().chain(redirected)
}

/// Whether the actions of its `each` write to one folder, and not each to its own.
pub fn shares_folder(recipe: &Recipe) -> bool {
    let mut declared = named_outputs(recipe).chain(&recipe.optional_outputs);
    declared.next().is_some() && !recipe.needs.iter().any(Need::fans_out)
}

/// The names under `{{out}}` that a setting gives for this file.
pub fn output_names(text: &Text, file: Option<&str>) -> Result<Vec<String>, Diagnostic> {
    let part = |placeholder: &_| file.and_then(|file| file_part(placeholder, file));
    let words = text.words(&|placeholder| Vec::from_iter(part(placeholder).map(str::to_owned)));
    let name = |word: &String| match normalize(word) {
        name if !name.is_empty() && beneath("", &name).is_some() => Ok(name),
        _ => Err(Diagnostic::new(
            format!("the output `{word}` would lie outside the output folder"),
            &text.span,
        )
        .help("name it after `{{stem}}` alone")),
    };
    words.iter().map(name).collect()
}

/// Fails if the actions for two files of an `each` would write one output, or one inside another.
pub fn refuse_clashes(recipe: &Recipe, files: &[impl AsRef<str>]) -> Result<(), Diagnostic> {
    if !shares_folder(recipe) {
        return Ok(());
    }
    let mut written = Vec::with_capacity(files.len());
    for text in named_outputs(recipe)
        .chain(&recipe.optional_outputs)
        .chain(&recipe.depfile)
    {
        for file in files.iter().map(AsRef::as_ref) {
            let names = output_names(text, Some(file))?;
            written.extend(names.into_iter().map(|name| (name, file, text)));
        }
    }
    let owners: FxHashMap<&str, &str> = written.iter().map(|it| (&*it.0, it.1)).collect();
    for (name, file, text) in &written {
        let mut others = (ancestors(name).chain([&**name])).filter_map(|path| owners.get(path));
        if let Some(other) = others.find(|other| *other != file) {
            let message = format!("`{file}` and `{other}` would both write `{name}`");
            return Err(Diagnostic::new(message, &text.span)
                .help("name it after the whole path, with `{{dir}}/{{stem}}` or `{{file}}`"));
        }
    }
    Ok(())
}
