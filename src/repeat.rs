//! What follows the label in the command that repeats a failure.

use crate::failure::Failure;
use crate::render::text::quoted;
use crate::root;
use graph_affected::unsaved_planner;
use graph_cache::BuildDatabase;
use graph_plan::{Head, Purpose, Selection};
use std::path::Path;

/// The variables among `words`, and the folder. A variable that is part of a `fetch`'s password or
/// query is shown without its value.
pub(crate) fn options(words: &[String], directory: Option<&Path>) -> String {
    let variables = Vec::from_iter(words.iter().filter_map(|word| root::assignment(word)));
    let secrets = std::cell::LazyCell::new(|| secrets(words).ok());
    let mut options = String::new();
    for (name, value) in variables {
        let is_secret =
            (secrets.as_ref()).is_none_or(|all| all.iter().any(|it| overlap(it, value)));
        let value = if is_secret { "***" } else { value };
        options += &format!(" {}={}", quoted(name), quoted(value));
    }
    if let Some(folder) = directory {
        options += &format!(" -C {}", quoted(&folder.to_string_lossy()));
    }
    options
}

/// Of every `fetch`, since a variable can be given to a build that does not use it.
fn secrets(words: &[String]) -> Result<Vec<String>, Failure> {
    let planner = unsaved_planner(root::current()?, root::patterns_and_overrides(words)?.1);
    let build_db = BuildDatabase::default();
    let plan = planner.open(&build_db)?.plan(&Selection {
        purpose: Purpose::Inspect,
        ..Selection::default()
    })?;
    Ok(plan.heads().iter().flat_map(Head::secrets).collect())
}

/// A short text may turn up inside another by chance, so it counts only as a whole field.
fn overlap(secret: &str, value: &str) -> bool {
    let holds = |whole: &str, part: &str| match part.len() {
        0 => false,
        1..6 => whole
            .split([':', '/', '@', '?', '&', '='])
            .any(|it| it == part),
        _ => whole.contains(part),
    };
    holds(secret, value) || value.contains(secret)
}
