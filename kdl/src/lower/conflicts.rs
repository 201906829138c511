//! Settings that are each well written, but cannot work together.

use crate::reader::NodeReader;
use crate::{Body, Diagnostic, Kind, Placeholder, Recipe, Step, Text, braces, git};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;

/// Refuses each placeholder that nothing in the target could fill.
pub(super) fn check_placeholders(node: &NodeReader<'_>, recipe: &Recipe) {
    let has = |name| node.place_of(name).is_some();
    let has_each = has("each");
    let has_inputs = || {
        has_each
            || node.name() == "crate"
            || ["inputs", "crates", "deps", "cargo"].into_iter().any(has)
    };
    let aliases = LazyCell::new(|| aliases(node));
    for text in recipe.texts() {
        text.visit_placeholders(&mut |placeholder| {
            let needs =
                |setting| Diagnostic::new(format!("`{placeholder}` needs `{setting}`"), &text.span);
            match placeholder {
                _ if (placeholder.is_per_file()
                    || matches!(placeholder, Placeholder::Matches { .. }))
                    && !has_each =>
                {
                    node.error(
                        needs("each").help("add `each \"GLOB\"`, to run once for each file"),
                    );
                }
                Placeholder::Inputs if !has_inputs() => {
                    node.error(
                        needs("inputs").help("add `inputs \"GLOB\"`, with the files that it reads"),
                    );
                }
                Placeholder::Board { alias, .. }
                    if alias == git::ALIAS && !aliases.contains(alias) =>
                {
                    let error = Diagnostic::new(format!("there is no `{placeholder}`"), &text.span);
                    node.error(error.help("there are {{git.commit}} and {{git.describe}}"));
                }
                Placeholder::Board { alias, .. } if !aliases.contains(alias) => {
                    let message = format!(
                        "`{placeholder}` is of a board, but this target needs no `{alias}`"
                    );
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
pub(super) fn aliases(node: &NodeReader<'_>) -> BTreeSet<String> {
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

/// Refuses a setting, where it is written, if `wrong` holds.
fn refuse_if(node: &NodeReader<'_>, wrong: bool, setting: &str, message: &str, help: &str) {
    if wrong && let Some(span) = node.place_of(setting) {
        node.error(Diagnostic::new(message, span).help(help));
    }
}

/// Refuses what a target of this kind would have to ignore.
pub(super) fn check_kind(node: &NodeReader<'_>, kind: Kind, recipe: &Recipe) {
    const NOT_A_TASK: &str = "make it a `build` or a `test`";
    let refuse_if = |wrong, setting, message, help| refuse_if(node, wrong, setting, message, help);
    if recipe.body == Body::Nothing {
        let help = "add `run`, `sh`, `cargo` or a console; a name for other targets is a `group`";
        node.error(Diagnostic::new(format!("this {kind} runs nothing"), node.span()).help(help));
    }
    refuse_if(
        kind != Kind::Test,
        "retries",
        "only a test can be retried",
        "remove this, or make it a `test`",
    );
    refuse_if(
        !recipe.network && (kind != Kind::Build || recipe.unconfined),
        "network",
        "only a sandboxed `build` can be kept off the network",
        "remove this",
    );
    let has_stdout = (recipe.steps().iter())
        .any(|step| matches!(step, Step::Run { stdout, .. } if stdout.is_some()));
    refuse_if(
        kind == Kind::Build
            && recipe.outputs.is_empty()
            && recipe.optional_outputs.is_empty()
            && !has_stdout,
        "each",
        "a `build` with `each` needs `outputs`",
        "say whose file is whose, as in `outputs \"{{stem}}.o\"`",
    );
    if kind != Kind::Task {
        return;
    }
    let (cached, confined) = (recipe.cache == Some(true), !recipe.unconfined);
    refuse_if(cached, "cache", "a task is never cached", NOT_A_TASK);
    refuse_if(
        true,
        "jobs",
        "a task runs alone, and takes no job slots",
        "remove this",
    );
    refuse_if(confined, "sandbox", "a task is never confined", NOT_A_TASK);
    refuse_if(
        true,
        "depfile",
        "a task has no key for a depfile to narrow",
        "remove this, or make it a `build`",
    );
    if recipe.writable_inputs {
        let placed = recipe.inputs.iter().find(|input| input.at.is_some());
        let span = (placed.map(|input| input.files.span())).or(node.place_of("writable-inputs"));
        let message = "a task runs among the real sources, and has no private copy of them";
        let help = "remove `writable-inputs` and each `at=`, or make it a `build`";
        node.error(Diagnostic::new(message, span.unwrap_or(node.span())).help(help));
    }
}

/// Refuses settings that contradict each other.
pub(super) fn check_settings(node: &NodeReader<'_>, recipe: &Recipe) {
    let refuse_if = |wrong, setting, message, help| refuse_if(node, wrong, setting, message, help);
    refuse_if(
        recipe.needs.iter().any(|need| need.fans_out()),
        "depfile",
        "with `count` or `one-per`, each board's run would write a depfile of its own",
        "remove this, or compile in a target that needs no board",
    );
    refuse_if(
        recipe.cache == Some(true) && recipe.unconfined,
        "cache",
        "what runs outside the sandbox is never cached",
        "remove this, or `sandbox #false`",
    );
    refuse_if(
        recipe.timeout == Some(Duration::ZERO),
        "timeout",
        "nothing can run in no time",
        "give a longer time",
    );
    refuse_if(
        (recipe.steps().iter()).any(|step| matches!(step, Step::Cargo(_))),
        "cwd",
        "a `cargo` line takes no `cwd`",
        "give it `manifest=`, or move it to a target of its own",
    );
    refuse_if(
        matches!(recipe.body, Body::Console(_)),
        "cwd",
        "a console takes no `cwd`",
        "give its paths from the root",
    );
    let starts_in_out = |cwd: &Text| cwd.placeholders().contains(&&Placeholder::Out);
    refuse_if(
        recipe.writable_inputs && recipe.cwd.as_ref().is_some_and(starts_in_out),
        "cwd",
        "`{{out}}` lies outside the private copy of the inputs",
        "start in a folder of the inputs, or remove `writable-inputs` and each `at=`",
    );
    let is_shared = |name: &Text| name.placeholders().is_empty();
    refuse_if(
        !recipe.outputs.iter().all(is_shared) && recipe.depfile.as_ref().is_some_and(is_shared),
        "depfile",
        "every file of `each` would write this one depfile",
        "name it after the file, as in `depfile \"{{stem}}.d\"`",
    );
}
