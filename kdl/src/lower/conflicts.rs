//! Settings that are each well written, but cannot work together.

use crate::reader::Reader;
use crate::{Body, Diagnostic, Hole, Kind, Recipe, Span, Step, Text, braces};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;

/// Refuses each hole that nothing in the target could fill.
pub(super) fn check_holes(node: &Reader<'_>, recipe: &Recipe) {
    let has = |name| node.place_of(name).is_some();
    let has_each = has("each");
    let has_inputs = || has_each || ["inputs", "crates", "deps", "cargo"].into_iter().any(has);
    let aliases = LazyCell::new(|| aliases(node));
    for text in recipe.texts() {
        text.visit_holes(&mut |hole| {
            let needs =
                |setting| Diagnostic::new(format!("`{hole}` needs `{setting}`"), &text.span);
            match hole {
                _ if hole.is_per_file() && !has_each => {
                    node.error(
                        needs("each").help("add `each \"GLOB\"`, to run once for each file"),
                    );
                }
                Hole::Inputs if !has_inputs() => {
                    node.error(
                        needs("inputs").help("add `inputs \"GLOB\"`, with the files that it reads"),
                    );
                }
                Hole::Board { alias, .. } if !aliases.contains(alias) => {
                    let message =
                        format!("`{hole}` is of a board, but this target needs no `{alias}`");
                    let help = format!(
                        "add `needs \"POOL\" as=\"{alias}\"`, or, {}",
                        braces::LITERAL_BRACES
                    );
                    node.error(
                        Diagnostic::new(message, &text.span)
                            .help(help)
                            .suggest(alias, &*aliases),
                    );
                }
                _ => {}
            }
        });
    }
}

/// The names that the target's boards go by.
fn aliases(node: &Reader<'_>) -> BTreeSet<String> {
    let mut aliases = BTreeSet::new();
    for mut line in node.peek("needs") {
        let names = line
            .prop("as")
            .map_or_else(|| line.rest(), |alias| vec![alias]);
        aliases.extend(
            names
                .iter()
                .flat_map(|name| name.strings())
                .map(|name| name.value),
        );
        line.skip();
    }
    aliases
}

pub(super) fn check_settings(node: &Reader<'_>, kind: Kind, recipe: &Recipe) {
    let refuse = |span: &Span, message: &str, help: &str| {
        node.error(Diagnostic::new(message, span).help(help))
    };
    let refuse_if = |wrong: bool, setting: &str, message: &str, help: &str| {
        if wrong && let Some(span) = node.place_of(setting) {
            refuse(span, message, help);
        }
    };
    if recipe.body == Body::Nothing {
        let help = "add `run`, `sh`, `cargo` or a console; a name for other targets is a `group`";
        refuse(node.span(), &format!("this {kind} runs nothing"), help);
    }
    let (task, cached) = (kind == Kind::Task, recipe.cache == Some(true));
    refuse_if(
        kind != Kind::Test,
        "retries",
        "only a test can be retried",
        "remove this, or make it a `test`",
    );
    refuse_if(
        task && cached,
        "cache",
        "a task is never cached",
        "make it a `build` or a `test`",
    );
    refuse_if(
        task && !recipe.unconfined,
        "sandbox",
        "a task is never confined",
        "make it a `build` or a `test`",
    );
    refuse_if(
        task,
        "depfile",
        "a task has no key for a depfile to narrow",
        "remove this, or make it a `build`",
    );
    refuse_if(
        !task && recipe.needs.iter().any(|need| need.fans_out()),
        "depfile",
        "with `count` or `one-per`, each board's run would write a depfile of its own",
        "remove this, or compile in a target that needs no board",
    );
    refuse_if(
        !task && cached && recipe.unconfined,
        "cache",
        "what runs outside the sandbox is never cached",
        "remove this, or `sandbox #false`",
    );
    let closed = kind == Kind::Build && !recipe.unconfined;
    refuse_if(
        !closed && !recipe.network,
        "network",
        "only a sandboxed `build` can be kept off the network",
        "remove this",
    );
    refuse_if(
        recipe.timeout == Some(Duration::ZERO),
        "timeout",
        "nothing can run in no time",
        "give a longer time",
    );

    if recipe.each.is_some() {
        let has_stdout = (recipe.steps().iter())
            .any(|step| matches!(step, Step::Run { stdout, .. } if stdout.is_some()));
        refuse_if(
            kind == Kind::Build && recipe.outputs.is_empty() && !has_stdout,
            "each",
            "a `build` with `each` needs `outputs`",
            "say whose file is whose, as in `outputs \"{{stem}}.o\"`",
        );
        let is_shared = |name: &Text| name.holes().is_empty();
        refuse_if(
            !recipe.outputs.iter().all(is_shared) && recipe.depfile.as_ref().is_some_and(is_shared),
            "depfile",
            "every file of `each` would write this one depfile",
            "name it after the file, as in `depfile \"{{stem}}.d\"`",
        );
    }
}
