//! Where a target's sources can lie, told from its declaration alone.
//!
//! A question about a few files then needs the sources of only a few targets.

use crate::body::{fetched_file, files_read, programs, source_inputs};
use crate::layout::{ancestors, join, normalize, on_disk, split};
use crate::{Glob, Sources, crates};
use graph_kdl::{Body, Files, Placeholder, Recipe, Text};
use std::collections::BTreeSet;

/// Files, and folders with all beneath them.
pub struct Paths(pub BTreeSet<String>);

/// Where a recipe's sources can lie.
pub struct Roots(Option<Vec<String>>);

impl Roots {
    pub fn of(recipe: &Recipe) -> Self {
        Self(roots(recipe))
    }

    /// None where only a search can tell.
    pub fn paths(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Paths {
    /// Whether any of these may be among the recipe's sources. No file is looked at.
    pub fn may_be_read_by(&self, recipe: &Recipe) -> bool {
        self.may_lie_in(&Roots::of(recipe))
    }

    pub fn may_lie_in(&self, Roots(roots): &Roots) -> bool {
        (roots.as_ref()).is_none_or(|roots| roots.iter().any(|root| self.overlap(root)))
    }

    fn overlap(&self, root: &str) -> bool {
        let inside = if root.is_empty() {
            String::new()
        } else {
            format!("{root}/")
        };
        let first_after = self.0.range::<String, _>(&inside..).next();
        first_after.is_some_and(|path| path.starts_with(&inside))
            || ancestors(root).chain([root]).any(|it| self.0.contains(it))
    }
}

/// Whether [`roots`] is right about these sources.
pub(crate) fn account_for(recipe: &Recipe, sources: &Sources) -> bool {
    let covers = |roots: Vec<String>| {
        let roots = BTreeSet::from_iter(roots.iter().map(String::as_str));
        let mut paths = sources.files.iter().map(|it| &*it.path);
        paths.all(|path| {
            ancestors(path)
                .chain([path, ""])
                .any(|it| roots.contains(it))
        })
    };
    roots(recipe).is_none_or(covers)
}

/// Every source is one of these, or lies beneath one. `None` where only a search can tell.
fn roots(recipe: &Recipe) -> Option<Vec<String>> {
    let has_run_file = matches!(&recipe.body, Body::Console(it) if !it.configs().is_empty());
    if has_run_file || crates::is_used_by(recipe) {
        return None;
    }
    // A path that leaves the workspace may come back into it.
    let stays_inside = |path: &str| !path.contains("..") && !path.starts_with('/');
    let glob = |pattern: &str, text: &Text| {
        Glob::new(pattern, &text.span)
            .ok()
            .filter(|_| stays_inside(pattern))
    };
    let (mut roots, mut each_folders) = (Vec::new(), Vec::new());
    for files in recipe.each_files() {
        let Files::Sources(text) = files else {
            // An output may have any path.
            each_folders.push(String::new());
            continue;
        };
        let each = glob(&text.string(&|_| Vec::new()), text)?;
        each_folders.push(Glob::escape(match each.is_literal() {
            true => split(each.base()).0,
            false => each.base(),
        }));
        roots.push(each.base().to_owned());
    }
    each_folders.extend(each_folders.is_empty().then(String::new));
    let inputs = source_inputs(recipe).map(|(text, _)| text);
    for text in inputs.chain(files_read(recipe)) {
        match &text.placeholders()[..] {
            [Placeholder::File] if text.parts.len() == 1 => {}
            placeholders if placeholders.iter().all(is_per_file) => {
                for folder in &each_folders {
                    let anything = |placeholder: &Placeholder| match placeholder {
                        Placeholder::Stem => vec!["*".to_owned()],
                        _ => vec![join(folder, "*")],
                    };
                    // What follows `{{dir}}` may make it the name of a folder beside this one.
                    let itself = |placeholder: &Placeholder| match placeholder {
                        Placeholder::Dir => vec![on_disk(folder).to_owned()],
                        _ => anything(placeholder),
                    };
                    for pattern in text.words(&anything).into_iter().chain(text.words(&itself)) {
                        roots.push(glob(&pattern, text)?.base().to_owned());
                    }
                }
            }
            _ if text
                .placeholders()
                .iter()
                .any(|it| matches!(it, Placeholder::Output { .. })) => {}
            _ => return None,
        }
    }
    for (program, _) in programs(recipe) {
        if program.contains('/') && !program.starts_with('/') {
            roots.push(Some(normalize(&program)).filter(|it| stays_inside(it))?);
        }
    }
    if let Some(file) = fetched_file(recipe) {
        roots.push(Some(file).filter(|it| stays_inside(it))?);
    }
    Some(roots)
}

fn is_per_file(placeholder: &&Placeholder) -> bool {
    matches!(
        placeholder,
        Placeholder::File | Placeholder::Dir | Placeholder::Stem
    )
}
