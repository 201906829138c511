//! Plans a whole workspace, going on past each mistake to find the next.

use super::Linker;
use crate::body::source_inputs;
use crate::file_part;
use crate::{Glob, PlanError, Sources, Workspace};
use graph_cache::parallel;
use graph_kdl::{Diagnostic, Files, Pattern, Placeholder, Recipe, Target, Text};
use std::sync::Arc;

/// All that [`Workspace::check`] found.
#[derive(Default)]
pub struct Checked {
    /// Those of the files that could be read, with their places.
    pub targets: Vec<Arc<Target>>,
    pub errors: Vec<PlanError>,
    /// What is allowed, but seldom meant.
    pub warnings: Vec<Diagnostic>,
}

impl Workspace<'_> {
    /// Reads every package and finds every target's sources.
    pub fn check(&self) -> Checked {
        let mut checked = Checked::default();
        let stop = self.check_into(&mut checked).err();
        checked.errors.extend(stop);
        checked
    }

    fn check_into(&self, checked: &mut Checked) -> Result<(), PlanError> {
        let mut names = self.declared_packages("")?;
        match self.implicit_packages() {
            Ok(implicit) => names.extend(implicit),
            Err(error) => checked.errors.push(error),
        }
        let mut linker = Linker::new(self);
        if linker.load(names.iter().map(String::as_str)).is_err() {
            for name in names.iter().map(String::as_str) {
                if let Err(error) = self.packages(&[name]) {
                    checked.errors.push(error);
                    linker.packages.insert(name.to_owned(), Some(0..0));
                    linker.broken.push(name.to_owned());
                }
            }
            linker.load(names.iter().map(String::as_str))?;
        }
        for pattern in self.declared_settings()?.default {
            if !matches!(&pattern.value, Pattern::Exact(label) if linker.broken.contains(&label.package))
            {
                let mistake = linker.find(&pattern.value)?.err().map(PlanError::from);
                checked
                    .errors
                    .extend(mistake.map(|it| it.placed(&pattern.span)));
            }
        }
        let declared = parallel::map(&linker.heads, 64, |head| self.declared(head.label));
        checked.targets = PlanError::collect(declared)?;
        let all = (0..linker.heads.len()).collect();
        checked.errors.extend(linker.link(all).err());
        for (target, sources) in checked
            .targets
            .iter()
            .zip(self.sources_by_crate(&checked.targets))
        {
            match sources {
                Ok(sources) => {
                    checked
                        .warnings
                        .extend(unmatched_globs(&target.recipe, &sources));
                    checked
                        .warnings
                        .extend(unmatched_cases(&target.recipe, &sources));
                }
                Err(error) => checked.errors.push(error),
            }
        }
        Ok(())
    }
}

/// The `let … for=` that hold for no source of the `each`.
fn unmatched_cases(recipe: &Recipe, sources: &Sources) -> Vec<Diagnostic> {
    let mut unmatched = Vec::new();
    if (recipe.each_files().iter()).any(|it| matches!(it, Files::Outputs { .. })) {
        return unmatched;
    }
    for text in recipe.texts() {
        for placeholder in text.placeholders() {
            let mut files = sources.files.iter().filter(|file| file.uses.each);
            if let Placeholder::Matches { variable, glob } = placeholder
                && !files.any(|file| file_part(placeholder, &file.path).is_some())
            {
                let message =
                    format!("`let {variable} … for=\"{glob}\"` matches no file of `each`");
                unmatched
                    .push(Diagnostic::new(message, &text.span).help("give the path from the root"));
            }
        }
    }
    unmatched
}

/// The globs over sources that give no file.
fn unmatched_globs(recipe: &Recipe, sources: &Sources) -> impl Iterator<Item = Diagnostic> {
    let each = recipe.each_files().iter().filter_map(|each| match each {
        Files::Sources(text) => Some(text),
        Files::Outputs { .. } => None,
    });
    let plain = source_inputs(recipe)
        .filter_map(|(text, optional)| (!optional).then_some(text))
        .chain(each)
        .filter(|text| text.placeholders().is_empty());
    let patterns = plain.flat_map(|text: &Text| {
        let words = text.words(&|_: &Placeholder| Vec::new());
        words.into_iter().map(move |word| (word, &text.span))
    });
    patterns.filter_map(|(pattern, span)| {
        let glob = Glob::new(&pattern, span)
            .ok()
            .filter(|it| !it.is_literal())?;
        let is_unmatched = !sources.files.iter().any(|file| glob.matches(&file.path));
        is_unmatched.then(|| {
            Diagnostic::new(format!("`{pattern}` matches no file"), span)
                .help("paths are relative to the root, and wildcards pass over what git ignores")
        })
    })
}
